"""The adapter against the real Brax and MuJoCo Playground."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

from plaudit.core.errors import UsageError
from plaudit.core.protocols import JaxEnv
from plaudit.envs.compiled.brax import from_brax

envs = pytest.importorskip("brax.envs")
training = pytest.importorskip("brax.envs.wrappers.training")

KEY = jax.random.key(0)


class Counter(envs.Env):
    """Counts its steps, pays 1 for each, and terminates on the third."""

    action_size, observation_size, backend = 1, None, "none"

    def reset(self, rng):
        observation = {"count": jnp.zeros(1), "noise": jax.random.normal(rng, (2,))}
        return envs.State(None, observation, jnp.zeros(()), jnp.zeros(()))

    def step(self, state, action):
        count = state.obs["count"] + 1
        return state.replace(obs=state.obs | {"count": count}, reward=jnp.ones(()), done=1.0 * (count[0] == 3))


class DoubleReward(envs.Wrapper):
    def step(self, state, action):
        state = self.env.step(state, action)
        return state.replace(reward=2 * state.reward)


def play(env, steps):
    """(count, reward, terminated) after each step."""
    state, _ = env.reset(KEY)
    results = []
    for _ in range(steps):
        state, observation, reward, terminated = env.step(state, jnp.zeros(1), KEY)
        results.append((observation["count"].item(), reward.item(), terminated.item()))
    return results


def test_the_final_observation_survives_the_training_wrappers():
    env = from_brax(training.wrap(Counter(), episode_length=2))
    assert env.max_episode_steps == 2
    # Reaching the length is no termination: the time limit is the runner's to apply.
    assert play(env, 3) == [(1, 1, False), (2, 1, False), (3, 1, True)]


def test_action_repeat_is_kept_and_stops_at_a_termination():
    env = from_brax(training.wrap(Counter(), episode_length=9, action_repeat=2))
    assert env.max_episode_steps == 5
    assert play(env, 2) == [(2, 2, False), (3, 1, True)]


def test_dict_observations_and_fresh_initial_states():
    env = from_brax(Counter(), max_episode_steps=7)
    _, observations = jax.vmap(env.reset)(jax.random.split(KEY))
    assert isinstance(env, JaxEnv)
    assert env.max_episode_steps == 7
    assert env.observation_space["noise"] == spaces.Box(-np.inf, np.inf, (2,))
    assert (observations["noise"][0] != observations["noise"][1]).all()


def test_a_users_wrapper_is_kept_or_refused_but_never_dropped():
    assert play(from_brax(training.wrap(DoubleReward(Counter()))), 1) == [(1, 2, False)]
    with pytest.raises(UsageError, match="bare environment"):
        from_brax(DoubleReward(training.wrap(Counter())))


def test_bad_arguments_are_refused():
    with pytest.raises(UsageError, match="not 'ant'"):
        from_brax("ant")
    with pytest.raises(UsageError, match="at least 1"):
        from_brax(Counter(), max_episode_steps=0)


def assert_steps_as(env, original):
    state, observation = jax.jit(env.reset)(KEY)
    action = jnp.full(env.action_space.shape, 0.5)
    _, next_observation, reward, terminated = jax.jit(env.step)(state, action, KEY)
    expected = jax.jit(original.step)(state, action)
    assert env.observation_space.contains(np.asarray(observation))
    np.testing.assert_allclose(next_observation, expected.obs, atol=1e-5)
    assert (reward, terminated) == (pytest.approx(expected.reward), bool(expected.done))


def test_a_brax_environment():
    wrapped = envs.create("inverted_pendulum", episode_length=50, batch_size=4, backend="mjx")
    env = from_brax(wrapped)
    assert env.max_episode_steps == 50
    assert_steps_as(env, wrapped.unwrapped)


def test_a_playground_environment():
    playground = pytest.importorskip("mujoco_playground")
    original = playground.registry.load("CartpoleBalance", config_overrides={"impl": "jax", "episode_length": 60})
    assert from_brax(original).max_episode_steps == 60
    assert_steps_as(from_brax(playground.wrapper.wrap_for_brax_training(original)), original)

    original._config.action_repeat = 4
    assert from_brax(original).max_episode_steps == 15
    original._config.impl = "warp"
    with pytest.raises(UsageError, match="'impl': 'jax'"):
        from_brax(original)
