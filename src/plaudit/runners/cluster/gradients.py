"""An asynchronous update in two halves: the gradient on a cluster's worker, and its application at the learner.

Each side traces the whole of `Learner.learn`, with the algorithm's `gradient` tapped on one and stood in for on
the other. The compiler then drops the half that a side does not use.
"""

import functools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from plaudit.core.arrays import Array, Tree
from plaudit.core.records import Transition
from plaudit.envs.sources import EnvSource
from plaudit.runners.asynchronous_worker import FlatKnowledge, Worker
from plaudit.runners.coefficients import with_coefficients
from plaudit.runners.job import Job
from plaudit.runners.learner import Keys, Knowledge, LearnerState, Underway
from plaudit.runners.placement import CPU_OPTIONS
from plaudit.runners.process_tuning import tune_jax


class Contribution(NamedTuple):
    gradient: list[Array]  # the arrays of what the algorithm's `gradient` returned
    # The learner keeps one set of statistics for all workers, and counts episodes. For that it needs:
    steps: Transition
    underway: Underway  # before those steps


class ClusterWorker(Worker):
    def __init__(self, job: Job, index: int, first_step: int, seconds_a_call: float) -> None:
        tune_jax()
        super().__init__(job, index, first_step)
        self._seconds_a_call, self._total = seconds_a_call, first_step
        with on_cpu():
            self.learn(None, self.taken, first_step)

    def contribute(self, latest: tuple[np.ndarray, int] | None) -> Contribution | None:
        """Begin with the learner's knowledge and step count, or go on. None means that the rollout is not over."""
        if latest is not None:
            self.taken[:], self._total = latest
        with on_cpu():
            steps, underway = self.collect(time.perf_counter() + self._seconds_a_call), self.underway
            if steps is None:
                return None
            return Contribution(self.learn(steps, self.taken, self._total), steps, jax.tree.map(np.asarray, underway))

    def close(self) -> None:
        super().close()
        if isinstance(self._job.source, EnvSource):
            self._job.source.unregister()

    def _learn(self, state: LearnerState, steps: Transition, algorithm: Any, *rest: Any) -> tuple[LearnerState, Tree]:
        arrays = []

        def tapped(*arguments: Any) -> Tree:
            arrays.extend(jax.tree.leaves(result := algorithm.gradient(*arguments)))
            return result

        state, _ = super()._learn(state, steps, algorithm.with_values(gradient=tapped), *rest)
        return state, arrays


def applying(job: Job, flat: FlatKnowledge) -> Callable[[Array, Contribution, np.float32], Tree]:
    """A program from knowledge, a contribution and the run's progress to what `Worker.learn` gives."""
    learner = job.learner()

    @functools.partial(jax.jit, compiler_options=CPU_OPTIONS)
    def apply(vector: Array, contribution: Contribution, progress: Array) -> Tree:
        algorithm: Any = with_coefficients(learner.structure, job.coefficients, progress)

        def received(*arguments: Any) -> Tree:
            structure = jax.tree.structure(jax.eval_shape(algorithm.gradient, *arguments))
            return jax.tree.unflatten(structure, contribution.gradient)

        known: Knowledge = flat.unpack(vector)
        state, keys = LearnerState(known, contribution.underway, None), Keys.of(np.zeros(2, np.uint32), 0)
        state, added = learner.learn(
            state, contribution.steps, algorithm.with_values(gradient=received), keys, 0, known
        )
        return flat.pack(state.knowledge), added, state.knowledge.is_finite()

    return apply


def on_cpu() -> Any:
    """As on one machine, the work is too small for a GPU. This holds for the calling thread alone."""
    return jax.default_device(jax.local_devices(backend="cpu")[0])
