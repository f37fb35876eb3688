"""The compiled runner: collection and update in one JAX program, for any number of seeds at once."""

import functools
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from plaudit.core import seeds
from plaudit.core.arrays import Array, Tree
from plaudit.core.concurrency import dealt
from plaudit.core.protocols import JaxEnv
from plaudit.core.pytrees import all_finite, fill, named_arrays, to_numpy
from plaudit.core.records import Snapshot
from plaudit.envs.compiled.batch import BatchedEnv
from plaudit.envs.compiled.faults import NO_FAULT, first_fault, raise_fault
from plaudit.runners import tally
from plaudit.runners.coefficients import with_coefficients
from plaudit.runners.compiled_collection import Actors, collect_episodes, collect_rollout
from plaudit.runners.job import Job, Runner
from plaudit.runners.learner import Keys, Knowledge, Learner, LearnerState
from plaudit.runners.placement import Placement
from plaudit.runners.saving import allocate, restore_replay, save_replay

LOW_BITS = 2**20  # step counts are passed as two words, since int32 would wrap
MOST_STEPS_A_CALL = 2**30


class Clock(NamedTuple):
    iteration: Array
    steps_high: Array
    steps_low: Array
    budget: Array  # the steps to take in this call


class Report(NamedTuple):
    iteration: Array
    steps: Array  # taken in this call
    tally: Array
    fault: Array
    endless: Array  # whether an episode outlasted the horizon
    overflowed: Array  # whether the statistics broke down while the actions were still sound
    finite: Array


class CompiledRunner(Runner):
    columns = ()
    _state: Any

    def __init__(self, job: Job, env: JaxEnv, is_trusted: bool) -> None:
        """A trusted environment, such as a twin, is not searched for faults."""
        self._job, self._learner = job, job.learner()
        self._placement = _placement_of(job)
        self._batch = BatchedEnv(env, job.source.spaces, job.algorithm.n_envs)
        build = _program if self._batch.is_frozen else _program.__wrapped__
        self._program = build(self._learner, self._batch, self._placement, is_trusted)
        self._keys = self._placement.gather([seeds.key_data(seeds.stream(seed, seeds.NOISE)) for seed in job.seeds])
        self._steps, self._iterations = [0] * len(job.seeds), [0] * len(job.seeds)
        self._tallies = [tally.empty_tally(job.algorithm) for _ in job.seeds]
        self._chunk, self._spoilt = 1, False

        starts = [self._learner.start(job.first_knowledge(seed)) for seed in job.seeds]
        # The program itself resets the environments at iteration 0, which saves compiling another.
        blank = jax.eval_shape(lambda: self._batch.reset(jax.random.key(0)))
        memory = self._learner.policy(starts[0].knowledge, job.algorithm_at(0)).initial_memory(self._batch.n_envs)
        actors = Actors(allocate(blank), memory)
        self._put(
            [(start._replace(replay=None), actors) for start in starts],
            allocate(starts[0].replay, self._placement.slots),
        )

    @property
    def steps(self) -> list[int]:
        return self._steps

    def advance(self, until: Sequence[int], seconds: float) -> None:
        budgets = [max(0, min(goal - steps, self._chunk)) for goal, steps in zip(until, self._steps, strict=True)]
        clocks = [
            Clock(*np.array([iteration, *divmod(steps, LOW_BITS), budget], np.int32))
            for iteration, steps, budget in zip(self._iterations, self._steps, budgets, strict=True)
        ]
        gather, job = self._placement.gather, self._job
        # Seeds in lockstep share one clock, which keeps the replay's writes in place.
        own_clock = gather(clocks) if self._learner.whole_episodes else None
        shared = (
            job.coefficients,
            np.float32(job.total_steps),
            None if own_clock else clocks[np.argmax(budgets)],
        )
        started, self._spoilt = time.perf_counter(), True
        self._state, reports = self._program(self._state, (self._keys, gather(self._tallies), own_clock), shared)
        reports = jax.device_get(reports)
        for index, seed in enumerate(job.seeds):
            report = reports if self._placement.slots is None else Report(*(field[index] for field in reports))
            raise_fault(job.source.name, report.fault, self._steps[index] // job.algorithm.n_envs)
            if report.endless:
                raise job.endless_episode()
            self._steps[index] += int(report.steps)
            self._iterations[index], self._tallies[index] = int(report.iteration), np.array(report.tally)
            job.check_finite(report.finite, seed, self._steps[index])
        self._spoilt = False
        self._pace(int(np.max(reports.steps)), time.perf_counter() - started, seconds)

    def take_metrics(self, index: int) -> dict[str, float | None]:
        sums, self._tallies[index] = self._tallies[index], tally.empty_tally(self._job.algorithm)
        return tally.means(self._job.algorithm, sums)

    def knowledge(self, index: int) -> Knowledge:
        return to_numpy(self._placement.view(self._state[0].knowledge, index))

    def snapshot(self) -> Snapshot | None:
        if self._spoilt:
            return None
        snapshot = Snapshot({}, {"steps": self._steps, "iterations": self._iterations}, {})
        for index, sums in enumerate(self._tallies):
            state, actors = self._placement.view(self._state, index)
            snapshot.arrays.update(named_arrays((state._replace(replay=None), actors, sums), f"{index}."))
            snapshot.rings.update(save_replay(index, state.replay, self._iterations[index] * self._learner.horizon))
        return snapshot

    def restore(self, snapshot: Snapshot) -> bool:
        state, actors = self._placement.view(self._state, 0)
        template, indices = (state._replace(replay=None), actors, self._tallies[0]), range(len(self._steps))
        restored = [fill(template, snapshot.arrays, f"{index}.") for index in indices]
        replay = self._placement.gather([restore_replay(index, state.replay, snapshot) for index in indices])
        del state, actors, template, self._state  # frees the empty replay before the full one is placed
        self._put([(state, actors) for state, actors, _ in restored], replay)
        self._tallies = [sums for *_, sums in restored]
        self._steps, self._iterations = list(snapshot.facts["steps"]), list(snapshot.facts["iterations"])
        return True

    def close(self) -> None:
        self._state = None

    def _put(self, states: list[tuple[LearnerState, Actors]], replay: Tree) -> None:
        state, actors = self._placement.gather(states)
        self._state = self._placement.put((state._replace(replay=replay), actors))

    def _pace(self, steps: int, spent: float, seconds: float) -> None:
        """Size the next call to last about `seconds`, so that signals and the display are seen to."""
        self._chunk = int(min(max(1, steps * seconds / spent), 16 * max(steps, self._chunk), MOST_STEPS_A_CALL))
        if ring := self._learner.ring:  # filling a replay is far faster than learning from it
            unlearnt = (ring.first_learning_iteration - self._iterations[0]) * self._learner.horizon * ring.n_envs
            self._chunk = min(self._chunk, max(1, unlearnt)) if unlearnt >= 0 else self._chunk


def _placement_of(job: Job) -> Placement:
    placement, learner, n_envs = job.placement(len(job.seeds)), job.learner(), job.algorithm.n_envs
    # Whole episodes would make the devices confer at every step. Each device holds all of a replay, and CPUs
    # share one memory.
    if placement.slots or learner.whole_episodes or (learner.ring and placement.devices[0].platform == "cpu"):
        return placement
    return placement.sharded(n_envs, getattr(job.algorithm, "batch_size", None) or n_envs * job.horizon)


@functools.lru_cache(maxsize=32)
def _program(learner: Learner, batch: BatchedEnv, placement: Placement, is_trusted: bool) -> Callable[..., Any]:
    collect = collect_episodes if learner.whole_episodes else collect_rollout

    def advance(state: tuple[LearnerState, Actors], own: Tree, shared: Tree) -> Tree:
        (key_data, sums, own_clock), (coefficients, total_steps, shared_clock) = own, shared
        clock: Clock = own_clock or shared_clock

        def iterate(loop: tuple[LearnerState, Actors, Report]) -> tuple[LearnerState, Actors, Report]:
            state, actors, report = loop
            carried, low = jnp.divmod(clock.steps_low + report.steps, LOW_BITS)
            progress = ((clock.steps_high + carried).astype(jnp.float32) * LOW_BITS + low) / total_steps
            algorithm = with_coefficients(learner.structure, coefficients, progress)
            keys = Keys.of(key_data, report.iteration)

            state, briefing = learner.brief(state, algorithm, keys, report.iteration)
            actors, steps = collect(batch, dealt(actors, 0), briefing, keys.environments)
            state, added = learner.learn(state, dealt(steps, 1), algorithm, keys, report.iteration)

            if not is_trusted:
                fault = first_fault(steps, learner.spaces).at[1].add(report.steps // batch.n_envs)
                report = report._replace(fault=jnp.where(report.fault[0] > 0, report.fault, fault))
            if learner.whole_episodes:
                report = report._replace(endless=report.endless | ~steps.done[-1].all())
            overflowed = all_finite(steps.action) & ~state.knowledge.has_finite_statistics()
            report = report._replace(overflowed=report.overflowed | overflowed)
            taken = steps.reward.size if steps.valid is None else steps.valid.sum(dtype=jnp.int32)
            report = report._replace(iteration=report.iteration + 1, steps=report.steps + taken)
            return state, actors, report._replace(tally=report.tally + added)

        learning, actors = state
        if not learner.whole_episodes:
            first_key = jax.random.fold_in(Keys.of(key_data, 0).environments, 2**31)
            actors = jax.lax.cond(clock.iteration == 0, lambda: actors.reset(batch, first_key), lambda: actors)
        report = Report(clock.iteration, jnp.int32(0), sums, NO_FAULT, False, False, None)
        learning, actors, report = jax.lax.while_loop(
            lambda loop: loop[2].steps < clock.budget, iterate, (learning, actors, report)
        )
        finite = learning.knowledge.is_finite()
        # Broken weights spoil the actions, and so the statistics, which are then not the cause.
        is_excused = ~finite[:2].all() & ~report.overflowed
        return (learning, actors), report._replace(finite=finite.at[2].max(is_excused))

    return placement.compile(advance)
