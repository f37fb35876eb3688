"""Pieces that the runners' snapshots share."""

import jax
import numpy as np

from plaudit.core.arrays import Tree
from plaudit.core.pytrees import fill, named_arrays
from plaudit.core.records import Ring, Snapshot


def allocate(shapes: Tree, slots: int | None = None) -> Tree:
    """Zeros like these arrays, for each of `slots` seeds. Untouched, they take no memory."""
    return jax.tree.map(
        lambda like: np.zeros(like.shape if slots is None else (slots, *like.shape), like.dtype), shapes
    )


def save_replay(index: int, replay: Tree, written: int, amendments: int = 0) -> dict[str, Ring]:
    return {} if replay is None else {f"replay-{index}": Ring(named_arrays(replay), written, amendments)}


def restore_replay(index: int, template: Tree, snapshot: Snapshot) -> Tree:
    return None if template is None else fill(template, snapshot.rings[f"replay-{index}"].arrays)


def within(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The arrays whose names have this prefix, without it."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
