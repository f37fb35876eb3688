"""A rod to be swung up and balanced by a weak motor: the twin of Pendulum-v1."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from plaudit.core.arrays import Array, Key
from plaudit.envs.compiled.angles import wrap

GRAVITY_TORQUE = 10.0 / 2  # the weight of a rod of unit mass and length acts at its middle
INERTIA = 1 / 3
MAX_TORQUE = 2.0
MAX_SPIN = 8.0
SECONDS_PER_STEP = 0.05

_HIGH = np.array([1, 1, MAX_SPIN], np.float32)


@dataclass(frozen=True)
class Pendulum:
    """The state is (angle from upright, angular velocity)."""

    observation_space = spaces.Box(-_HIGH, _HIGH)
    action_space = spaces.Box(-MAX_TORQUE, MAX_TORQUE, (1,))
    max_episode_steps: int | None = 200

    def reset(self, key: Key) -> tuple[Array, Array]:
        widest = np.array([math.pi, 1], np.float32)
        state = jax.random.uniform(key, (2,), jnp.float32, -widest, widest)
        return state, _observe(*state)

    def step(self, state: Array, action: Array, key: Key) -> tuple[Array, Array, Array, Array]:
        angle, spin = state
        torque = jnp.clip(action[0], -MAX_TORQUE, MAX_TORQUE)
        cost = angle**2 + 0.1 * spin**2 + 0.001 * torque**2

        spin = spin + (GRAVITY_TORQUE * jnp.sin(angle) + torque) * (SECONDS_PER_STEP / INERTIA)
        spin = jnp.clip(spin, -MAX_SPIN, MAX_SPIN)
        angle = wrap(angle + SECONDS_PER_STEP * spin)
        return jnp.stack([angle, spin]), _observe(angle, spin), -cost, jnp.bool_(False)


def _observe(angle: Array, spin: Array) -> Array:
    return jnp.stack([jnp.cos(angle), jnp.sin(angle), spin])
