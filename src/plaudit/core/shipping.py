"""Pickles code for another process, including functions and classes defined in a script or a notebook."""

import dataclasses
import io
import pkgutil
from typing import Any

import cloudpickle

from plaudit.core.errors import UsageError


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if type(obj).__name__ == "_Missing" and type(obj).__module__.startswith("equinox"):
            # The structure of a flattened module holds this marker, and Equinox knows it by its identity.
            return pkgutil.resolve_name, (f"{type(obj).__module__}:MISSING",)
        reduced = super().reducer_override(obj)
        if reduced is NotImplemented or not isinstance(obj, type) or not type(obj).__module__.startswith("equinox"):
            return reduced
        # cloudpickle makes a class empty and fills it in later, but Equinox reads the fields as it is made.
        make, (metaclass, name, bases, namespace, *identity), *filling = reduced
        fields = {old.name: dataclasses.field(metadata=dict(old.metadata)) for old in dataclasses.fields(obj)}
        namespace = namespace | fields | {"__annotations__": dict.fromkeys(fields, Any)}
        return make, (metaclass, name, bases, namespace, *identity), *filling


def ship(thing: Any) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(thing)
    return file.getvalue()


def ship_or_refuse(thing: Any, recipient: str) -> bytes:
    try:
        return ship(thing)
    except Exception as error:
        raise UsageError(
            f"{recipient} cannot start, because what it needs cannot be pickled ({error}). Create locks, "
            "files and connections inside the environment or its factory, not outside."
        ) from error
