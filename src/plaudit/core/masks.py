"""Masks of allowed actions, brought to one form: a flag for each choice of each discrete element."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from plaudit.core.arrays import Array, namespace
from plaudit.core.spaces import Spaces


def flat_mask(mask: Any, spaces: Spaces, batch_shape: tuple[int, ...] = ()) -> np.ndarray:
    """A new bool array [*batch_shape, mask_size]. Raises ValueError, saying why, if the mask doesn't fit.

    The mask is an array, or a tuple or dictionary of masks that is nested as the action space is.
    """
    flat = _flatten(mask, batch_shape)
    if flat.shape[-1] != spaces.mask_size:
        raise ValueError(
            f"the action mask has {flat.shape[-1]} entries, but {spaces.action} needs {spaces.mask_size}: "
            "one for each choice of each discrete element"
        )
    return flat


def starved(mask: Array, spaces: Spaces) -> Array:
    """Where a flat mask leaves some element of the action with no allowed choice: bool [*batch]."""
    last_choices = _last_choices(spaces)
    if len(last_choices) == 1:
        return ~mask.any(axis=-1)
    xp = namespace(mask)
    allowed_so_far = xp.cumsum(mask, axis=-1)[..., last_choices]
    return (xp.diff(allowed_so_far, axis=-1, prepend=0) == 0).any(axis=-1)


@lru_cache(maxsize=64)
def _last_choices(spaces: Spaces) -> np.ndarray:
    """The index in a flat mask of each discrete element's last choice."""
    return np.cumsum(np.concatenate([part.choices for part in spaces.action.parts if part.is_discrete])) - 1


def _flatten(mask: Any, batch_shape: tuple[int, ...]) -> np.ndarray:
    if isinstance(mask, tuple):
        # Gymnasium puts None where a continuous part has no mask.
        pieces = [_flatten(piece, batch_shape) for piece in mask if piece is not None]
        return np.concatenate([np.zeros((*batch_shape, 0), bool), *pieces], axis=-1)
    if isinstance(mask, Mapping):
        return _flatten(tuple(mask[key] for key in sorted(mask, key=str)), batch_shape)
    try:
        array = np.asarray(mask)
    except ValueError:  # a list of masks of different lengths
        return _flatten(tuple(mask), batch_shape)
    if array.dtype.kind not in "biu" and not (array.dtype.kind == "f" and np.isin(array, (0, 1)).all()):
        raise ValueError(f"the action mask must hold True and False, or 1 and 0, not {mask!r}")
    if array.shape[: len(batch_shape)] != batch_shape:
        raise ValueError(f"the action mask has shape {array.shape}, but the batch has shape {batch_shape}")
    return array.astype(bool).reshape(*batch_shape, -1)
