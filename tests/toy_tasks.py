"""Small tasks with known answers. Each is a JAX environment, and `on_host` makes a Gymnasium one of it."""

import functools
from dataclasses import dataclass

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces


@dataclass(frozen=True)
class Reach:
    """Steer a point to a goal, paying for the distance at each step."""

    discrete: bool = False
    reward_scale: float = 1.0
    action_range: tuple = (-1.0, 1.0)
    max_episode_steps: int = 25
    random_start: bool = True
    observation_space = spaces.Box(-3, 3, (2,))

    @property
    def action_space(self):
        return spaces.Discrete(3, start=-1) if self.discrete else spaces.Box(*self.action_range, (1,))

    def reset(self, key):
        state = jax.random.uniform(key, (2,), jnp.float32, -1, 1) if self.random_start else jnp.array([-0.5, 0.5])
        return state, state

    def step(self, state, action, key):
        low, high = self.action_range
        push = action if self.discrete else 2 * (action[0] - low) / (high - low) - 1
        position = jnp.clip(state[0] + 5 / self.max_episode_steps * push, -3, 3)
        state = state.at[0].set(position)
        return state, state, -self.reward_scale * jnp.abs(position - state[1]), False

    def score(self, mean_return):
        """0 for standing still, which leaves a mean distance of 2/3, and about 0.9 for the best policy."""
        return 1 + mean_return / (self.reward_scale * self.max_episode_steps * 2 / 3)


@dataclass(frozen=True)
class Chains:
    """Two rows of three states, paying 1, 2 and 3 whatever is done. One terminates; one loops until a time limit."""

    observation_space, action_space = spaces.Box(0, 1, (6,)), spaces.Box(-1, 1, (1,))
    max_episode_steps = 4

    def reset(self, key):
        state = 3 * jax.random.bernoulli(key).astype(jnp.int32)
        return state, jax.nn.one_hot(state, 6)

    def step(self, state, action, key):
        following = state // 3 * 3 + (state + 1) % 3
        return following, jax.nn.one_hot(following, 6), state % 3 + 1.0, state == 2

    def values(self, gamma):
        """The solution of V = r + γ P V."""
        moves = np.zeros((6, 6))
        moves[[0, 1, 3, 4, 5], [1, 2, 4, 5, 3]] = 1
        return np.linalg.solve(np.eye(6) - gamma * moves, [1, 2, 3] * 2)


@dataclass(frozen=True)
class Recall:
    """Shows a sign at the first of five steps, and pays 1 at the last for repeating it. Guessing earns 0.5."""

    discrete: bool = True
    masked: bool = False
    max_episode_steps: int = 5

    @property
    def observation_space(self):
        box = spaces.Box(-1, 1, (2,))
        return spaces.Dict(view=box, action_mask=spaces.MultiBinary(3)) if self.masked else box

    @property
    def action_space(self):
        return spaces.Discrete(3 if self.masked else 2) if self.discrete else spaces.Box(-1, 1, (1,))

    def reset(self, key):
        sign = jax.random.rademacher(key, (), jnp.float32)
        return (sign, jnp.int32(0)), self._show(sign, 0)

    def step(self, state, action, key):
        sign, t = state
        answer = action == 1 if self.discrete else action[0] > 0
        reward = (t == 4) * (answer == (sign > 0)) - 100.0 * (self.masked & (action == 2))
        return (sign, t + 1), self._show(0.0, t + 1), reward.sum(), t == 4

    def _show(self, sign, t):
        view = jnp.array([sign, t / 5], jnp.float32)
        return {"view": view, "action_mask": jnp.array([1, 1, 0])} if self.masked else view


class OnHost(gymnasium.Env):
    def __init__(self, task):
        self.observation_space, self.action_space = task.observation_space, task.action_space
        self._reset, self._step = _jitted(task)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._state, observation = self._reset(self.np_random.integers(2**31, dtype=np.int32))
        return jax.tree.map(np.array, observation), {}

    def step(self, action):
        self._state, observation, reward, terminated = self._step(self._state, action)
        return jax.tree.map(np.array, observation), float(reward), bool(terminated), False, {}


@functools.cache
def _jitted(task):
    reset = jax.jit(lambda seed: task.reset(jax.random.key(seed)))
    return reset, jax.jit(lambda state, action: task.step(state, action, None))


def on_host(task):
    return lambda: gymnasium.wrappers.TimeLimit(OnHost(task), task.max_episode_steps)
