"""Settings are declared once. The declaration gives the keyword, flag, file key, help and validation."""

import copy
import dataclasses
import functools
import inspect
import operator
import typing
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, NamedTuple, Self, dataclass_transform

from plaudit.core.errors import UsageError, suggest
from plaudit.core.parsing import describe, parse
from plaudit.core.schedules import Linear

COMPARISONS = {"at_least": operator.ge, "above": operator.gt, "at_most": operator.le, "below": operator.lt}


def setting(default: Any, help: str, **limits: float) -> Any:
    """Declare a setting. Its limits are any of `at_least`, `above`, `at_most` and `below`."""
    return dataclasses.field(default=default, metadata={"help": help, "limits": limits})


class Declaration(NamedTuple):
    name: str
    kind: Any
    default: Any
    help: str
    limits: Mapping[str, float]

    @property
    def accepts(self) -> str:
        """The type and the range, in words."""
        limits = " and ".join(f"{name.replace('_', ' ')} {bound:,}" for name, bound in self.limits.items())
        return describe(self.kind) + (f", {limits}" if limits else "")

    @property
    def shown(self) -> str:
        """The default, as it would be typed."""
        default = to_json(self.default)
        return (",".join(map(str, default)) if isinstance(default, list) else str(default).lower()) or "none"

    def check(self, value: Any) -> Any:
        """The value in the declared type, or an error that says what is accepted."""
        try:
            parsed = parse(value, self.kind)
            if not self._in_range(parsed):
                raise ValueError(value)
        except ValueError:
            raise UsageError(f"{self.name} must be {self.accepts}; got {value!r}.") from None
        return parsed

    def _in_range(self, value: Any) -> bool:
        if isinstance(value, Linear):
            return self._in_range(value.start) and (value.end == 0 or self._in_range(value.end))
        if isinstance(value, tuple):
            return all(map(self._in_range, value))
        is_number = isinstance(value, int | float)
        return not is_number or all(COMPARISONS[name](value, bound) for name, bound in self.limits.items())


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Settings:
    """Frozen, validated keywords. A subclass declares more, or gives an inherited one a new default."""

    withheld: ClassVar[tuple[str, ...]] = ()  # inherited settings that mean nothing to this class

    def __init_subclass__(cls) -> None:
        annotations = dict(inspect.get_annotations(cls))
        for name, inherited in getattr(cls, "__dataclass_fields__", {}).items():
            if name in vars(cls) and inherited.metadata and not isinstance(vars(cls)[name], dataclasses.Field):
                setattr(cls, name, dataclasses.field(default=vars(cls)[name], metadata=inherited.metadata))
                annotations.setdefault(name, inherited.type)
        cls.__annotations__ = annotations
        dataclasses.dataclass(frozen=True, kw_only=True, init=False, repr=False)(cls)

    def __init__(self, **given: Any) -> None:
        declared = self.declarations()
        refuse_unknown(given, declared, type(self).__name__)
        checked = {name: declared[name].check(value) for name, value in given.items()}
        defaults = {field.name: field.default for field in dataclasses.fields(self)}  # type: ignore[arg-type]
        vars(self).update(defaults | checked, _given=checked)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.given.items())})"

    @property
    def given(self) -> dict[str, Any]:
        """The settings that were passed, which outrank a preset's."""
        return vars(self)["_given"]

    @classmethod
    def declarations(cls) -> dict[str, Declaration]:
        return _declarations(cls)  # type: ignore[arg-type]

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.declarations()}

    def with_values(self, **values: Any) -> Self:
        """A copy with these values put in unchecked, so that they may be traced arrays."""
        changed = copy.copy(self)
        vars(changed).update(values)
        return changed

    def to_json(self) -> dict[str, Any]:
        return {name: to_json(value) for name, value in self.values().items()}


def to_json(value: Any) -> Any:
    """A setting's value as JSON that parses back to it. Code is only named."""
    if isinstance(value, Linear):
        return str(value)
    if callable(value):
        return f"<{getattr(value, '__qualname__', type(value).__qualname__)}>"
    return list(value) if isinstance(value, tuple) else value


def refuse_unknown(given: Iterable[str], known: Iterable[str], owner: str) -> None:
    known = list(known)
    complaints = [f"{owner} has no setting {name!r}. {suggest(name, known)}" for name in given if name not in known]
    if complaints:
        raise UsageError(" ".join(complaints))


@functools.cache
def _declarations(cls: Any) -> dict[str, Declaration]:
    kinds = typing.get_type_hints(cls)
    return {
        field.name: Declaration(
            field.name,
            kinds[field.name],
            field.default,
            field.metadata.get("help", ""),
            field.metadata.get("limits", {}),
        )
        for field in dataclasses.fields(cls)
        if field.name not in cls.withheld
    }
