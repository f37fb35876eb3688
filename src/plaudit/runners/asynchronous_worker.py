"""The life of one asynchronous worker (Mnih et al., 2016; Recht et al., 2011)."""

import itertools
import math
from contextlib import closing
from multiprocessing.connection import Connection
from typing import Any

import jax
import numpy as np

from plaudit.core import seeds
from plaudit.core.arrays import Array, Tree, namespace
from plaudit.core.processes import SharedArrays
from plaudit.core.records import Transition
from plaudit.runners.coefficients import with_coefficients
from plaudit.runners.host_collection import Collector
from plaudit.runners.job import Job
from plaudit.runners.learner import Briefing, Keys, Knowledge, LearnerState, Underway
from plaudit.runners.placement import CPU_OPTIONS
from plaudit.runners.process_tuning import tune_jax

PAUSE_SECONDS = 0.001


class FlatKnowledge:
    """`Knowledge` as one float32 vector: the algorithm's state first, then the statistics."""

    def __init__(self, template: Knowledge) -> None:
        self._leaves, self._structure = jax.tree.flatten(template)
        self._edges = [0, *itertools.accumulate(leaf.size for leaf in self._leaves)]
        self.size = self._edges[-1]
        self.algorithm_size = self._edges[len(jax.tree.leaves(template.algorithm))]

    def pack(self, knowledge: Knowledge) -> Array:
        leaves = [leaf.astype(np.float32).reshape(-1) for leaf in jax.tree.leaves(knowledge)]
        return namespace(leaves[0]).concatenate(leaves)

    def unpack(self, vector: Array) -> Knowledge:
        """In NumPy, the float arrays are views of the vector."""
        pieces = zip(itertools.pairwise(self._edges), self._leaves, strict=True)
        return jax.tree.unflatten(
            self._structure, [vector[a:b].reshape(like.shape).astype(like.dtype, copy=False) for (a, b), like in pieces]
        )


class Worker:
    """Environments of its own, and the parameters that it has `taken` to act with."""

    def __init__(self, job: Job, index: int, first_step: int) -> None:
        seed = job.seeds[0]
        self._job, self._algorithm = job, job.algorithm_at(0)
        self._key = seeds.key_data(seeds.stream(seed, seeds.NOISE, index, first_step))
        first = job.first_knowledge(seed)
        self.flat = FlatKnowledge(first)
        self.taken = self.flat.pack(first)
        self._known = self.flat.unpack(self.taken)
        self._envs = job.source.open(job.algorithm.n_envs, seeds.stream(seed, seeds.ENVIRONMENTS, index, first_step), 0)
        self._learner = learner = job.learner(self._envs.has_fillers)
        memory = learner.policy(first, self._algorithm).initial_memory(self._envs.n_envs)
        self._collector = Collector(self._envs, learner, memory)
        self._program = jax.jit(self._learn_and_brief, compiler_options=CPU_OPTIONS)
        self.underway, self._iteration = learner.start(first).underway, 0

    def learn(self, steps: Transition | None, latest: Array, total: int) -> Tree:
        """Draw the next rollout's noise. With steps, also give what `latest` becomes, a tally and `is_finite`."""
        clock = self._key, self._job.coefficients, np.float32(total / self._job.total_steps), np.int32(self._iteration)
        self.underway, results = self._program((self.taken, latest), self.underway, steps, clock)
        self._noise, outcome = jax.tree.map(np.asarray, results)
        self._iteration += 1
        return outcome

    def collect(self, deadline: float) -> Transition | None:
        policy = self._learner.policy(self._known, self._algorithm)
        return self._collector.collect(Briefing(policy, self._noise, None), deadline)

    def close(self) -> None:
        self._envs.close()

    def _learn_and_brief(self, vectors: Array, underway: Underway, steps: Transition | None, clock: Tree) -> Tree:
        key, coefficients, progress, iteration = clock
        algorithm = with_coefficients(self._learner.structure, coefficients, progress)
        state, outcome = LearnerState(self.flat.unpack(vectors[0]), underway, None), None
        if steps is not None:
            latest = self.flat.unpack(vectors[1])
            state, outcome = self._learn(state, steps, algorithm, Keys.of(key, iteration), iteration, latest)
        state, briefing = self._learner.brief(state, algorithm, Keys.of(key, iteration + 1), iteration + 1)
        return state.underway, (briefing.noise, outcome)

    def _learn(self, state: LearnerState, steps: Transition, algorithm: Any, *rest: Any) -> tuple[LearnerState, Tree]:
        state, added = self._learner.learn(state, steps, algorithm, *rest)
        return state, (self.flat.pack(state.knowledge), added, state.knowledge.is_finite())


def work(parent: Connection, job: Job, index: int, first_step: int, shared: SharedArrays) -> None:
    """Take the shared parameters, collect, compute the gradient, apply it to the shared parameters; repeat."""
    jax.config.update("jax_platforms", "cpu")
    tune_jax(cpu_devices=1)
    with closing(Worker(job, index, first_step)) as worker:
        steps, seen, edge = None, 0, worker.flat.algorithm_size
        while True:
            while (total := int(shared["steps"].sum())) >= shared["goal"]:
                if parent.poll(PAUSE_SECONDS):
                    return  # it has hung up
            latest = shared["knowledge"].copy()
            outcome = worker.learn(steps, latest, total)
            if steps is not None:
                learnt, added, finite = outcome
                job.check_finite(finite.tolist(), job.seeds[0], total)
                # Adding the change, not storing the result, keeps what others wrote meanwhile. The statistics
                # are stored whole, since two changes to a variance could add up to less than zero.
                shared["knowledge"][:edge] += learnt[:edge] - latest[:edge]
                shared["knowledge"][edge:] = learnt[edge:]
                count_update(shared, index, steps, added, seen)
            worker.taken[:], seen = shared["knowledge"], shared["updates"].sum()
            steps = worker.collect(math.inf)


def count_update(shared: SharedArrays, index: int, steps: Transition, added: Array, seen: int) -> None:
    """Note the update of a worker that took the parameters when there had been `seen` updates."""
    shared["tallies"][index] += [*added.tolist(), shared["updates"].sum() - seen]
    shared["updates"][index] += 1
    shared["steps"][index] += steps.reward.size if steps.valid is None else steps.valid.sum()
