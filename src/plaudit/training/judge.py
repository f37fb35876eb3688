"""Decides when one seed's policy is evaluated, whether it has reached the target, and which was the best."""

import math
from collections.abc import Callable
from typing import Any

from plaudit.core import seeds
from plaudit.policies.policy import Policy
from plaudit.training.evaluation import MOST_HOST_ENVS, Evaluation, play
from plaudit.training.plan import Plan

TARGET_SPACING = 1.1  # by default a target is checked whenever the steps have grown by this factor
SCREENING_EPISODES = 3  # played first, so that a policy far from the target costs little


class Judge:
    """The best policy is chosen by evaluations where they are periodic, and otherwise by training returns."""

    def __init__(self, plan: Plan, seed: int, policy: Callable[[], Policy], should_stop: Callable[[], Any]) -> None:
        self._plan, self._seed, self._policy, self._should_stop = plan, seed, policy, should_stop
        self._is_periodic = bool(plan.eval_episodes and (plan.options.eval_every or plan.options.target is not None))
        self._evaluation: Evaluation | None = None
        self._evaluated_steps = 0
        self.best: Policy | None = None
        self._best_score, self.best_steps = -math.inf, 0

    @property
    def reached_target(self) -> bool:
        target = self._plan.options.target
        return self._evaluation is not None and target is not None and self._evaluation.mean >= target

    def evaluation_at(self, steps: int) -> Evaluation | None:
        return self._evaluation if self._evaluated_steps == steps else None

    def evaluate_if_due(self, steps: int) -> None:
        options, episodes = self._plan.options, self._plan.eval_episodes
        if steps >= options.steps:
            self.evaluate_last(steps)
        elif self._is_periodic and options.eval_every:
            if steps // options.eval_every > self._evaluated_steps // options.eval_every:
                self._record(steps, self._play(self._policy(), episodes, steps))
        elif options.target is not None and steps >= TARGET_SPACING * self._evaluated_steps:
            policy = self._policy()
            is_near = self._play(policy, SCREENING_EPISODES, steps, 1).returns.max() >= options.target
            self._record(steps, self._play(policy, episodes, steps) if is_near else None)

    def evaluate_last(self, steps: int) -> None:
        """The last policy is also the best, unless an earlier one beats it on the same episodes."""
        episodes = self._plan.eval_episodes
        if not episodes or self.evaluation_at(steps):
            return
        policy = self._policy()
        last = self._play(policy, episodes)
        if not self._is_periodic and (self.best is None or last.mean >= self._play(self.best, episodes).mean):
            self.best, self.best_steps = policy, steps
        self._record(steps, last)

    def note_training_return(self, steps: int, mean: float) -> None:
        if not self._is_periodic and not self.evaluation_at(steps):
            self._consider(steps, mean)

    def facts(self) -> dict[str, Any]:
        return {
            "evaluated_steps": self._evaluated_steps,
            "evaluation": self._evaluation and self._evaluation.to_json(),
            "best": self.best and [self._best_score, self.best_steps],
        }

    def restore(self, facts: dict[str, Any]) -> None:
        """All but the best policy itself."""
        self._evaluated_steps = facts["evaluated_steps"]
        self._evaluation = facts["evaluation"] and Evaluation.from_json(facts["evaluation"])
        self._best_score, self.best_steps = facts["best"] or (-math.inf, 0)

    def _record(self, steps: int, evaluation: Evaluation | None) -> None:
        self._evaluation, self._evaluated_steps = evaluation, steps
        if evaluation and self._is_periodic:
            self._consider(steps, evaluation.mean)

    def _consider(self, steps: int, score: float) -> None:
        if score >= self._best_score:
            self.best, self._best_score, self.best_steps = self._policy(), score, steps

    def _play(self, policy: Policy, episodes: int, *branch: int) -> Evaluation:
        plan = self._plan
        # A user's own simulator may be costly, so evaluation makes no more copies of it than training did.
        most_envs = MOST_HOST_ENVS if plan.source.id else min(MOST_HOST_ENVS, plan.algorithm.n_envs)
        stream = seeds.stream(self._seed, seeds.EVALUATION, *branch)
        settings: dict[str, Any] = {"most_envs": most_envs, "should_stop": self._should_stop}
        return play(policy, plan.evaluation_source, episodes, stream, plan.options.eval_max_steps, **settings)
