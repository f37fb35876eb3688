"""The asynchronous runner: processes that learn into shared memory, with no locks and no waiting."""

import dataclasses
import time
from collections.abc import Sequence

import numpy as np

from plaudit.core.errors import EnvError, UsageError
from plaudit.core.processes import Child, SharedArrays, close_all, usable_cores
from plaudit.core.pytrees import fill, named_arrays, to_numpy
from plaudit.core.records import Snapshot
from plaudit.runners import tally
from plaudit.runners.asynchronous_worker import FlatKnowledge, work
from plaudit.runners.job import Job, Runner
from plaudit.runners.learner import Knowledge

POLL_SECONDS = 0.002
MOST_WORKERS_BY_DEFAULT = 8


class AsynchronousRunner(Runner):
    columns = ("staleness",)  # the updates that others made between a worker's reading and its writing

    def __init__(self, job: Job) -> None:
        if len(job.seeds) > 1:
            raise UsageError(f"{job.algorithm.name} uses every core for one seed. Run its seeds one by one.")
        if job.n_workers == 0 or job.device == "gpu":
            raise UsageError(f"{job.algorithm.name} needs worker processes on the CPU. Use a2c for one process.")
        source = job.source.copy()
        if source is None:
            raise UsageError(f"{job.source.name} is one object, and each worker needs its own. Pass a factory.")
        self._job = dataclasses.replace(job, source=source)
        self._n_workers = job.n_workers or min(max(2, usable_cores()), MOST_WORKERS_BY_DEFAULT)
        first = job.first_knowledge(job.seeds[0])
        self._flat = FlatKnowledge(first)
        self._shared = SharedArrays(
            {
                "knowledge": ((self._flat.size,), np.float32),
                "goal": ((), np.int64),
                # Each worker writes only its own row of these.
                "steps": ((self._n_workers,), np.int64),
                "updates": ((self._n_workers,), np.int64),
                "tallies": ((self._n_workers, len(tally.empty_tally(job.algorithm)) + 1), np.float64),
            }
        )
        self._shared["knowledge"][:] = self._flat.pack(first)
        self._logged = self._shared["tallies"].sum(0)
        self._children: list[Child] = []
        self._idle_seconds = 0.0

    @property
    def steps(self) -> list[int]:
        # Two workers can pass the goal at the same instant; the surplus counts toward the next.
        size = self._job.algorithm.n_envs * self._job.horizon
        return [min(int(self._shared["steps"].sum()), -(-int(self._shared["goal"]) // size) * size)]

    def advance(self, until: Sequence[int], seconds: float) -> None:
        job, shared = self._job, self._shared
        before = self.steps
        shared["goal"][...] = until[0]
        while len(self._children) < self._n_workers:
            index = len(self._children)
            name = f"{job.algorithm.name} worker {index} of {job.source.name}"
            self._children.append(Child(name, work, job, index, before[0], shared))
        deadline = time.perf_counter() + seconds
        while self.steps[0] < until[0] and time.perf_counter() < deadline:
            time.sleep(POLL_SECONDS)
        for child in self._children:
            if child.connection.poll():
                child.receive()  # a worker speaks only to report its failure or its death, so this raises
        self._idle_seconds = self._idle_seconds + seconds if self.steps == before else 0
        if self._idle_seconds > job.step_timeout:
            raise EnvError(
                f"No worker of {job.source.name} has finished a rollout for {job.step_timeout:g} seconds, at step "
                f"{before[0]:,}. Find where the environment hangs, or raise step_timeout."
            )

    def take_metrics(self, index: int) -> dict[str, float | None]:
        totals = self._shared["tallies"].sum(0)
        sums, self._logged = totals - self._logged, totals
        updates = sums[len(tally.EPISODE_COLUMNS)]
        return tally.means(self._job.algorithm, sums[:-1]) | {"staleness": sums[-1] / updates if updates else None}

    def knowledge(self, index: int) -> Knowledge:
        return to_numpy(self._flat.unpack(self._shared["knowledge"]))

    def snapshot(self) -> Snapshot | None:
        if not np.isfinite(self._shared["knowledge"]).all():
            return None
        return Snapshot(named_arrays(self.knowledge(0)), {"steps": self.steps}, {})

    def restore(self, snapshot: Snapshot) -> bool:
        self._shared["knowledge"][:] = self._flat.pack(fill(self.knowledge(0), snapshot.arrays))
        self._shared["steps"][0] = self._shared["goal"][...] = snapshot.facts["steps"][0]
        return False

    def close(self) -> None:
        self._shared["goal"][...] = 0
        close_all(self._children)
