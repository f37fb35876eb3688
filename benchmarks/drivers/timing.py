"""What every driver shares: the job that it is given, one way of timing, and the result that it prints."""

import json
import resource
import sys
import time
from types import SimpleNamespace

import psutil

ENDLESS = 10**9  # steps: the stopwatch ends the run
WARM_UP_SECONDS = 0.5


def read_job():
    """A `Workload`'s fields, with `library`, `seed`, `seconds`, `launched` and a `scratch` folder."""
    job = SimpleNamespace(**json.loads(sys.argv[1]))
    job.settings["net_arch"] = tuple(job.settings["net_arch"])
    return job


def peak_megabytes(who=resource.RUSAGE_SELF):
    """Peak resident memory, with that of any worker processes as they are now."""
    peak = resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return (peak + sum(child.memory_info().rss for child in psutil.Process().children(recursive=True))) / 1e6


def report(value, megabytes, **others):
    print(json.dumps({"value": value, "megabytes": megabytes, **others}), flush=True)


class Stopwatch:
    """Reports a steady rate. Read it at the same point of each iteration, so that whole ones are timed."""

    def __init__(self, job):
        self.seconds = job.seconds
        # The margin puts the first update, and so its compilation, before the first reading that counts.
        self.idle_steps = job.settings.get("learning_starts", 0) + 10
        self.warm_at = None
        self.start = None
        self.finished = False

    def read(self, steps):
        """Note that so many steps are done in all. Returns whether the measurement is over."""
        now = time.perf_counter()
        if self.finished or steps <= self.idle_steps:
            return self.finished
        if self.warm_at is None:
            self.warm_at = now + WARM_UP_SECONDS
        elif self.start is None:
            self.start = (now, steps) if now >= self.warm_at else None
        elif now - self.start[0] >= self.seconds:
            report((steps - self.start[1]) / (now - self.start[0]), peak_megabytes())
            self.finished = True
        return self.finished


def time_calls(job, function, steps_per_call=1):
    """Call a function until its rate has been reported."""
    stopwatch, steps = Stopwatch(job), 0
    while not stopwatch.read(steps):
        function()
        steps += steps_per_call
