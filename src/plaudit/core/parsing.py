"""Turns a value as a person gave it, from Python, a flag or a file, into the type that a setting declares."""

import math
import numbers
import os
import re
import types
import typing
from collections.abc import Callable, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any, Literal

import numpy as np

from plaudit.core.schedules import Linear

MULTIPLIERS = {"k": 10**3, "m": 10**6}
TRUTHS = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}


def parse(value: Any, kind: Any) -> Any:
    """The value as a `kind`. Raises ValueError if it is none."""
    origin, members = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        for member in sorted(members, key=lambda member: member is not type(None)):
            try:
                return parse(value, member)
            except ValueError:
                continue
    elif origin is Literal:
        if _folded(value) in members:
            return _folded(value)
    elif origin is tuple:
        return tuple(parse(item, members[0]) for item in _items(value))
    elif origin in PARSERS:
        return PARSERS[origin](value)
    elif origin is Any or isinstance(value, origin):
        return value
    raise ValueError(value)


def describe(kind: Any) -> str:
    """What `parse` accepts for a kind, in words."""
    origin, members = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(map(describe, members))
    if origin is Literal:
        return " or ".join(map(repr, members))
    if origin is tuple:
        return "a list of whole numbers, such as 64,64" if members[0] is int else "a list of names"
    return DESCRIPTIONS.get(origin, f"a {getattr(origin, '__name__', origin)}")


def _folded(value: Any) -> str:
    return str(value).strip().casefold()


def _items(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [item.strip() for item in value.strip("[]() ").split(",") if item.strip()]
    return list(value) if isinstance(value, list | tuple | range | np.ndarray) else [value]


def _decimal(value: Any) -> Decimal:
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        raise ValueError(value)
    text = _folded(value)
    try:
        number = Decimal(text[:-1]) * MULTIPLIERS[text[-1]] if text[-1:] in MULTIPLIERS else Decimal(text)
    except InvalidOperation as error:
        raise ValueError(value) from error
    if not number.is_finite() or not math.isfinite(number):
        raise ValueError(value)
    return number


def _integer(value: Any) -> int:
    number = _decimal(value)
    if number != int(number):
        raise ValueError(value)
    return int(number)


def _boolean(value: Any) -> bool:
    if _folded(value) not in TRUTHS:
        raise ValueError(value)
    return TRUTHS[_folded(value)]


def _none(value: Any) -> None:
    if _folded(value) not in ("none", "null"):
        raise ValueError(value)


def _text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | os.PathLike):
        raise ValueError(value)
    return str(value)


def _linear(value: Any) -> Linear:
    match = re.fullmatch(r"lin_([^_]+)(?:_([^_]+))?", _folded(value))
    if match is None:
        raise ValueError(value)
    return Linear(float(_decimal(match[1])), float(_decimal(match[2] or 0)))


PARSERS: dict[Any, Callable[[Any], Any]] = {
    bool: _boolean,
    int: _integer,
    float: lambda value: float(_decimal(value)),
    str: _text,
    Linear: _linear,
    type(None): _none,
}
DESCRIPTIONS: dict[Any, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    Linear: "a schedule (lin_START or lin_START_END)",
    type(None): "none",
    Callable: "a function or class, given from Python",
    Mapping: "a mapping of names to values",
}
