"""A car too weak to climb out of a valley (Moore, 1990): twins of both forms of MountainCar."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from plaudit.core.arrays import Array, Key

LEFT_WALL = -1.2
RIGHT_END = 0.6
MAX_SPEED = 0.07
GRAVITY = 0.0025


class _Valley:
    """The state, which is also the observation, is (position, velocity)."""

    observation_space = spaces.Box(
        np.array([LEFT_WALL, -MAX_SPEED], np.float32), np.array([RIGHT_END, MAX_SPEED], np.float32)
    )

    def reset(self, key: Key) -> tuple[Array, Array]:
        state = jnp.stack([jax.random.uniform(key, (), jnp.float32, -0.6, -0.4), jnp.float32(0)])
        return state, state


@dataclass(frozen=True)
class MountainCar(_Valley):
    """MountainCar-v0: push left, coast or push right, at a cost of 1 a step."""

    action_space = spaces.Discrete(3)
    max_episode_steps: int | None = 200

    def step(self, state: Array, action: Array, key: Key) -> tuple[Array, Array, Array, Array]:
        state, arrived = _drive(state, 0.001 * (jnp.float32(action) - 1), goal=0.5)
        return state, state, jnp.float32(-1), arrived


@dataclass(frozen=True)
class MountainCarContinuous(_Valley):
    """MountainCarContinuous-v0: arriving pays 100, and the throttle costs fuel."""

    action_space = spaces.Box(-1.0, 1.0, (1,))
    max_episode_steps: int | None = 999

    def step(self, state: Array, action: Array, key: Key) -> tuple[Array, Array, Array, Array]:
        throttle = action[0]
        state, arrived = _drive(state, 0.0015 * jnp.clip(throttle, -1, 1), goal=0.45)
        return state, state, jnp.where(arrived, 100.0, 0.0) - 0.1 * throttle**2, arrived


def _drive(state: Array, thrust: Array, goal: float) -> tuple[Array, Array]:
    """The next state, and whether the car has arrived at the goal."""
    position, velocity = state
    velocity = jnp.clip(velocity + thrust - GRAVITY * jnp.cos(3 * position), -MAX_SPEED, MAX_SPEED)
    position = jnp.clip(position + velocity, LEFT_WALL, RIGHT_END)
    velocity = jnp.where(position == LEFT_WALL, jnp.maximum(velocity, 0), velocity)
    return jnp.stack([position, velocity]), (position >= goal) & (velocity >= 0)
