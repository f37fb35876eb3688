"""Light pytree classes, and pytrees as named arrays.

The built-in networks are plain dataclasses, not Equinox modules, because calling a module's method costs
about 20 µs, which is more than a small policy's whole forward pass in NumPy.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np

from plaudit.core.arrays import Array, Tree

T = TypeVar("T")


def static() -> Any:
    """Marks a field of a `node` as part of its structure, not as an array."""
    return dataclasses.field(metadata={"static": True})


@dataclass_transform(frozen_default=True)
def node(cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass that JAX can look inside."""
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls))


def select(condition: Array, chosen: Tree, otherwise: Tree) -> Tree:
    """One tree or the other, by a traced scalar."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)


def all_finite(tree: Tree) -> Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)], bool).all()


def to_numpy(tree: Tree) -> Tree:
    """A copy in host memory. A mere view would stop JAX from reusing the buffers in place."""
    return jax.tree.map(np.array, tree)


def named_arrays(tree: Tree, prefix: str = "") -> dict[str, np.ndarray]:
    """A tree's leaves by their paths, such as `actor.head.layers.0.weight`."""
    return {prefix + _name(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}


def fill(template: Tree, arrays: Mapping[str, np.ndarray], prefix: str = "") -> Tree:
    """The inverse of `named_arrays`. Raises ValueError unless the arrays fit the template."""

    def find(path: Any, leaf: Array) -> np.ndarray:
        name = prefix + _name(path)
        if name not in arrays:
            raise ValueError(f"{name} is missing")
        if (arrays[name].shape, arrays[name].dtype) != (leaf.shape, leaf.dtype):
            found = f"{arrays[name].dtype}{list(arrays[name].shape)}"
            raise ValueError(f"{name} is {found} where {leaf.dtype}{list(leaf.shape)} is needed")
        return arrays[name]

    return jax.tree.map_with_path(find, template)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
