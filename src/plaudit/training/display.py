"""What a run tells the person who waits for it, on standard error."""

import datetime
import sys
import textwrap
import time
from collections import deque
from typing import Any, Protocol

from plaudit.core.settings import to_json
from plaudit.training.plan import Plan

SECONDS_BETWEEN_LINES = 5.0
SPEED_WINDOW = 50  # readings


class Observer(Protocol):
    """Is told how a run goes. A subclass hears only what it overrides."""

    def start(self) -> None:
        return

    def update(self, steps: int, recent_return: float | None, is_last: bool = False) -> None:
        return

    def saved(self) -> None:
        """The folder is whole, and stays so until this returns."""
        return

    def stopped(self, steps: int, resume_command: str) -> None:
        return

    def say(self, message: str) -> None:
        return

    def close(self) -> None:
        return


class Gauge:
    """A progress bar on a terminal, and plain lines elsewhere."""

    def __init__(self, seconds_between_lines: float) -> None:
        self._interval, self._last_line = seconds_between_lines, -seconds_between_lines
        self._bar: Any = None

    def start(self, text: str) -> None:
        if sys.stderr.isatty():
            from rich import console, progress

            columns = (
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TextColumn("{task.description}", markup=False),
            )
            self._bar = progress.Progress(*columns, console=console.Console(stderr=True), redirect_stdout=False)
            self._task = self._bar.add_task(text)
            self._bar.start()

    def show(self, share: float, text: str, is_moving: bool, is_last: bool) -> None:
        now = time.perf_counter()
        if self._bar:
            self._bar.update(self._task, completed=100 * share, description=text)
        elif is_last or (now - self._last_line >= self._interval and is_moving):
            self._last_line = now
            say(text)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None


class Display(Observer):
    def __init__(self, plan: Plan, quiet: bool) -> None:
        self._plan, self._quiet = plan, quiet
        self._readings: deque[tuple[float, float]] = deque(maxlen=SPEED_WINDOW)
        self._gauge = Gauge(SECONDS_BETWEEN_LINES)

    def start(self) -> None:
        if self._quiet:
            return
        plan, settings = self._plan, self._plan.algorithm.values()
        seeds = f"seed {plan.seeds[0]}" if len(plan.seeds) == 1 else f"{len(plan.seeds)} seeds"
        preset = f", preset {plan.preset}" if plan.preset else ""
        self.say(f"{plan.algorithm.name} on {plan.source.name}: {plan.options.steps:,} steps, {seeds}{preset}")
        inert = plan.algorithm.inert(plan.source.spaces)
        shown = {
            name: to_json(value) for name, value in settings.items() if value not in (None, ()) and name not in inert
        }
        words = " ".join(f"{name}={value}".replace(" ", "") for name, value in shown.items())
        self.say(textwrap.fill(words, 100, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False))
        self._gauge.start("compiling")

    def update(self, steps: int, recent_return: float | None, is_last: bool = False) -> None:
        if self._quiet:
            return
        now = time.perf_counter()
        if not self._readings or steps > self._readings[-1][1]:
            self._readings.append((now, steps))
        (then, earlier), (latest, _) = self._readings[0], self._readings[-1]
        text = f"{steps:,} steps"
        if recent_return is not None:
            text += f"  return {recent_return:.5g}"
        if steps > earlier:
            speed = (steps - earlier) / (latest - then)
            left = 0 if is_last else max(0, self._plan.options.steps - steps) / speed
            text += describe_pace(speed * len(self._plan.seeds), left)
        self._gauge.show(steps / self._plan.options.steps, text, steps > earlier, is_last)

    def stopped(self, steps: int, resume_command: str) -> None:
        self.say(f"Stopped and saved at step {steps:,}. Go on with: {resume_command}")

    def say(self, message: str) -> None:
        """Print, even when quiet."""
        say(message)

    def close(self) -> None:
        self._gauge.close()


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def describe_pace(steps_a_second: float, seconds_left: float) -> str:
    return f"  {steps_a_second:,.0f} steps/s  {datetime.timedelta(seconds=round(seconds_left))} left"
