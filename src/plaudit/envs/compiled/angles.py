"""Angles of the swinging twins."""

import math

import jax.numpy as jnp

from plaudit.core.arrays import Array


def wrap(angle: Array) -> Array:
    """The same direction, from -π to π. Float32 would lose precision on an angle that kept growing."""
    return angle - math.tau * jnp.round(angle / math.tau)
