"""Picks the runner for a job, and refuses one that cannot fit in memory."""

from pathlib import Path

import psutil

from plaudit.core.errors import UsageError
from plaudit.envs.compiled.source import JaxSource
from plaudit.experience.replay import bytes_per_transition
from plaudit.runners.asynchronous import AsynchronousRunner
from plaudit.runners.compiled import CompiledRunner
from plaudit.runners.host import HostRunner
from plaudit.runners.job import Job, Runner

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
COPIES_WHILE_LEARNING = 4  # of an iteration's steps: as collected, stacked, encoded and in minibatches


def open_runner(job: Job) -> Runner:
    if job.client is not None:
        return _open_on_cluster(job)
    if job.algorithm.asynchronous:
        return AsynchronousRunner(job)
    source = job.source
    if isinstance(source, JaxSource):
        if job.n_workers:
            raise UsageError(f"{source.name} is a JAX environment, which needs no workers. Leave n_workers out.")
        return CompiledRunner(job, source.env, is_trusted=False)
    return HostRunner(job) if job.twin is None else CompiledRunner(job, job.twin, is_trusted=True)


def _open_on_cluster(job: Job) -> Runner:
    # Only a run on a cluster imports Dask.
    from plaudit.runners.cluster.asynchronous import ClusterAsynchronousRunner
    from plaudit.runners.cluster.synchronous import ClusterRunner

    if isinstance(job.source, JaxSource) or job.twin is not None:
        raise UsageError(
            f"This run steps {job.source.name} as compiled JAX code beside its learner, which leaves a cluster "
            "nothing to do. Leave the cluster out."
        )
    if job.n_workers == 0:
        raise UsageError("n_workers=0 would leave the cluster unused. Set it to a count, or to none for all workers.")
    return ClusterAsynchronousRunner(job) if job.algorithm.asynchronous else ClusterRunner(job)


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
