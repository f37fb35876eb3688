"""How much memory a job's experience takes, and whether that fits."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from plaudit.core.errors import UsageError
from plaudit.experience.replay import bytes_per_transition
from plaudit.runners.job import Job

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
COPIES_WHILE_LEARNING = 4  # of an iteration's steps: as collected, stacked, encoded and in minibatches


class Demand(NamedTuple):
    what: str
    transitions: int
    copies: int
    setting: str  # the one that lowers it


def free_bytes() -> int:
    free = psutil.virtual_memory().available
    if CONTAINER_LIMIT.exists() and (limit := CONTAINER_LIMIT.read_text().strip()).isdigit():
        return min(free, int(limit))
    return free


def experience_bytes(job: Job) -> int:
    transitions = sum(demand.transitions * demand.copies for demand in _demands(job))
    return transitions * bytes_per_transition(job.source.spaces) * len(job.seeds)


def check_memory(job: Job) -> None:
    free, each, n_seeds = free_bytes(), bytes_per_transition(job.source.spaces), len(job.seeds)
    for what, count, copies, setting in _demands(job):
        if (needed := count * each * copies * n_seeds) > free:
            raise UsageError(
                f"{what} of {count:,} transitions of {each:,} bytes needs {needed / 1e9:,.1f} GB of memory"
                f"{f' for {n_seeds} seeds' * (n_seeds > 1)}, and {free / 1e9:,.1f} GB is available. Lower {setting}: "
                f"{free // (each * copies * n_seeds):,} transitions would fit."
            )


def _demands(job: Job) -> Iterator[Demand]:
    n_envs = job.algorithm.n_envs
    yield Demand("An iteration", job.horizon * n_envs, COPIES_WHILE_LEARNING, "n_envs or the steps between updates")
    if ring := job.learner().ring:
        yield Demand("A replay", ring.rows * n_envs, 1, "buffer_size")
