import dataclasses

import jax
import numpy as np
import pytest
from gymnasium import spaces
from helpers import spaces_of

import plaudit
from plaudit.policies.architecture import Architecture
from plaudit.policies.networks import Body, Inputs
from plaudit.policies.policy import Policy
from plaudit.policies.senses import Moments, Senses, initial_moments
from plaudit.storage.policy_file import Origin, write_policy

BOX = spaces.Box(-np.inf, np.inf, (1,))


def make_policy(observation_space, action_space, masked=False, moments=None, **settings):
    described, architecture = spaces_of(observation_space, action_space, masked), Architecture(**settings)
    moments = moments or initial_moments(described.observation, True)
    senses = Senses(tuple(m and m.scaling() for m in moments), described.observation, architecture.frame_stack)
    return Policy(senses, architecture.make_actor(described, np.random.default_rng(0)), described, architecture)


def reloaded(policy):
    write_policy("policy.safetensors", policy, Origin("ppo", None, {}, 0, 0))
    return plaudit.load("policy.safetensors")


def test_normalisation_is_saved_and_does_not_drift():
    moments = Moments(np.float32(50), np.float32([[10]]), np.float32([[4]]))
    policy = reloaded(make_policy(BOX, BOX, moments=(moments,)))
    actions = {policy.predict([14.0])[0].item() for _ in range(100)}
    assert len(actions) == 1
    assert policy.senses.encode((np.float32([[14]]),))[0].item() == 2.0


@pytest.mark.parametrize(("mean", "deviation"), [(100_000, 30), (0, 1e-7)])
def test_running_moments_suit_any_scale(mean, deviation):
    samples = np.random.default_rng(0).normal(mean, deviation, (10, 64, 1)).astype(np.float32)
    moments = Moments.init(1)
    for batch in samples:
        moments = moments.update(np.concatenate([batch, [[1e9]]]), np.arange(65) < 64)
    scaled = (samples - moments.scaling().mean) * moments.scaling().gain
    assert (scaled.mean(), scaled.std()) == (pytest.approx(0, abs=1e-3), pytest.approx(1, abs=1e-3))


def test_the_order_of_keys_does_not_matter():
    forward = make_policy(spaces.Dict([("a", BOX), ("b", BOX)]), BOX)
    backward = make_policy(spaces.Dict([("b", BOX), ("a", BOX)]), BOX)
    expected = forward.predict({"a": [1.0], "b": [-2.0]})[0]
    assert expected != forward.predict({"a": [-2.0], "b": [1.0]})[0]
    for policy in (forward, backward, reloaded(backward)):
        assert policy.predict({"b": [-2.0], "a": [1.0]})[0] == expected


def test_channels_are_found_and_pixels_are_scaled_once():
    picture = np.random.default_rng(0).integers(256, size=(84, 84, 3), dtype=np.uint8)
    last = make_policy(spaces.Box(0, 255, (84, 84, 3), np.uint8), BOX)
    first = make_policy(spaces.Box(0, 255, (3, 84, 84), np.uint8), BOX)
    unit = make_policy(spaces.Box(0, 1, (84, 84, 3)), BOX)
    assert last.predict(picture)[0] == first.predict(picture.transpose(2, 0, 1))[0]
    np.testing.assert_allclose(last.predict(picture)[0], unit.predict(picture / 255)[0], rtol=1e-3)
    plain = dataclasses.replace(last.actor.body, encoders=(jax.tree_util.Partial(lambda image: image),))
    np.testing.assert_allclose(plain.encode(last.senses.encode((picture[None],)))[0], picture / 255, rtol=1e-6)


class Sum:
    """h ← h + x."""

    def __call__(self, x, memory):
        return (memory[0] + x,)

    def memory_sizes(self):
        return (1,)


def test_memory_does_not_leak_between_episodes():
    body = Body((None,), Sum(), (0,), (None,), "actor_memory")
    xs, starts = np.float32([1, 2, 3, 4]), [True, False, True, False]
    done = np.array([[False], [True], [False], [True]])
    learnt = body(Inputs((xs.reshape(4, 1, 1),), None, (np.zeros((4, 1, 1), np.float32),), (), done))
    assert learnt[:, 0, 1].tolist() == [1, 3, 3, 7]

    policy = make_policy(BOX, BOX, recurrent="gru", memory_size=1)
    policy = dataclasses.replace(policy, actor=dataclasses.replace(policy.actor, body=body))
    vars(policy)["_most_numpy_rows"] = 1  # `Sum` is no pytree, so its weights cannot be counted
    state, acted = None, []
    for x, start in zip(xs, starts, strict=True):
        _, state = policy.predict([x], state, episode_start=start)
        acted.append(state[0].item())
    assert acted == [1, 3, 3, 7]


def test_frames_are_stacked_in_the_state():
    policy = make_policy(BOX, BOX, frame_stack=3)
    state = None
    for x in (1.0, 2.0, 3.0):
        _, state = policy.predict([x], state)
    assert state[0].tolist() == [[2, 3]]
    assert policy.predict([4.0], state, episode_start=[True])[1][0].tolist() == [[0, 4]]


@pytest.mark.parametrize("recurrent", [None, "gru", "lstm"])
def test_numpy_and_jax_act_alike(recurrent):
    policy = make_policy(spaces.Box(-1, 1, (5,)), spaces.Box(-1, 1, (2,)), recurrent=recurrent, activation="elu")
    batch = np.random.default_rng(0).normal(size=(5000, 5))
    assert policy.acting(1) == policy.act != policy.acting(len(batch))
    np.testing.assert_allclose(policy.predict(batch)[0][7], policy.predict(batch[7])[0], atol=1e-7)


def test_the_actor_does_not_see_the_critics_keys():
    policy = make_policy(spaces.Dict(seen=BOX, secret=BOX), BOX, critic_only_keys=["secret"])
    expected = policy.predict({"seen": [1.0], "secret": [0.0]})[0]
    assert policy.predict({"seen": [1.0], "secret": [5.0]})[0] == expected
    assert policy.predict({"seen": [1.0]})[0] == expected  # a deployed robot has no such key


def test_predict_obeys_masks():
    policy = make_policy(BOX, spaces.Discrete(3, start=5), masked=True)
    assert policy.predict(np.zeros((3, 1)), action_masks=np.eye(3), deterministic=False)[0].tolist() == [5, 6, 7]
    with pytest.raises(plaudit.UsageError, match="allows no action"):
        policy.predict([0.0], action_masks=[False] * 3)
    with pytest.warns(UserWarning, match="pass action_masks"):
        policy.predict([0.0])


@pytest.mark.parametrize(
    ("observation", "message"),
    [([1.0, 2.0], r"shape \(2,\)"), ([np.nan], "not finite"), ("text", "takes numbers"), (([0.0], {}), "env.reset")],
)
def test_predict_refuses_what_does_not_fit(observation, message):
    with pytest.raises(plaudit.UsageError, match=message):
        make_policy(BOX, BOX).predict(observation)


def test_a_file_that_claims_a_huge_network_is_refused():
    policy = make_policy(BOX, BOX)
    liar = dataclasses.replace(policy, architecture=Architecture(net_arch=[16_384] * 200))
    with pytest.raises(plaudit.FileError, match=r"policy\.safetensors"):
        reloaded(liar)
