"""The one progress display of many tasks, on standard error."""

import time

from plaudit.studies.execution.tasks import Task
from plaudit.training.display import Gauge, describe_pace, say

SECONDS_BETWEEN_LINES = 15.0
SECONDS_FOR_A_PACE = 5.0


class Board:
    """Counts `total` units, such as runs or trials, of about `steps` steps in all."""

    def __init__(self, heading: str, unit: str, total: int, steps: int, quiet: bool) -> None:
        self._unit, self._total, self._quiet = unit, total, quiet
        self._steps, self._steps_left, self._steps_taken = steps, steps, 0
        self._ended = self._failed = 0
        self._reached: dict[Task, int] = {}
        self._said: set[str] = set()
        self._moving_since: float | None = None  # the first reading, by which start-up is over
        self._gauge = Gauge(SECONDS_BETWEEN_LINES)
        if not quiet:
            say(heading)
            self._gauge.start("compiling")

    def advance(self, task: Task, steps: int) -> None:
        steps = min(steps, task.plan.options.steps) * len(task.plan.seeds)
        self._moving_since = self._moving_since or time.perf_counter()
        # A first reading may count steps from before a resume, so it says nothing of the speed.
        self._steps_taken += max(0, steps - self._reached.get(task, steps))
        self._steps_left -= steps - self._reached.get(task, 0)
        self._reached[task] = steps
        self._show()

    def retract(self, task: Task) -> None:
        """Stop counting a task's steps, because it has ended or will be done again."""
        self._steps_left += self._reached.pop(task, 0)

    def end(self, units: int, steps: int, has_failed: bool = False) -> None:
        """Count units as over, with all of their steps, taken or not."""
        self._ended, self._failed = self._ended + units, self._failed + units * has_failed
        self._steps_left -= steps
        self._show(is_last=self._ended == self._total)

    def say(self, message: str, always: bool = False) -> None:
        if (always or not self._quiet) and message not in self._said:
            self._said.add(message)
            say(message)

    def close(self) -> None:
        self._gauge.close()

    def _show(self, is_last: bool = False) -> None:
        if self._quiet:
            return
        text = f"{self._ended:,} of {self._total:,} {self._unit}" + f", {self._failed:,} failed" * bool(self._failed)
        seconds = time.perf_counter() - self._moving_since if self._moving_since else 0
        has_pace = self._steps_taken > 0 and seconds >= SECONDS_FOR_A_PACE
        if has_pace:
            speed = self._steps_taken / seconds
            text += describe_pace(speed, self._steps_left / speed)
        self._gauge.show(1 - self._steps_left / self._steps, text, has_pace, is_last)
