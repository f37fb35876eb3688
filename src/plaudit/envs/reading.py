"""Copies what environments return into batches of our own, and checks it on the way.

A batch of observations is held as *columns*: one array [N, ...] for each part, and last the mask, if any.
"""

from collections.abc import Callable, Mapping
from itertools import starmap
from typing import Any, Literal, TypeAlias

import numpy as np

from plaudit.core.arrays import is_finite
from plaudit.core.masks import flat_mask, starved
from plaudit.core.records import Observation
from plaudit.core.spaces import MASK_KEY, Part, Spaces
from plaudit.envs.faults import Fault

Columns: TypeAlias = list[np.ndarray]
MaskPlace: TypeAlias = Literal["observation", "info", "method"]
MASK_METHOD = "action_masks"
LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
NOT_FINITE = "Every value must be finite and fit in a float32."
NO_ACTION_ALLOWED = "gave an action mask that allows no action, though the episode goes on. End it instead."


class Reader:
    """Reads observations into columns: one row at a time, or with `batched` all rows at once."""

    def __init__(self, spaces: Spaces, n_envs: int, batched: bool = False) -> None:
        self._spaces = spaces
        parts = spaces.observation.parts
        self.layout = [((n_envs, *part.shape), part.stored_dtype) for part in parts]
        if spaces.masked:
            self.layout.append(((n_envs, spaces.mask_size), np.dtype(bool)))
        self._floats = [index for index, part in enumerate(parts) if part.stored_dtype == np.float32]
        self._plan = [
            (index, part, (n_envs, *part.shape) if batched else part.shape, _whole_number_check(part))
            for index, part in enumerate(parts)
        ]

    def empty(self) -> Columns:
        return [*starmap(np.empty, self.layout)]

    def observation(self, columns: Columns) -> Observation:
        if self._spaces.masked:
            return Observation(tuple(columns[:-1]), columns[-1])
        return Observation(tuple(columns))

    def read(self, columns: Columns, row: int | slice, raw: Any) -> None:
        """Copy an observation's parts. This must happen at once: an environment may reuse its arrays."""
        for index, part, shape, check in self._plan:
            value = raw
            try:
                for key in part.path:
                    value = value[key]
            except (LookupError, TypeError):
                raise Fault(f"gave no {part.name('observation')}, which its space declares.") from None
            if type(value) is not np.ndarray or value.shape != shape:
                value = _as_array(value, part, shape)
            if check:
                check(value)
            try:
                columns[index][row] = value
            except (ArithmeticError, RuntimeWarning, TypeError, ValueError):  # NumPy may be told to raise
                raise Fault(f"gave {_show(part, value)}. {NOT_FINITE}") from None

    def check_finite(self, columns: Columns) -> None:
        """One check for the whole batch, and after the cast, so that it also finds overflows."""
        for index in self._floats:
            if not is_finite(columns[index]):
                row, *element = np.argwhere(~np.isfinite(columns[index]))[0].tolist()
                name = self._spaces.observation.parts[index].name("observation") + str(element or "")
                value = columns[index][row, *element]
                raise Fault(f"gave a non-finite observation: {name} is {value}. {NOT_FINITE}", row)

    def mask(self, raw_mask: Any, ended: bool) -> np.ndarray | bool:
        """One environment's flat mask. Nobody acts after an episode's end, so there a bad one allows all."""
        try:
            if raw_mask is None:
                raise Fault("gave no action mask, though it did at its first reset. Give one every time.")
            try:
                mask = flat_mask(raw_mask, self._spaces)
            except ValueError as error:
                raise Fault(f"gave a bad mask: {error}.") from None
            if starved(mask, self._spaces):
                raise Fault(NO_ACTION_ALLOWED)
        except Fault:
            if ended:
                return True
            raise
        return mask


def mask_in(place: MaskPlace | None, raw: Any, info: Any) -> Any:
    """The mask that an observation or an info carries, or None."""
    holder = raw if place == "observation" else info
    return holder.get(MASK_KEY) if isinstance(holder, Mapping) else None


def read_reward(raw: Any) -> float:
    """A reward as a number. An array of one element is as good."""
    try:
        reward = float(raw if isinstance(raw, float | int) else np.asarray(raw).item())
    except (TypeError, ValueError, OverflowError):
        raise Fault(f"gave the reward {raw!r}. A reward must be one number.") from None
    if not -LARGEST_FLOAT32 <= reward <= LARGEST_FLOAT32:
        raise _bad_reward(reward)
    return reward


def read_rewards(raw: Any, n_envs: int) -> np.ndarray:
    """A vector environment's rewards, as float32 [N]."""
    rewards = np.asarray(raw, np.float64).reshape(-1)
    if len(rewards) != n_envs:
        raise Fault(f"gave rewards of shape {np.shape(raw)} for {n_envs} environments.")
    fits = np.abs(rewards) <= LARGEST_FLOAT32
    if not fits.all():
        row = int(fits.argmin())
        raise _bad_reward(rewards[row], row)
    return rewards.astype(np.float32)


def _bad_reward(reward: float, row: int | None = None) -> Fault:
    return Fault(f"gave a non-finite reward: {reward}. {NOT_FINITE}", row)


def _as_array(value: Any, part: Part, shape: tuple[int, ...]) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError:
        raise Fault(f"gave {_show(part, value)}, which is not an array of shape {shape}.") from None
    if array.shape == shape:
        return array
    if part.size == 1 and array.size == np.prod(shape):  # a lone number, with or without an axis
        return array.reshape(shape)
    raise Fault(f"gave {part.name('observation')} with shape {array.shape}, but its space declares shape {shape}.")


def _whole_number_check(part: Part) -> Callable[[np.ndarray], None] | None:
    """For a part stored as integers, a check that the cast will change nothing and choices are in range."""
    if part.stored_dtype == np.float32 or not part.size:
        return None
    low, high = (part.low, part.high) if part.is_discrete else (np.array(0), np.array(255))
    everywhere_allowed = range(int(low.max()), int(high.min()) + 1)

    def check(value: np.ndarray) -> None:
        kind = value.dtype.kind
        if kind in "biu" and value.size == 1 and value.item() in everywhere_allowed:
            return
        if value.dtype == np.uint8 and not part.is_discrete:
            return
        in_range = kind in "biuf" and ((low <= value) & (value <= high)).all()
        if not in_range or (kind == "f" and (value % 1).any()):
            raise Fault(
                f"gave {_show(part, value)}, which is outside its space: "
                f"whole numbers from {_bound(low)} to {_bound(high)}."
            )

    return check


def _bound(values: np.ndarray) -> Any:
    return values.flat[0] if len(np.unique(values)) == 1 else values.tolist()


def _show(part: Part, value: Any) -> str:
    with np.printoptions(threshold=12, edgeitems=2):
        return f"{part.name('observation')} = {' '.join(str(value).split())}"
