"""The errors that plaudit raises on purpose. Each message names a cause and a remedy."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class PlauditError(Exception):
    """The base of every error that the command shows without a traceback."""


class UsageError(PlauditError, ValueError):
    """A name, setting, space or argument that cannot work."""


class EnvError(PlauditError, RuntimeError):
    """An environment, or a process that steps it, misbehaved.

    If the user's own code raised, that exception is the `__cause__`.
    """


class FileError(PlauditError, OSError):
    """A file or run folder that cannot be read or written."""


class ClusterError(PlauditError, RuntimeError):
    """A cluster that cannot be reached, or whose workers cannot do the job."""


class DivergedError(PlauditError, FloatingPointError):
    """Training produced weights or actions that are not finite."""

    def __init__(self, message: str, seed: int | None = None) -> None:
        super().__init__(message)
        self.seed = seed  # None where the run has only one


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to a misspelt one, or else lists a short set."""
    by_folded = {option.casefold(): option for option in known}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.55)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from: {', '.join(by_folded.values())}." if len(by_folded) <= 60 else "Check the spelling."


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra(module, extra) from error


def missing_extra(what: str, extra: str) -> UsageError:
    """The error for an optional dependency that is not installed."""
    return UsageError(
        f"{what} is not installed. It comes with plaudit's '{extra}' extra: "
        f'run pip install ".[{extra}]" in the checkout.'
    )
