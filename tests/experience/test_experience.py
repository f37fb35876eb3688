import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from helpers import spaces_of

from plaudit.core.records import Observation, Transition
from plaudit.experience.batch import Viewers
from plaudit.experience.kinds import Replay
from plaudit.experience.minibatches import permutations, run_epochs
from plaudit.experience.replay import ReplayRing
from plaudit.experience.rewards import Meter, RewardScale
from plaudit.policies.architecture import Architecture
from plaudit.policies.senses import Senses

SPACES = spaces_of(spaces.Box(0, 999, (1,)), spaces.Discrete(2))


@pytest.mark.parametrize("n", [1, 5, 16, 97, 512, 1000])
def test_shuffles_are_permutations(n):
    assert (np.sort(permutations(jax.random.key(0), 3, n)) == np.arange(n)).all()


def test_shuffles_are_even_and_part_neighbours():
    orders = np.asarray(permutations(jax.random.key(0), 20_000, 64))
    assert np.abs(np.bincount(orders[:, 0]) / 20_000 - 1 / 64).max() < 0.004
    places = orders.argsort() // 16
    assert (places[:, 0] == places[:, 1]).mean() == pytest.approx(15 / 63, abs=0.015)


def test_an_epoch_uses_each_transition_once_though_the_batch_does_not_divide():
    def step(seen, minibatch, valid):
        return seen.at[minibatch].add(valid), valid.sum()

    data = jnp.arange(5).reshape(5, 1)
    seen, sizes = run_epochs(step, jnp.zeros(5, int), data, None, jax.random.key(0), epochs=2, batch_size=4)
    assert (seen.tolist(), sizes.tolist()) == ([2] * 5, [4, 1, 4, 1])


def test_sequences_stay_in_order():
    data = jnp.arange(8)[:, None] + jnp.array([0, 100])
    sizes = {"epochs": 1, "batch_size": 8, "sequence_length": 4}
    _, taken = run_epochs(lambda c, minibatch, valid: (c, minibatch), 0, data, None, jax.random.key(0), **sizes)
    assert (np.diff(taken, axis=1) == 1).all()
    assert sorted(taken[:, 0].ravel().tolist()) == [0, 4, 100, 104]


def counting_step(t):
    """Step t shows t and pays 1. Every fifth ends an episode, by a time limit, and shows t + 0.5."""
    ends = t % 5 == 4
    now, following = (Observation((np.full((1, 1, 1), x, np.float32),)) for x in (t, t + 1 - 0.5 * ends))
    flags = np.zeros((1, 1), bool), np.full((1, 1), ends)
    return Transition(now, (np.zeros((1, 1, 1), np.int32),), np.ones((1, 1), np.float32), following, *flags)


@pytest.mark.parametrize("written", [7, 12, 29])
def test_replay_samples_stack_frames_and_sum_n_steps_within_episodes(written):
    ring = ReplayRing(Replay(12, 400, 0, n_steps=3), SPACES, n_envs=1, frame_stack=2, has_fillers=False)
    stored = ring.empty()
    for t in range(written):
        stored = ring.add(stored, counting_step(t), t)
    actor = Architecture(frame_stack=2).make_actor(SPACES, None)
    viewers = Viewers(Senses((None,), SPACES.observation, 2), actor.body, None)
    batch = ring.batch(ring.windows(stored, written - 1, jax.random.key(0)), viewers, 0.5, 1.0)

    earlier, t = np.asarray(batch.observation.parts[0][0]).T
    assert set(t) == set(range(max(0, written - 12) + 1, written - 2))
    np.testing.assert_array_equal(earlier, np.where(t % 5 == 0, 0, t - 1))
    m = np.minimum(3, 5 - t % 5)
    np.testing.assert_array_equal(batch.reward[0], 2 * (1 - 0.5**m))
    np.testing.assert_array_equal(batch.discount[0], 0.5**m)
    np.testing.assert_array_equal(batch.next_observation.parts[0][0].T, [t + m - 1, t + m - 0.5 * ((t + m) % 5 == 0)])


def test_replay_keeps_images_as_bytes():
    described = spaces_of(spaces.Box(0, 255, (84, 84, 3), np.uint8), spaces.Discrete(2))
    ring = ReplayRing(Replay(None, 32, 0), described, n_envs=1, frame_stack=4, has_fillers=False)
    assert ring.empty().observation.parts[0].dtype == np.uint8
    assert ring.transition_bytes == 2 * 84 * 84 * 3 + 4 + 4 + 2


def test_the_meter_counts_episodes_and_discounts_through_time_limits():
    steps = jax.tree.map(lambda *rows: np.concatenate(rows), *map(counting_step, range(7)))
    meter, readings = Meter.init(1).follow(steps, steps.reward, 0.5)
    assert readings.episode_return.ravel().tolist() == [1, 2, 3, 4, 5, 1, 2]
    assert meter.discounted.item() == 2 - 0.5**6


def test_the_reward_scale_survives_constant_absent_and_rare_rewards():
    assert RewardScale.init().update(jnp.full(9, -3.0), None).size() == 3
    assert RewardScale.init().update(jnp.zeros(9), None).size() == 1
    assert RewardScale.init().update(jnp.zeros(10_000).at[0].set(100), None).size() == 10
