"""The host runner: any environment, stepped from Python, with a compiled update. Seeds take turns."""

import dataclasses
import functools
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import jax
import numpy as np

from plaudit.core import seeds
from plaudit.core.arrays import Tree
from plaudit.core.errors import DivergedError, UsageError
from plaudit.core.pytrees import fill, named_arrays, to_numpy
from plaudit.core.records import Snapshot, Transition
from plaudit.runners import tally
from plaudit.runners.coefficients import with_coefficients
from plaudit.runners.job import Job, Runner
from plaudit.runners.learner import Briefing, Keys, Knowledge, Learner, LearnerState
from plaudit.runners.placement import Placement
from plaudit.runners.saving import allocate, restore_replay, save_replay, within
from plaudit.runners.standing import Collecting, ResumableCollector, Standing


class HostRunner(Runner):
    columns = ()

    def __init__(self, job: Job) -> None:
        source = job.source if len(job.seeds) == 1 else job.source.copy()
        if source is None:
            raise UsageError(f"{job.source.name} is one object, which many seeds cannot share. Pass a factory.")
        job = dataclasses.replace(job, source=source)
        with ExitStack() as closing:
            self._members = [self._enrol(job, seed, closing) for seed in job.seeds]
            self._closing = closing.pop_all()

    @property
    def steps(self) -> list[int]:
        return [member.steps for member in self._members]

    def advance(self, until: Sequence[int], seconds: float) -> None:
        behind = [(member, goal) for member, goal in zip(self._members, until, strict=True) if member.steps < goal]
        for member, goal in behind:
            member.advance(goal, time.perf_counter() + seconds / len(behind))

    def take_metrics(self, index: int) -> dict[str, float | None]:
        member = self._members[index]
        sums, member.tally = member.tally, np.zeros_like(member.tally)
        return tally.means(member.job.algorithm, sums)

    def knowledge(self, index: int) -> Knowledge:
        member = self._members[index]
        return to_numpy(member.placement.view(member.state.knowledge, 0))

    def snapshot(self) -> Snapshot | None:
        if any(member.is_spoilt for member in self._members):
            return None
        snapshot = Snapshot({}, {"members": []}, {})
        for index, member in enumerate(self._members):
            member.save(index, snapshot)
        return snapshot

    def restore(self, snapshot: Snapshot) -> bool:
        exact = [member.restore(index, snapshot) for index, member in enumerate(self._members)]
        return all(exact)

    def close(self) -> None:
        self._closing.close()

    def _enrol(self, job: Job, seed: int, closing: ExitStack) -> "Member":
        envs = job.source.open(
            job.algorithm.n_envs,
            seeds.stream(seed, seeds.ENVIRONMENTS),
            job.n_workers,
            step_timeout=job.step_timeout,
            expected_steps=job.total_steps,
        )
        closing.callback(envs.close)
        member = Member(job, seed, envs.has_fillers)
        member.collector = ResumableCollector(envs, member.learner, member.briefing.policy.initial_memory(envs.n_envs))
        return member


class Member:
    """One seed's learner, and the collector that feeds it."""

    briefing: Briefing
    collector: Collecting

    def __init__(self, job: Job, seed: int, has_fillers: bool) -> None:
        self.job, self.seed, self.placement = job, seed, job.placement(1)
        self.learner = job.learner(has_fillers)
        self.steps = self.iteration = 0
        self.amendments = 0  # to rows of the replay
        self.tally = tally.empty_tally(job.algorithm)
        self.is_spoilt = False
        self._program = _program(self.learner, self.placement)
        self._key = self.placement.put(seeds.key_data(seeds.stream(seed, seeds.NOISE)))
        self._coefficients = self.placement.put(job.coefficients)

        start = self.learner.start(job.first_knowledge(seed))
        self.state: Any = self.placement.put(start._replace(replay=allocate(start.replay)))
        self._run(None)

    def advance(self, goal: int, deadline: float) -> None:
        while True:
            try:
                steps = self.collector.collect(self.briefing, deadline)
            except DivergedError as error:
                raise self.job.divergence(error, self.seed, self.steps) from None
            if steps is None:
                return
            if self.learner.whole_episodes and not steps.done[-1].all():
                raise self.job.endless_episode()
            self._run(steps)
            if self.steps >= goal or time.perf_counter() > deadline:
                return

    def save(self, index: int, snapshot: Snapshot) -> None:
        state = self.placement.view(self.state, 0)
        facts: dict[str, Any] = {"steps": self.steps, "iteration": self.iteration, "envs": None}
        snapshot.facts["members"].append(facts)
        snapshot.arrays.update(named_arrays((state._replace(replay=None), self.briefing, self.tally), f"{index}."))
        snapshot.rings.update(save_replay(index, state.replay, self.iteration * self.learner.horizon, self.amendments))
        if standing := self.collector.standing():
            envs, rows, memory, started = standing
            facts |= {"envs": envs.facts, "rows": len(rows.reward), "started": started}
            snapshot.arrays.update(named_arrays((rows, memory), f"{index}.collected."))
            snapshot.arrays.update({f"{index}.envs.{name}": array for name, array in envs.arrays.items()})

    def restore(self, index: int, snapshot: Snapshot) -> bool:
        facts = snapshot.facts["members"][index]
        self.steps, self.iteration = facts["steps"], facts["iteration"]
        template = self.learner.start(self.placement.view(self.state.knowledge, 0))
        state, self.briefing, self.tally = fill(
            (template._replace(replay=None), self.briefing, self.tally), snapshot.arrays, f"{index}."
        )
        state = state._replace(replay=restore_replay(index, template.replay, snapshot))

        is_exact = False
        if facts["envs"]:
            envs = Snapshot(within(f"{index}.envs.", snapshot.arrays), facts["envs"], {})
            blank = self.collector.blank(facts["rows"]), self.briefing.policy.initial_memory(self.job.algorithm.n_envs)
            rows, memory = fill(blank, snapshot.arrays, f"{index}.collected.")
            is_exact = self.collector.resume(Standing(envs, rows, memory, facts["started"]))
        self.state = None  # frees the empty replay before the full one is placed
        self.state = self.placement.put(state if is_exact else self.learner.interrupt(state, self.iteration))
        return is_exact

    def _run(self, steps: Transition | None) -> None:
        """Learn from the steps, if there are any yet, and get the next briefing."""
        taken = 0 if steps is None else steps.reward.size if steps.valid is None else int(steps.valid.sum())
        total = self.job.total_steps
        progress = np.array([self.steps / total, min(1, (self.steps + taken) / total)], np.float32)
        self.is_spoilt = True
        shared = self._coefficients, progress, np.int32(self.iteration)
        self.state, results = self._program(self.state, (self._key, steps), shared)
        self.briefing, added, finite = jax.tree.map(np.asarray, results)
        if steps is not None:
            self.steps, self.iteration, self.tally = (
                self.steps + taken,
                self.iteration + 1,
                self.tally + added,
            )
        self.job.check_finite(finite.tolist(), self.seed, self.steps)
        self.is_spoilt = False


@functools.lru_cache(maxsize=32)
def _program(learner: Learner, placement: Placement) -> Callable[..., Any]:
    def learn_and_brief(state: LearnerState, own: Tree, shared: Tree) -> Tree:
        (key_data, steps), (coefficients, progress, iteration), added = own, shared, None
        if steps is not None:
            algorithm = with_coefficients(learner.structure, coefficients, progress[0])
            state, added = learner.learn(state, steps, algorithm, Keys.of(key_data, iteration), iteration)
            iteration += 1
        algorithm = with_coefficients(learner.structure, coefficients, progress[1])
        state, briefing = learner.brief(state, algorithm, Keys.of(key_data, iteration), iteration)
        return state, (briefing, added, state.knowledge.is_finite())

    return placement.compile(learn_and_brief)
