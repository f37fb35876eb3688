"""Turns what went wrong in an environment into an error that says where, when and why."""

import re
from typing import Any

from plaudit.core.errors import EnvError


class Fault(Exception):
    """Something that an environment returned breaks the rules. The message continues its name."""

    def __init__(self, message: str, row: int | None = None) -> None:
        super().__init__(message)
        self.row = row


def blame(name: str, copy: int | None, when: str, error: Exception) -> EnvError:
    """The error to raise for a fault, or for the environment's own exception."""
    where = f"{name}{'' if copy is None else f' (copy {copy})'}, {when},"
    if isinstance(error, Fault):
        return EnvError(f"{where} {error}")
    return EnvError(f"{where} raised {type(error).__name__}: {error}{_hint(error)}")


def cause(error: Exception) -> Exception | None:
    """What to raise that error `from`. Only the user's own traceback is worth showing."""
    return None if isinstance(error, Fault) else error


def malformed_step(result: Any) -> Fault:
    """The fault of a `step` that did not return five values."""
    count = f"{len(result)} values" if isinstance(result, tuple | list) else f"a {type(result).__name__}"
    return Fault(f"returned {count} from step(). {_STEP_RULE}")


def checked_reset(result: Any) -> tuple[Any, dict[str, Any]]:
    """The observation and info that `reset` must return."""
    if isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], dict):
        return result[0], result[1]
    raise Fault(f"did not return (observation, info) from reset(). {_RESET_RULE}")


_STEP_RULE = (
    "Gymnasium's step() returns (observation, reward, terminated, truncated, info); "
    "the old Gym API's four values, with one `done`, are not enough."
)
_RESET_RULE = (
    "Gymnasium's reset(self, *, seed=None, options=None) returns (observation, info); "
    "the old Gym API took no seed and returned the observation alone."
)


def _hint(error: Exception) -> str:
    """The old Gym API often fails inside a wrapper, before plaudit sees what it returned."""
    if "values to unpack (expected 5, got 4)" in str(error):
        return f". {_STEP_RULE}"
    if re.search("unexpected keyword argument '(seed|options)'", str(error)):
        return f". {_RESET_RULE}"
    return ""
