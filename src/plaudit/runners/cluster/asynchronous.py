"""The asynchronous runner on a cluster: workers send gradients, and this process applies each as it comes."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from functools import partial

import jax
import numpy as np

from plaudit.core.cluster import workers_of
from plaudit.core.records import Snapshot
from plaudit.runners.asynchronous import AsynchronousRunner
from plaudit.runners.asynchronous_worker import count_update
from plaudit.runners.cluster.crew import ANSWER_EVERY_SECONDS, Crew
from plaudit.runners.cluster.gradients import ClusterWorker, Contribution, applying, on_cpu
from plaudit.runners.cluster.resident import OPEN
from plaudit.runners.job import Job


class ClusterAsynchronousRunner(AsynchronousRunner):
    """A gradient is the one answer to one request, so it is applied once; or never, if its worker is lost."""

    def __init__(self, job: Job) -> None:
        super().__init__(dataclasses.replace(job, n_workers=job.n_workers or len(workers_of(job.client))))
        self._apply = applying(self._job, self._flat)
        self._seen = [0] * self._n_workers  # how many updates there had been when each took the parameters
        self._crew = Crew(self._job, self._n_workers, self._recipe)

    def advance(self, until: Sequence[int], seconds: float) -> None:
        self._shared["goal"][...] = until[0]
        for post in self._crew.idle_posts():
            self._send_knowledge(post)
        for post, method, contribution in self._crew.replies(time.perf_counter() + seconds):
            if method == OPEN:
                self._send_knowledge(post)
            elif contribution is None:
                self._crew.ask(post, "contribute", None)
            else:
                self._learn(post, contribution)
                if not self._crew.move_if_crowded(post):
                    self._send_knowledge(post)
                if self.steps[0] >= until[0]:
                    return

    def restore(self, snapshot: Snapshot) -> bool:
        is_exact = super().restore(snapshot)
        self._crew.close()  # their episodes would be those that the run began with
        self._crew = Crew(self._job, self._n_workers, self._recipe)
        return is_exact

    def close(self) -> None:
        self._crew.close()

    def _recipe(self, post: int) -> Callable[[], ClusterWorker]:
        job = dataclasses.replace(self._job, client=None)
        return partial(ClusterWorker, job, post, self.steps[0], ANSWER_EVERY_SECONDS)

    def _send_knowledge(self, post: int) -> None:
        self._seen[post] = self._shared["updates"].sum()
        self._crew.ask(post, "contribute", (self._shared["knowledge"], self.steps[0]))

    def _learn(self, post: int, contribution: Contribution) -> None:
        job, shared, total = self._job, self._shared, self.steps[0]
        with on_cpu():
            results = self._apply(shared["knowledge"], contribution, np.float32(total / job.total_steps))
        learnt, added, finite = jax.tree.map(np.asarray, results)
        job.check_finite(finite.tolist(), job.seeds[0], total)
        shared["knowledge"][:] = learnt
        count_update(shared, post, contribution.steps, added, self._seen[post])
        self._crew.losses[post] = 0
