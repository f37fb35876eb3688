"""What a run tells the person who waits for it, on standard error."""

import datetime
import sys
import textwrap
import time
from collections import deque
from typing import Any

from plaudit.core.settings import to_json
from plaudit.training.plan import Plan

SECONDS_BETWEEN_LINES = 5.0
SPEED_WINDOW = 50  # readings


class Display:
    """A progress bar on a terminal, and plain lines elsewhere."""

    def __init__(self, plan: Plan, quiet: bool) -> None:
        self._plan, self._quiet = plan, quiet
        self._readings: deque[tuple[float, float]] = deque(maxlen=SPEED_WINDOW)
        self._last_line = -SECONDS_BETWEEN_LINES
        self._bar: Any = None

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
        if sys.stderr.isatty():
            from rich import console, progress

            columns = (
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TextColumn("{task.description}"),
            )
            self._bar = progress.Progress(*columns, console=console.Console(stderr=True), redirect_stdout=False)
            self._task = self._bar.add_task("compiling", total=plan.options.steps)
            self._bar.start()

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
            text += f"  {speed * len(self._plan.seeds):,.0f} steps/s  {datetime.timedelta(seconds=round(left))} left"
        if self._bar:
            self._bar.update(self._task, completed=steps, description=text)
        elif is_last or (now - self._last_line >= SECONDS_BETWEEN_LINES and steps > earlier):
            self._last_line = now
            self.say(text)

    def say(self, message: str) -> None:
        """Print, even when quiet."""
        print(message, file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None
