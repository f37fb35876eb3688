"""The life of one asynchronous worker (Mnih et al., 2016; Recht et al., 2011)."""

import functools
import itertools
import math
from contextlib import closing
from multiprocessing.connection import Connection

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


def work(parent: Connection, job: Job, index: int, first_step: int, shared: SharedArrays) -> None:
    """Take the shared parameters, collect, compute the gradient, apply it to the shared parameters; repeat."""
    jax.config.update("jax_platforms", "cpu")
    tune_jax(cpu_devices=1)
    seed, algorithm = job.seeds[0], job.algorithm_at(0)
    key = seeds.key_data(seeds.stream(seed, seeds.NOISE, index, first_step))
    flat = FlatKnowledge(job.first_knowledge(seed))
    taken = shared["knowledge"].copy()
    known = flat.unpack(taken)
    envs = job.source.open(algorithm.n_envs, seeds.stream(seed, seeds.ENVIRONMENTS, index, first_step), 0)
    learner = job.learner(envs.has_fillers)

    @functools.partial(jax.jit, compiler_options=CPU_OPTIONS)
    def learn(vectors: Array, underway: Underway, steps: Transition | None, clock: Tree) -> Tree:
        key, coefficients, progress, iteration = clock
        algorithm = with_coefficients(learner.structure, coefficients, progress)
        state, added = LearnerState(flat.unpack(vectors[0]), underway, None), None
        if steps is not None:
            latest = flat.unpack(vectors[1])
            state, added = learner.learn(state, steps, algorithm, Keys.of(key, iteration), iteration, latest)
        state, briefing = learner.brief(state, algorithm, Keys.of(key, iteration + 1), iteration + 1)
        return state.underway, (
            briefing.noise,
            flat.pack(state.knowledge),
            added,
            state.knowledge.is_finite(),
        )

    with closing(envs):
        collector = Collector(envs, learner, learner.policy(known, algorithm).initial_memory(envs.n_envs))
        underway, steps, seen = learner.start(known).underway, None, 0
        for iteration in itertools.count():
            while (total := int(shared["steps"].sum())) >= shared["goal"]:
                if parent.poll(PAUSE_SECONDS):
                    return  # it has hung up
            latest = shared["knowledge"].copy()
            clock = key, job.coefficients, np.float32(total / job.total_steps), np.int32(iteration)
            underway, results = learn((taken, latest), underway, steps, clock)
            noise, learnt, added, finite = jax.tree.map(np.asarray, results)
            job.check_finite(finite.tolist(), seed, total)
            if steps is not None:
                # Adding the change, not storing the result, keeps what others wrote meanwhile. The statistics
                # are stored whole, since two changes to a variance could add up to less than zero.
                edge = flat.algorithm_size
                shared["knowledge"][:edge] += learnt[:edge] - latest[:edge]
                shared["knowledge"][edge:] = learnt[edge:]
                shared["tallies"][index] += [*added.tolist(), shared["updates"].sum() - seen]
                shared["updates"][index] += 1
                shared["steps"][index] += steps.reward.size if steps.valid is None else steps.valid.sum()
            taken[:], seen = shared["knowledge"], shared["updates"].sum()
            steps = collector.collect(Briefing(learner.policy(known, algorithm), noise, None), math.inf)
