"""A double pendulum with a motor at its elbow (Sutton, 1996): the twin of Acrobot-v1."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from plaudit.core.arrays import Array, Key
from plaudit.envs.compiled.angles import wrap

# Each link has unit mass, unit length and unit inertia about its middle.
GRAVITY = 9.8
LINK_INERTIA = 1 + 0.5**2  # about the link's own joint
SECONDS_PER_STEP = 0.2
MAX_SPINS = np.array([4 * math.pi, 9 * math.pi], np.float32)

_HIGH = np.array([1, 1, 1, 1, *MAX_SPINS], np.float32)


@dataclass(frozen=True)
class Acrobot:
    """The state is the angles of shoulder and elbow (0 hangs straight down), then their velocities."""

    observation_space = spaces.Box(-_HIGH, _HIGH)
    action_space = spaces.Discrete(3)
    max_episode_steps: int | None = 500

    def reset(self, key: Key) -> tuple[Array, Array]:
        state = jax.random.uniform(key, (4,), jnp.float32, -0.1, 0.1)
        return state, _observe(state)

    def step(self, state: Array, action: Array, key: Key) -> tuple[Array, Array, Array, Array]:
        torque = jnp.float32(action) - 1

        # One step of the classical Runge-Kutta method.
        first = _rates(state, torque)
        second = _rates(state + SECONDS_PER_STEP / 2 * first, torque)
        third = _rates(state + SECONDS_PER_STEP / 2 * second, torque)
        fourth = _rates(state + SECONDS_PER_STEP * third, torque)
        state = state + SECONDS_PER_STEP / 6 * (first + 2 * (second + third) + fourth)

        state = jnp.concatenate([wrap(state[:2]), jnp.clip(state[2:], -MAX_SPINS, MAX_SPINS)])
        tip_height = -jnp.cos(state[0]) - jnp.cos(state[0] + state[1])
        terminated = tip_height > 1
        return state, _observe(state), jnp.float32(terminated) - 1, terminated


def _rates(state: Array, torque: Array) -> Array:
    """The state's time derivative, from M(q) q̈ = τ: a 2 x 2 system, solved by Cramer's rule."""
    shoulder, elbow, shoulder_spin, elbow_spin = state
    bend, coupling = jnp.cos(elbow), 0.5 * jnp.sin(elbow)

    inertia_shoulder = 2 * LINK_INERTIA + 1 + bend
    inertia_shared = LINK_INERTIA + 0.5 * bend

    # Gravity, and the centrifugal and Coriolis terms.
    forearm_weight = 0.5 * GRAVITY * jnp.sin(shoulder + elbow)
    weight = 1.5 * GRAVITY * jnp.sin(shoulder) + forearm_weight
    on_shoulder = coupling * elbow_spin * (elbow_spin + 2 * shoulder_spin) - weight
    on_elbow = torque - coupling * shoulder_spin**2 - forearm_weight

    determinant = inertia_shoulder * LINK_INERTIA - inertia_shared**2
    shoulder_acceleration = (LINK_INERTIA * on_shoulder - inertia_shared * on_elbow) / determinant
    elbow_acceleration = (inertia_shoulder * on_elbow - inertia_shared * on_shoulder) / determinant
    return jnp.stack([shoulder_spin, elbow_spin, shoulder_acceleration, elbow_acceleration])


def _observe(state: Array) -> Array:
    shoulder, elbow, *spins = state
    return jnp.stack([jnp.cos(shoulder), jnp.sin(shoulder), jnp.cos(elbow), jnp.sin(elbow), *spins])
