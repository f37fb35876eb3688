"""What an exported policy calls its inputs and outputs."""

from collections.abc import Sequence
from typing import Any

from plaudit.core.errors import UsageError
from plaudit.core.spaces import Space, Spaces

MASK_INPUT = "action_mask"


def by_part(root: str, space: Space, values: Sequence[Any]) -> dict[str, Any]:
    """One value for each part, under names such as `observation` or `observation.arm.0`."""
    names = [".".join([root, *map(str, part.path)]) for part in space.parts]
    for name in names:
        if names.count(name) > 1:
            raise UsageError(f"Two parts of the {root} would both be named {name}. Take the dots out of its keys.")
    return dict(zip(names, values, strict=True))


def numbered(root: str, values: Sequence[Any]) -> dict[str, Any]:
    return {f"{root}.{index}": value for index, value in enumerate(values)}


def named_inputs(spaces: Spaces, parts: Sequence[Any], mask: Any, memory: Sequence[Any]) -> dict[str, Any]:
    """The inputs in order. A mask that is a part of the observation needs no input of its own."""
    masks = {MASK_INPUT: mask} if spaces.masked and spaces.mask_part is None else {}
    return by_part("observation", spaces.observation, parts) | masks | numbered("memory", memory)


def named_outputs(spaces: Spaces, action: Sequence[Any], memory: Sequence[Any]) -> dict[str, Any]:
    """The outputs in order."""
    return by_part("action", spaces.action, action) | numbered("next_memory", memory)
