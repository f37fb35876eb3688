from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from toy_hosts import Counter, Masked, Scripted, Walk, choices, play, seed

from plaudit.core.errors import EnvError, UsageError
from plaudit.envs.sources import env_source


def wrapped(factories, mode):
    return VectorWrapper(SyncVectorEnv(factories, autoreset_mode=mode))


def bare(factories, mode):
    return SyncVectorEnv(factories, autoreset_mode=mode)


def transitions(envs, calls):
    """Row 0's valid steps, as (observation, next observation, reward, ended)."""
    observation, found = envs.reset(), []
    for _ in range(calls):
        step = envs.step(choices(*[0] * envs.n_envs))
        if step.valid is None or step.valid[0]:
            pair = (observation.parts[0][0].item(), step.next_observation.parts[0][0].item())
            found.append((*pair, step.reward[0], step.truncated[0]))
        else:
            assert (step.reward[0], step.terminated[0], step.truncated[0]) == (0, False, True)
        observation = step.observation
    return found


EPISODE = [(0, 1, 1, False), (1, 2, 1, False), (2, 3, 1, True)]


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("vectorise", [bare, wrapped])
def test_every_autoreset_mode_gives_the_same_transitions(open_envs, vectorise, mode):
    envs = open_envs(vectorise([Counter, partial(Counter, length=2)], mode), 2)
    assert envs.has_fillers == (vectorise is wrapped and mode is AutoresetMode.NEXT_STEP)
    assert transitions(envs, 8 if envs.has_fillers else 6) == EPISODE * 2


def test_an_asynchronous_vector_needs_no_fillers(open_envs):
    envs = open_envs(lambda: AsyncVectorEnv([Counter, partial(Counter, length=2)], context="spawn"), 2)
    assert transitions(envs, 6) == EPISODE * 2


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("place", ["info", "observation", "method"])
def test_masks_come_through(open_envs, place, mode):
    envs = open_envs(wrapped([partial(Masked, place)] * 2, mode), 2)
    assert envs.reset().mask.tolist() == [[True, False, True]] * 2
    assert envs.step(choices(0, 0)).observation.mask.tolist() == [[False, True, True]] * 2
    assert envs.step(choices(1, 1)).next_observation.mask.all()
    with pytest.raises(EnvError, match=r"copy 1\), at step 2.*allows no action"):
        play(open_envs(wrapped([partial(Masked, place), partial(Masked, place, length=5)], mode), 2), 2)


def test_inactive_rows_are_not_valid_and_reset_really_resets(open_envs):
    envs = open_envs(wrapped([Counter] * 2, AutoresetMode.SAME_STEP), 2)
    envs.reset()
    step = envs.step(choices(0, 0), np.array([True, False]))
    assert (step.valid.tolist(), step.reward.tolist(), step.truncated.tolist()) == ([1, 0], [1, 0], [0, 1])
    assert not envs.reset().parts[0].any()


def test_a_vector_is_seeded_apart_repeatably_and_anew_after_a_restore():
    vector = wrapped([Walk] * 4, AutoresetMode.NEXT_STEP)
    source = env_source(vector)
    assert (source.fixed_n_envs, source.shares_state) == (4, True)
    assert play(source.open(4, seed()), 20) == play(source.open(4, seed()), 20)
    starts = [source.open(4, seed(1)).reset().parts[0]]
    envs, resumed = source.open(4, seed()), source.open(4, seed())
    starts.append(envs.reset().parts[0])
    assert resumed.restore(envs.snapshot()) is None
    starts.append(resumed.reset().parts[0])
    assert len(np.unique(np.concatenate(starts), axis=0)) == 12
    envs.close()
    assert not vector.closed
    with pytest.raises(UsageError, match="n_workers"):
        source.open(4, seed(), 2)


def test_a_natively_vectorised_environment_works(open_envs):
    envs = open_envs(gymnasium.make_vec("CartPole-v1", 3), 3)
    assert envs.has_fillers
    assert any(any(row[-2]) for row in play(envs, 60))


@pytest.mark.parametrize("spoil", [lambda o, *rest: (o * np.nan, *rest), lambda o, r, *rest: (o, np.nan, *rest)])
def test_a_fault_names_its_row(open_envs, spoil):
    envs = open_envs(wrapped([Counter, partial(Scripted, spoil)], AutoresetMode.NEXT_STEP), 2)
    with pytest.raises(EnvError, match=r"copy 1\), at step 2, gave a non-finite"):
        play(envs, 2)


class TestEnvPool:
    @pytest.fixture(autouse=True)
    def envpool(self):
        return pytest.importorskip("envpool")

    @pytest.mark.filterwarnings("ignore:.*precision lowered")
    @pytest.mark.parametrize("as_object", [False, True])
    def test_fillers_are_not_valid(self, open_envs, envpool, as_object):
        if as_object:
            envs = open_envs(envpool.make_gymnasium("CartPole-v1", num_envs=2, max_episode_steps=3), 2)
        else:
            envs = open_envs("envpool:CartPole-v1", 2, max_episode_steps=3)
        envs.reset()
        steps = [envs.step(choices(0, 1)) for _ in range(8)]
        assert [step.valid is None for step in steps] == [True, True, True, False] * 2
        assert sum(step.reward for step in steps).tolist() == [6, 6]

    def test_seeds_repeat_and_neighbours_differ(self, open_envs):
        starts = [open_envs("envpool:CartPole-v1", 4, seed_number=n).reset().parts[0] for n in (0, 1, 0)]
        assert (starts[0] == starts[2]).all()
        assert len(np.unique(np.concatenate(starts), axis=0)) == 8

    def test_masks_and_atari_frames(self, open_envs):
        assert not open_envs("envpool:Taxi-v3", 2).reset().mask.all()
        pong = env_source("envpool:Pong-v5")
        assert (pong.is_atari, pong.spaces.observation.parts[0].shape) == (True, (1, 84, 84))

    def test_a_misspelt_id_gets_the_nearest(self):
        with pytest.raises(UsageError, match="Did you mean 'CartPole-v1'"):
            env_source("envpool:cartpole-v1")
