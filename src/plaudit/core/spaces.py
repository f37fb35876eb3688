"""Descriptions of Gymnasium spaces: hashable, storable as JSON, and flat.

However a space nests, its values travel as a tuple of arrays, one for each leaf or *part*. Dictionary keys
are sorted, so the order in which an environment lists them never matters.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from gymnasium import spaces as gym

from plaudit.core.errors import UsageError, suggest
from plaudit.core.records import Parts

MASK_KEY = "action_mask"
SMALLEST_IMAGE_SIDE = 12  # a smaller grid is read as a vector, and normalised like one
MOST_IMAGE_CHANNELS = 32

Path: TypeAlias = tuple[str | int, ...]


@dataclass(frozen=True, eq=False)
class Part:
    """One leaf of a space. For the discrete kinds, `low` and `high` are the first and last choice."""

    kind: Literal["box", "discrete", "multi_discrete", "multi_binary"]
    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    low: np.ndarray
    high: np.ndarray

    @cached_property
    def _identity(self) -> tuple[Any, ...]:
        return self.kind, self.path, self.shape, self.dtype.name, self.low.tobytes(), self.high.tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Part) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def is_discrete(self) -> bool:
        return self.kind != "box"

    @cached_property
    def choices(self) -> np.ndarray:
        """How many values each element of a discrete part can take, [size]."""
        return (self.high.astype(np.int64) - self.low + 1).reshape(-1)

    @cached_property
    def is_image(self) -> bool:
        """Bytes, or floats from 0 to 1 or 255, laid out as (H, W), (H, W, C), (C, H, W) or (K, H, W, C)."""
        if self.kind != "box" or len(self.shape) not in (2, 3, 4):
            return False
        is_unit = len(self.shape) > 2 and not self.low.any() and bool(np.isin(self.high, (1, 255)).all())
        height, width = (self.shape[axis] for axis in self.image_axes)
        return (
            (self.dtype == np.uint8 or is_unit)
            and min(height, width) >= SMALLEST_IMAGE_SIDE
            and self.size // (height * width) <= MOST_IMAGE_CHANNELS
        )

    @cached_property
    def image_axes(self) -> tuple[int, int]:
        """The axes of an image's height and width; the others are channels."""
        channels_first = len(self.shape) == 4 or (len(self.shape) == 3 and self.shape[0] < self.shape[2])
        return (1, 2) if channels_first else (0, 1)

    @cached_property
    def stored_dtype(self) -> np.dtype:
        """The dtype in which observations of this part are collected and replayed."""
        if self.is_discrete:
            return np.dtype(np.int32)
        return self.dtype if self.dtype == np.uint8 else np.dtype(np.float32)

    def pick(self, value: Any) -> Any:
        """This part of a value of the whole space."""
        for step in self.path:
            value = value[step]
        return value

    def name(self, root: str) -> str:
        """The part as a user would index it, such as `observation['arm'][0]`."""
        return _name(root, self.path)


Layout: TypeAlias = "Part | tuple[Layout, ...] | dict[str, Layout]"


class Space:
    """A Gymnasium space as a tree of parts."""

    def __init__(self, layout: Layout, ignored: Sequence[str] = ()) -> None:
        self.layout, self.ignored = layout, tuple(ignored)
        self.parts = tuple(_leaves(layout))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Space) and (self.layout, self.ignored) == (other.layout, other.ignored)

    def __hash__(self) -> int:
        return hash(self.parts)

    def __repr__(self) -> str:
        return repr(self.to_gymnasium())

    @classmethod
    def of(cls, space: gym.Space, root: str, ignore: Sequence[str] = ()) -> "Space":
        """Describe a Gymnasium space. `root` is "observation" or "action", for errors.

        `ignore` names top-level keys or tuple indices to leave out; the other parts keep their paths.
        """
        described = cls(_describe(_without(space, ignore) if ignore else space, root, ()), ignore)
        if not sum(part.size for part in described.parts):
            raise UsageError(f"The {root} space {space} is empty. Give it at least one element.")
        return described

    def split(self, value: Any) -> list[Any]:
        """The parts of a value, unconverted. Raises LookupError or TypeError if it lacks one."""
        return [part.pick(value) for part in self.parts]

    def join(self, parts: Parts | Sequence[Any]) -> Any:
        """The value, nested as the space is, that has these parts."""
        return parts[0] if isinstance(self.layout, Part) else _nest(self.layout, iter(parts), tuple, dict)

    def to_gymnasium(self) -> gym.Space:
        return _nest(self.layout, map(_to_gymnasium, self.parts), gym.Tuple, gym.Dict)

    def to_json(self) -> dict[str, Any]:
        return {"ignored": list(self.ignored)} | _nest(
            self.layout,
            map(_to_json, self.parts),
            lambda items: {"kind": "tuple", "items": items},
            lambda items: {"kind": "dict", "items": list(map(list, items.items()))},  # keys may be ints
        )

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Space":
        return cls(_from_json(data, ()), data["ignored"])


@dataclass(frozen=True)
class Spaces:
    """What an environment shows and takes."""

    observation: Space
    action: Space
    masked: bool = False  # whether observations come with a mask of allowed actions

    @cached_property
    def mask_size(self) -> int:
        """A mask has one entry for each choice of each discrete action element, end to end."""
        return sum(int(part.choices.sum()) for part in self.action.parts if part.is_discrete)

    @cached_property
    def mask_part(self) -> int | None:
        """The index of the observation's part that is the action mask, if it has one."""
        paths = [part.path for part in self.observation.parts]
        return paths.index((MASK_KEY,)) if self.mask_size and (MASK_KEY,) in paths else None

    def to_json(self) -> dict[str, Any]:
        return {
            "observation": self.observation.to_json(),
            "action": self.action.to_json(),
            "masked": self.masked,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Spaces":
        return cls(Space.from_json(data["observation"]), Space.from_json(data["action"]), bool(data["masked"]))


def _name(root: str, path: Path) -> str:
    return root + "".join(f"[{step!r}]" for step in path)


def _leaves(layout: Layout) -> Iterator[Part]:
    if isinstance(layout, Part):
        yield layout
    else:
        for child in layout.values() if isinstance(layout, dict) else layout:
            yield from _leaves(child)


def _nest(layout: Layout, leaves: Iterator[Any], as_tuple: Any, as_dict: Any) -> Any:
    if isinstance(layout, Part):
        return next(leaves)
    if isinstance(layout, dict):
        return as_dict({key: _nest(child, leaves, as_tuple, as_dict) for key, child in layout.items()})
    return as_tuple([_nest(child, leaves, as_tuple, as_dict) for child in layout])


def _part(kind: Any, path: Path, shape: Sequence[int], dtype: Any, low: Any, high: Any) -> Part:
    shape = tuple(int(length) for length in shape)
    low, high = (np.broadcast_to(np.asarray(bound).astype(dtype), shape) for bound in (low, high))
    return Part(kind, path, shape, np.dtype(dtype), low, high)


def _without(space: gym.Space, ignore: Sequence[str]) -> gym.Space:
    if not isinstance(space, gym.Dict | gym.Tuple):
        raise UsageError(f"ignore_keys needs a Dict or Tuple observation space, not {space}. Leave it out.")
    children = dict(space.items() if isinstance(space, gym.Dict) else enumerate(space))
    known = [str(key) for key in children]
    for key in ignore:
        if key not in known:
            raise UsageError(f"ignore_keys names {key!r}, which the observation lacks. {suggest(key, known)}")
    kept = {key: child for key, child in children.items() if str(key) not in ignore}
    if isinstance(space, gym.Dict):
        return gym.Dict(kept)
    # An empty tuple has no parts, and holds the place so that later indices stay as they are.
    return gym.Tuple(kept.get(index, gym.Tuple(())) for index in children)


def _describe(space: gym.Space, root: str, path: Path) -> Layout:
    match space:
        case gym.Box():
            return _part("box", path, space.shape, space.dtype, space.low, space.high)
        case gym.Discrete():
            return _part("discrete", path, (), space.dtype, space.start, space.start + (space.n - 1))
        case gym.MultiDiscrete():
            last = space.start + (space.nvec - 1)
            return _part("multi_discrete", path, space.shape, space.dtype, space.start, last)
        case gym.MultiBinary():
            return _part("multi_binary", path, space.shape, space.dtype, 0, 1)
        case gym.Tuple():
            return tuple(_describe(child, root, (*path, index)) for index, child in enumerate(space.spaces))
        case gym.Dict():
            return {key: _describe(space[key], root, (*path, key)) for key in sorted(space.keys(), key=str)}
    if root == "observation" and path:
        remedy = f"Drop it with ignore_keys={str(path[0])!r} (--ignore-keys {path[0]}), or encode it"
    else:
        remedy = "Encode it"
    raise UsageError(
        f"{_name(root, path)} is a {type(space).__name__} space, which has no fixed size for a network. "
        f"{remedy} as a Box or a Discrete with gymnasium.wrappers.Transform{root.title()}."
    )


def _to_gymnasium(part: Part) -> gym.Space:
    dtype: Any = part.dtype
    match part.kind:
        case "box":
            return gym.Box(part.low.copy(), part.high.copy(), part.shape, dtype)
        case "discrete":
            return gym.Discrete(int(part.choices[0]), start=int(part.low), dtype=dtype)
        case "multi_discrete":
            return gym.MultiDiscrete(part.choices.reshape(part.shape), dtype, start=part.low.copy())
    return gym.MultiBinary(part.shape[0] if len(part.shape) == 1 else part.shape)


def _to_json(part: Part) -> dict[str, Any]:
    def bound(values: np.ndarray) -> Any:
        # Text, because JSON has no infinity; one value where all are alike, because images are large.
        values = values.astype(np.uint8) if values.dtype == bool else values
        return (values.flat[0] if len(np.unique(values)) == 1 else values).astype(str).tolist()

    bounds = {"low": bound(part.low), "high": bound(part.high)}
    return {"kind": part.kind, "shape": list(part.shape), "dtype": part.dtype.name, **bounds}


def _from_json(data: dict[str, Any], path: Path) -> Layout:
    match data["kind"]:
        case "tuple":
            return tuple(_from_json(child, (*path, index)) for index, child in enumerate(data["items"]))
        case "dict":
            return {key: _from_json(child, (*path, key)) for key, child in data["items"]}
        case "box" | "discrete" | "multi_discrete" | "multi_binary":
            parsed_as = np.uint8 if data["dtype"] == "bool" else data["dtype"]
            low, high = (np.asarray(data[bound]).astype(parsed_as) for bound in ("low", "high"))
            return _part(data["kind"], path, data["shape"], data["dtype"], low, high)
    raise ValueError(f"unknown kind of space {data['kind']!r}")
