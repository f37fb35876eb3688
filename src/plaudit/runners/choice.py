"""Picks the runner for a job, and refuses one that cannot fit in memory."""

from pathlib import Path

import psutil

from plaudit.core.errors import UsageError
from plaudit.envs.compiled.source import JaxSource
from plaudit.envs.compiled.twins import twin_of
from plaudit.experience.replay import bytes_per_transition
from plaudit.runners.asynchronous import AsynchronousRunner
from plaudit.runners.compiled import CompiledRunner
from plaudit.runners.host import HostRunner
from plaudit.runners.job import Job, Runner

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
COPIES_WHILE_LEARNING = 4  # of an iteration's steps: as collected, stacked, encoded and in minibatches


def open_runner(job: Job) -> Runner:
    if job.algorithm.asynchronous:
        return AsynchronousRunner(job)
    source = job.source
    if isinstance(source, JaxSource):
        if job.n_workers:
            raise UsageError(f"{source.name} is a JAX environment, which needs no workers. Leave n_workers out.")
        return CompiledRunner(job, source.env, is_trusted=False)
    twin = twin_of(source.id) if source.id and not source.env_kwargs else None
    return HostRunner(job) if twin is None else CompiledRunner(job, twin, is_trusted=True)


def check_memory(job: Job) -> None:
    free = psutil.virtual_memory().available
    if CONTAINER_LIMIT.exists() and (limit := CONTAINER_LIMIT.read_text().strip()).isdigit():
        free = min(free, int(limit))
    each = bytes_per_transition(job.source.spaces)
    n_envs, n_seeds, ring = job.algorithm.n_envs, len(job.seeds), job.learner().ring
    demands = [("An iteration", job.horizon * n_envs, COPIES_WHILE_LEARNING, "n_envs or the steps between updates")]
    if ring:
        demands.append(("A replay", ring.rows * n_envs, 1, "buffer_size"))
    for what, count, copies, setting in demands:
        if (needed := count * each * copies * n_seeds) > free:
            raise UsageError(
                f"{what} of {count:,} transitions of {each:,} bytes needs {needed / 1e9:,.1f} GB of memory"
                f"{f' for {n_seeds} seeds' * (n_seeds > 1)}, and {free / 1e9:,.1f} GB is available. Lower {setting}: "
                f"{free // (each * copies * n_seeds):,} transitions would fit."
            )
