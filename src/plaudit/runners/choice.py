"""Picks the runner for a job."""

from plaudit.core.errors import UsageError
from plaudit.envs.compiled.source import JaxSource
from plaudit.runners.asynchronous import AsynchronousRunner
from plaudit.runners.compiled import CompiledRunner
from plaudit.runners.host import HostRunner
from plaudit.runners.job import Job, Runner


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
