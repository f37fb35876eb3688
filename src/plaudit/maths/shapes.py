"""Shape checks. Broadcasting [N] against [N, 1] is the classic silent fault of RL code."""

import jax.numpy as jnp

from plaudit.core.arrays import Array
from plaudit.core.errors import UsageError


def alike(**arrays: Array) -> list[Array]:
    """The arguments as arrays, which must all have one shape."""
    converted = {name: jnp.asarray(array) for name, array in arrays.items()}
    if len({array.shape for array in converted.values()}) > 1:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in converted.items())
        raise UsageError(f"These must all have the same shape: {shapes}. Squeeze any trailing axis of 1.")
    return list(converted.values())
