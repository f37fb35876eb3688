"""Collects an iteration's steps on a cluster: each worker gets the policy, and returns its copies' steps."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, cast

import jax
import numpy as np

from plaudit.core.errors import EnvError
from plaudit.core.records import Transition
from plaudit.envs import replay
from plaudit.envs.sources import EnvSource
from plaudit.experience.replay import blank_transitions
from plaudit.runners.cluster.crew import ANSWER_EVERY_SECONDS, Crew
from plaudit.runners.cluster.resident import OPEN
from plaudit.runners.cluster.share import Share
from plaudit.runners.job import Job
from plaudit.runners.learner import Briefing
from plaudit.runners.standing import Standing


class ClusterCollector:
    """Where each share stood when the iteration began is kept here, so saving needs no worker, and nor does
    replacing one: the new collector replays the episodes and takes the iteration again.

    `cut` is told which copies had to start new episodes instead.
    """

    def __init__(self, job: Job, size: int, key: bytes, briefing: Briefing, cut: Callable[[slice], None]) -> None:
        self._n_envs, self._learner, self._cut = job.algorithm.n_envs, job.learner(), cut
        self._shares = [slice(*ends) for ends in pairwise(self._n_envs * post // size for post in range(size + 1))]
        self._standings: list[Any] = [None] * size
        self._briefing: Briefing | None = None  # while an iteration is under way
        self._collected: dict[int, tuple[Transition, Standing]] = {}
        self._envs_failed = False

        def recipe(post: int) -> Callable[[], Share]:
            copies = range(self._n_envs)[self._shares[post]]
            return partial(
                Share, cast(EnvSource, job.source), copies, key, self._learner, briefing, ANSWER_EVERY_SECONDS
            )

        self._crew = Crew(job, size, recipe)
        self.close = self._crew.close

    def collect(self, briefing: Briefing, deadline: float) -> Transition | None:
        if self._briefing is None:
            self._briefing = briefing
            for post in self._crew.idle_posts():
                if not self._crew.move_if_crowded(post):
                    self._brief(post)
        self._listen(deadline, self._cut)
        if self._crew.is_busy:
            return None
        steps, standings = zip(*(self._collected.pop(post) for post in range(len(self._shares))), strict=True)
        self._standings, self._briefing = list(standings), None
        return self._side_by_side(steps)

    def blank(self, length: int) -> Transition:
        return blank_transitions(self._learner.spaces, (length, self._n_envs), self._learner.whole_episodes)

    def standing(self) -> Standing | None:
        if self._envs_failed or any(standing is None for standing in self._standings):
            return None
        envs, rows, memories, started = zip(*self._standings, strict=True)
        memory = jax.tree.map(lambda *arrays: np.concatenate(arrays), *memories)
        return Standing(replay.joined(envs), self._side_by_side(rows), memory, all(started))

    def resume(self, standing: Standing) -> bool:
        failed: list[slice] = []
        for post, copies in enumerate(self._shares):
            rows = jax.tree.map(lambda array, copies=copies: array[:, copies], standing.rows)
            memory = tuple(array[copies] for array in standing.memory)
            self._standings[post] = Standing(replay.part_of(standing.envs, copies), rows, memory, standing.started)
            self._restore(post)
        self._listen(math.inf, failed.append)
        if failed:  # as on one machine, all start anew if any must
            for post in range(len(self._shares)):
                self._restore(post, anew=True)
            self._listen(math.inf, failed.append)
        return not failed

    def _listen(self, deadline: float, cut: Callable[[slice], None]) -> None:
        try:
            for post, method, answer in self._crew.replies(deadline):
                if method == OPEN:
                    # A second loss in a row may be the simulator's doing, which the same episodes would repeat.
                    self._restore(post, anew=self._crew.losses[post] > 1)
                elif method == "resume":
                    goes_on, self._standings[post] = answer
                    if not goes_on:
                        cut(self._shares[post])
                    self._brief(post)
                elif answer is None:
                    self._crew.ask(post, "collect", None)
                else:
                    self._collected[post], self._crew.losses[post] = answer, 0
        except EnvError:
            self._envs_failed = True
            raise

    def _restore(self, post: int, anew: bool = False) -> None:
        standing = self._standings[post]
        if standing and anew:
            standing = standing._replace(envs=replay.without_episodes(standing.envs))
        self._crew.ask(post, "resume", standing, steps=1 + (replay.longest(standing.envs) if standing else 0))

    def _brief(self, post: int) -> None:
        if self._briefing is not None:
            noise = tuple(part[:, self._shares[post]] for part in self._briefing.noise)
            self._crew.ask(post, "collect", jax.tree.leaves(self._briefing._replace(noise=noise)))

    def _side_by_side(self, shares: tuple[Transition, ...]) -> Transition:
        """All the copies' steps. Where one share's episodes were shorter, it is padded."""
        joined = jax.tree.map(np.array, self.blank(max(len(steps.reward) for steps in shares)))
        for copies, steps in zip(self._shares, shares, strict=True):
            for whole, part in zip(jax.tree.leaves(joined), jax.tree.leaves(steps), strict=True):
                whole[: len(part), copies] = part
        return joined
