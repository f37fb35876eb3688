"""A pole hinged on a cart (Barto, Sutton and Anderson, 1983): the twin of CartPole-v1."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from plaudit.core.arrays import Array, Key

GRAVITY = 9.8
POLE_MASS = 0.1
TOTAL_MASS = 1.0 + POLE_MASS
HALF_LENGTH = 0.5
PUSH = 10.0
SECONDS_PER_STEP = 0.02
TRACK_END = 2.4
FALLEN_ANGLE = math.radians(12)

_HIGH = np.array([2 * TRACK_END, np.inf, 2 * FALLEN_ANGLE, np.inf], np.float32)


@dataclass(frozen=True)
class CartPole:
    """The state, which is also the observation, is (position, velocity, angle, angular velocity)."""

    observation_space = spaces.Box(-_HIGH, _HIGH)
    action_space = spaces.Discrete(2)
    max_episode_steps: int | None = 500

    def reset(self, key: Key) -> tuple[Array, Array]:
        state = jax.random.uniform(key, (4,), jnp.float32, -0.05, 0.05)
        return state, state

    def step(self, state: Array, action: Array, key: Key) -> tuple[Array, Array, Array, Array]:
        position, velocity, angle, spin = state
        sin, cos = jnp.sin(angle), jnp.cos(angle)
        pole_share = POLE_MASS / TOTAL_MASS

        # How the whole would accelerate if the pole's swing were steady.
        drive = jnp.where(action == 1, PUSH, -PUSH) / TOTAL_MASS + pole_share * HALF_LENGTH * spin**2 * sin
        angular_acceleration = (GRAVITY * sin - drive * cos) / (HALF_LENGTH * (4 / 3 - pole_share * cos**2))
        acceleration = drive - pole_share * HALF_LENGTH * angular_acceleration * cos

        position = position + SECONDS_PER_STEP * velocity
        velocity = velocity + SECONDS_PER_STEP * acceleration
        angle = angle + SECONDS_PER_STEP * spin
        spin = spin + SECONDS_PER_STEP * angular_acceleration

        state = jnp.stack([position, velocity, angle, spin])
        terminated = (abs(position) > TRACK_END) | (abs(angle) > FALLEN_ANGLE)
        return state, state, jnp.float32(1), terminated
