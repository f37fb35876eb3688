"""Pickles code for a child process, including functions and classes defined in a script or a notebook."""

import dataclasses
import io
from typing import Any

import cloudpickle


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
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
