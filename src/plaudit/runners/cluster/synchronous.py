"""The cluster runner: the host runner, with its environments on a Dask cluster's workers."""

import warnings
from contextlib import ExitStack

import jax

from plaudit.core import seeds
from plaudit.core.cluster import workers_of
from plaudit.core.errors import UsageError
from plaudit.core.pytrees import to_numpy
from plaudit.envs.seeds import root_key
from plaudit.envs.sources import EnvSource
from plaudit.runners.cluster.collection import ClusterCollector
from plaudit.runners.host import HostRunner, Member
from plaudit.runners.job import Job


class ClusterRunner(HostRunner):
    def __init__(self, job: Job) -> None:
        source, n_envs = job.source, job.algorithm.n_envs
        if not isinstance(source, EnvSource) or source.probe.vector_size or source.shares_state:
            raise UsageError(
                f"A cluster's workers make single environments of their own, and {source.name} is an object or a "
                "vector. Pass an id, or a function that makes one environment."
            )
        wanted = job.n_workers or len(workers_of(job.client))
        if n_envs < wanted:
            warnings.warn(f"With n_envs={n_envs}, only {n_envs} of {wanted} workers can collect.", stacklevel=1)
        self._size = min(wanted, n_envs)
        super().__init__(job)

    def _enrol(self, job: Job, seed: int, closing: ExitStack) -> Member:
        member = ClusterMember(job, seed, has_fillers=False)
        key = root_key(seeds.stream(seed, seeds.ENVIRONMENTS))
        member.collector = collector = ClusterCollector(job, self._size, key, member.briefing, member.cut)
        closing.callback(collector.close)
        return member


class ClusterMember(Member):
    def cut(self, copies: slice) -> None:
        """End these copies' episodes as a time limit would have, after the last iteration that was learnt from."""
        known, underway, replay = self.placement.view(self.state, 0)
        underway, replay = to_numpy(underway), replay and replay._replace(truncated=to_numpy(replay.truncated))
        theirs = self.state._replace(knowledge=known, replay=jax.tree.map(lambda array: array[:, copies], replay))
        blank = self.learner.interrupt(theirs, self.iteration).underway  # it writes through to the copied flags
        for kept, fresh in zip(jax.tree.leaves(underway), jax.tree.leaves(blank), strict=True):
            kept[copies] = fresh[copies]
        replay = replay and self.state.replay._replace(truncated=self.placement.put(replay.truncated))
        self.state = self.state._replace(underway=self.placement.put(underway), replay=replay)
        self.amendments += 1
