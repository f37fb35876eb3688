"""Lets one function run on NumPy and JAX arrays alike.

Between the steps of a host environment a jitted call costs several times a small network's arithmetic,
so acting runs in NumPy while learning runs the very same code in JAX.
"""

import sys
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy array, a JAX array or a tracer
Key: TypeAlias = Any  # a JAX random key
Tree: TypeAlias = Any  # a JAX pytree of arrays

TOP_BYTES = slice(3 if sys.byteorder == "little" else 0, None, 4)  # of float32s: the sign and exponent


def namespace(array: Array) -> Any:
    """`numpy` or `jax.numpy`, whichever the array belongs to."""
    return np if type(array) is np.ndarray else array.__array_namespace__()


def is_finite(array: np.ndarray) -> bool:
    """Infinities and NaNs have every exponent bit set. Looking for that in the bytes costs a fraction of a call
    to NumPy, which then only has to rule out huge finite numbers.
    """
    top_bytes = array.tobytes()[TOP_BYTES]
    return (0x7F not in top_bytes and 0xFF not in top_bytes) or bool(np.isfinite(array).all())


def where_rows(condition: Array, chosen: Array, otherwise: Array) -> Array:
    """`where`, with the condition matched to the leading axes instead of the trailing ones."""
    padding = (1,) * (otherwise.ndim - condition.ndim)
    return namespace(otherwise).where(condition.reshape(condition.shape + padding), chosen, otherwise)
