"""Lets one function run on NumPy and JAX arrays alike.

Between the steps of a host environment a jitted call costs several times a small network's arithmetic,
so acting runs in NumPy while learning runs the very same code in JAX.
"""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy array, a JAX array or a tracer
Key: TypeAlias = Any  # a JAX random key
Tree: TypeAlias = Any  # a JAX pytree of arrays


def namespace(array: Array) -> Any:
    """`numpy` or `jax.numpy`, whichever the array belongs to."""
    return np if type(array) is np.ndarray else array.__array_namespace__()


def where_rows(condition: Array, chosen: Array, otherwise: Array) -> Array:
    """`where`, with the condition matched to the leading axes instead of the trailing ones."""
    padding = (1,) * (otherwise.ndim - condition.ndim)
    return namespace(otherwise).where(condition.reshape(condition.shape + padding), chosen, otherwise)
