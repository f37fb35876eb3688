"""Checks what a user hands to a policy, and brings it to the form in which it was trained."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from plaudit.core.errors import UsageError
from plaudit.core.masks import flat_mask, starved
from plaudit.core.records import Observation
from plaudit.core.spaces import MASK_KEY, Part, Spaces
from plaudit.policies.layers import Memory


def read_observation(
    spaces: Spaces, observation: Any, action_masks: Any = None, needed: Sequence[int] | None = None
) -> tuple[Observation, bool]:
    """One raw observation or a batch as a batch, and whether it was one. Parts that are not `needed` become zeros."""
    described = spaces.observation.parts
    needed = range(len(described)) if needed is None else needed
    try:
        values = {index: np.asarray(described[index].pick(observation)) for index in needed}
    except (LookupError, TypeError, ValueError) as error:
        raise UsageError(
            f"The observation does not fit the policy's space, {spaces.observation} ({error!r}). Pass the "
            "observation alone: env.reset() returns (observation, info)."
        ) from None
    first = values[needed[0]]
    batch_shape = first.shape[:1] if first.ndim == len(described[needed[0]].shape) + 1 else ()
    parts = tuple(
        [
            _read_part(part, values[index], batch_shape)
            if index in values
            else np.zeros((batch_shape or (1,)) + part.shape, part.stored_dtype)
            for index, part in enumerate(described)
        ]
    )

    if action_masks is None and spaces.masked and isinstance(observation, Mapping):
        action_masks = observation.get(MASK_KEY)
    if action_masks is None:
        return Observation(parts), bool(batch_shape)
    try:
        mask = flat_mask(action_masks, spaces, batch_shape).reshape(len(parts[0]), -1)
    except ValueError as error:
        raise UsageError(f"action_masks does not fit the policy's actions: {error}") from None
    if starved(mask, spaces).any():
        raise UsageError("action_masks allows no action. Allow at least one choice for each element.")
    return Observation(parts, mask), bool(batch_shape)


def read_state(state: Memory | None, initial: Memory) -> Memory:
    if state is None or not initial:
        return initial
    if [np.shape(array) for array in state] != [array.shape for array in initial]:
        raise UsageError(
            "state does not fit this policy and this number of observations. Pass the state that the last "
            "predict returned, or None at the start of an episode."
        )
    return tuple(state)


def _read_part(part: Part, value: np.ndarray, batch_shape: tuple[int, ...]) -> np.ndarray:
    if value.shape != batch_shape + part.shape or value.dtype.kind not in "biuf":
        raise UsageError(
            f"{part.name('observation')} is {value.dtype} of shape {value.shape}, but the policy takes numbers "
            f"of shape {part.shape}, or a batch of them with one more axis in front."
        )
    if part.is_discrete and not ((part.low <= value) & (value <= part.high) & (value % 1 == 0)).all():
        raise UsageError(f"{part.name('observation')} is {value}, but must be from {part.low} to {part.high}.")
    stored = value.astype(part.stored_dtype, copy=False)
    # A finite sum is the quick test; only a sum that overflowed needs the slow one.
    if value.dtype.kind == "f" and not math.isfinite(stored.sum()) and not np.isfinite(stored).all():
        raise UsageError(f"{part.name('observation')} is not finite. Check the sensor or simulator that gave it.")
    return stored if batch_shape else stored[None]
