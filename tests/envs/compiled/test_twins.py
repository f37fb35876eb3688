"""Each compiled twin against Gymnasium's own environment."""

import dataclasses
import math

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.envs.registration import WrapperSpec
from scipy import stats

from plaudit.core.protocols import JaxEnv
from plaudit.envs.compiled.twins import twin_of

# States are drawn from these ranges, which reach every wall, speed limit, wrap and end of an episode.
STATE_RANGES = {
    "Acrobot-v1": ([-math.pi, -math.pi, -4 * math.pi, -20], [math.pi, math.pi, 4 * math.pi, 20]),
    "CartPole-v1": ([-2.6, -3, -0.25, -3], [2.6, 3, 0.25, 3]),
    "MountainCar-v0": ([-1.2, -0.07], [0.6, 0.07]),
    "MountainCarContinuous-v0": ([-1.2, -0.07], [0.6, 0.07]),
    "Pendulum-v1": ([-math.pi, -8], [math.pi, 8]),
}
each_id = pytest.mark.parametrize("env_id", STATE_RANGES)
KEY = jax.random.key(0)


def draw_actions(space, count, rng):
    if isinstance(space, gymnasium.spaces.Discrete):
        return rng.integers(space.n, size=count)
    return rng.uniform(1.5 * space.low, 1.5 * space.high, (count, 1)).astype(np.float32)


def gymnasium_steps(env_id, states, actions):
    """(observations, rewards, terminations) of one step from each state."""
    env = gymnasium.make(env_id).unwrapped
    results = []
    for state, action in zip(states, actions, strict=True):
        env.reset(seed=0)
        env.state = state.astype(np.float64)
        results.append(env.step(action)[:3])
    return [np.array(column) for column in zip(*results, strict=True)]


@each_id
def test_spaces_and_time_limit_are_gymnasiums(env_id):
    twin, env = twin_of(env_id), gymnasium.make(env_id)
    assert isinstance(twin, JaxEnv)
    assert twin.observation_space == env.observation_space
    assert twin.action_space == env.action_space
    assert twin.max_episode_steps == env.spec.max_episode_steps


@each_id
def test_one_step_agrees_from_anywhere(env_id):
    twin, rng = twin_of(env_id), np.random.default_rng(0)
    low, high = STATE_RANGES[env_id]
    states = rng.uniform(low, high, (1500, len(low))).astype(np.float32)
    actions = draw_actions(twin.action_space, len(states), rng)
    observations, rewards, terminations = gymnasium_steps(env_id, states, actions)

    stepped = jax.jit(jax.vmap(twin.step, (0, 0, None)))(states, actions, KEY)

    assert [array.dtype for array in stepped] == [np.float32, np.float32, np.float32, bool]
    # At its highest speeds one step of Acrobot magnifies float32's rounding a thousandfold.
    np.testing.assert_allclose(stepped[1], observations, atol=5e-3 if env_id == "Acrobot-v1" else 2e-6)
    np.testing.assert_allclose(stepped[2], rewards, atol=1e-5)
    np.testing.assert_array_equal(stepped[3], terminations)
    assert terminations.any() or env_id == "Pendulum-v1"
    for bound in twin.observation_space.low, twin.observation_space.high:
        assert env_id == "CartPole-v1" or (observations[:, -1] == bound[-1]).any(), "no speed limit was met"


@each_id
def test_a_trajectory_agrees(env_id):
    """The twin carries its own state here, so this checks what the observation does not show."""
    twin, env = twin_of(env_id), gymnasium.make(env_id).unwrapped
    step = jax.jit(twin.step)
    env.reset(seed=1)
    if env_id == "Pendulum-v1":
        env.state = np.array([0.0, 7.0])  # fast enough to go round and round
    state = np.asarray(env.state, np.float32)
    for action in draw_actions(twin.action_space, 60, np.random.default_rng(1)):
        state, observation, reward, terminated = step(state, action, KEY)
        expected = env.step(action)
        np.testing.assert_allclose(observation, expected[0], atol=1e-4)
        assert reward == pytest.approx(expected[1], abs=1e-3)
        assert terminated == expected[2]
        if terminated:
            break


@pytest.mark.parametrize(("env_id", "action"), [("MountainCar-v0", 0), ("MountainCarContinuous-v0", [-1.0])])
def test_the_left_wall_stops_the_car(env_id, action):
    state, *_ = twin_of(env_id).step(np.float32([-1.19, -0.05]), np.array(action), KEY)
    np.testing.assert_array_equal(state, np.float32([-1.2, 0]))


@each_id
def test_resets_are_distributed_as_gymnasiums(env_id):
    env = gymnasium.make(env_id).unwrapped
    env.reset(seed=0)
    expected = np.array([np.concatenate([env.reset()[0], env.state]) for _ in range(2000)])
    states, observations = jax.jit(jax.vmap(twin_of(env_id).reset))(jax.random.split(KEY, 2000))
    assert states.dtype == observations.dtype == np.float32
    assert stats.ks_2samp(np.hstack([observations, states]), expected).pvalue.min() > 1e-3


@each_id
def test_twins_are_values_so_that_compiled_programs_are_reused(env_id):
    twin = twin_of(env_id)
    assert {twin, type(twin)()} == {twin}
    assert all(twin != twin_of(other) for other in STATE_RANGES if other != env_id)
    with pytest.raises(dataclasses.FrozenInstanceError):
        twin.max_episode_steps = 1


@pytest.mark.parametrize(
    "change",
    [
        {"entry_point": "my_package:CartPoleEnv"},
        {"max_episode_steps": 100},
        {"kwargs": {"sutton_barto_reward": True}},
        {"additional_wrappers": (WrapperSpec("ClipReward", "gymnasium.wrappers:ClipReward", {}),)},
    ],
)
def test_an_id_that_the_user_changed_has_no_twin(change, monkeypatch):
    changed = dataclasses.replace(gymnasium.spec("CartPole-v1"), **change)
    monkeypatch.setitem(gymnasium.registry, "CartPole-v1", changed)
    assert twin_of("CartPole-v1") is None


@pytest.mark.parametrize("env_id", ["CartPole-v0", "Taxi-v4", "NoSuchThing-v0"])
def test_other_ids_have_no_twin(env_id):
    assert twin_of(env_id) is None
