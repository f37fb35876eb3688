"""Copies of an environment that the user made, where a copy is sure to behave the same."""

import copy
import io
import pickle
from types import FunctionType
from typing import Any

import gymnasium
from gymnasium.utils import EzPickle
from gymnasium.vector import SyncVectorEnv


def clone(env: Any) -> Any | None:
    """A deep copy, or None if it might differ from the original or share something with it."""
    if not isinstance(env.unwrapped, gymnasium.Env | SyncVectorEnv):
        return None
    try:
        _Inspector(io.BytesIO()).dump(env)
        return copy.deepcopy(env)
    except Exception:
        return None


class _Inspector(pickle.Pickler):
    """Visits all that a deep copy would, and objects to what it would get wrong."""

    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, FunctionType):
            if any(isinstance(cell.cell_contents, gymnasium.Env) for cell in value.__closure__ or ()):
                raise pickle.PicklingError("its copy would still point at the original environment")
            return "shared"
        if isinstance(value, type):
            return "shared"
        if isinstance(value, EzPickle):
            raise pickle.PicklingError("it is copied by calling its constructor, which loses later changes")
        if hasattr(type(value), "__del__"):
            raise pickle.PicklingError("it owns a resource, which its copy would release")
        return None
