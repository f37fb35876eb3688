"""Settings that change as a run goes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias


@dataclass(frozen=True)
class Linear:
    """A value that moves evenly from `start`, at a run's first step, to `end` at its last."""

    start: float
    end: float = 0.0

    def __str__(self) -> str:
        return f"lin_{self.start!r}" + (f"_{self.end!r}" if self.end else "")


if TYPE_CHECKING:
    Scheduled: TypeAlias = Any  # by the time an update reads one, it is a scalar array
else:
    Scheduled = float | Linear
