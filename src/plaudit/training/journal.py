"""One seed's record: its rows of metrics, its evaluations, and its best policy."""

import math
from collections.abc import Callable
from typing import Any

from plaudit.core import seeds
from plaudit.core.pytrees import fill, named_arrays
from plaudit.core.records import Snapshot
from plaudit.policies.policy import Policy
from plaudit.runners.coefficients import scheduled_values
from plaudit.runners.job import Runner
from plaudit.runners.learner import Knowledge
from plaudit.runners.tally import EPISODE_COLUMNS
from plaudit.storage.metrics_file import MetricsFile, read_metrics
from plaudit.storage.policy_file import Origin, write_policy
from plaudit.storage.run_folder import RunFolder
from plaudit.storage.tensorboard import TensorBoardLog
from plaudit.training.evaluation import MOST_HOST_ENVS, Evaluation, play
from plaudit.training.plan import Plan
from plaudit.training.results import Progress, Row, Run

RECENT_EPISODES = 10  # training returns are judged over at least this many
TARGET_SPACING = 1.1  # by default a target is checked whenever the steps have grown by this factor
SCREENING_EPISODES = 3  # played first, so that a policy far from the target costs little


class Journal:
    def __init__(
        self, plan: Plan, runner: Runner, index: int, folder: RunFolder | None, should_stop: Callable[[], Any]
    ) -> None:
        self._plan, self._runner, self._index, self._should_stop = plan, runner, index, should_stop
        self.seed, self._folder = plan.seeds[index], folder
        self.rows: list[Row] = []
        self.recent_return: float | None = None
        self.reached_target = False
        self._logged_steps = self._evaluated_steps = 0
        self._evaluation: Evaluation | None = None  # of the policy at `_evaluated_steps`
        self._best: Policy | None = None
        self._best_score, self._best_steps = -math.inf, 0
        self._final: Knowledge | None = None  # kept, since other seeds may carry the runner further
        self._metrics_file: MetricsFile | None = None
        self._tensorboard: TensorBoardLog | None = None

    @property
    def is_finished(self) -> bool:
        return self._final is not None

    @property
    def steps(self) -> int:
        return self._logged_steps if self.is_finished else self._runner.steps[self._index]

    @property
    def next_row(self) -> int:
        every = self._plan.log_every
        return min((self._logged_steps // every + 1) * every, self._plan.options.steps)

    def open_files(self, rows_to_keep: int) -> None:
        if self._folder is None:
            return
        algorithm = self._plan.algorithm
        columns = [
            "steps",
            "seconds",
            *EPISODE_COLUMNS,
            "eval_return",
            *algorithm.metrics,
            *self._runner.columns,
        ]
        self._metrics_file = MetricsFile(self._folder.metrics, list(dict.fromkeys([*columns, *self._scheduled()])))
        self._metrics_file.keep(rows_to_keep)
        self.rows = read_metrics(self._folder.metrics)
        if self._plan.options.tensorboard:
            self._tensorboard = TensorBoardLog(self._folder.path / "tensorboard", self._logged_steps)

    def log(self, seconds: float) -> Progress:
        """Write the row that is due. It evaluates first, so that an interruption leaves the row still due."""
        options, steps = self._plan.options, self.steps
        is_last = steps >= options.steps
        evaluation = self._evaluate_if_due(is_last)
        row: Row = {"steps": steps, "seconds": seconds, "eval_return": evaluation.mean if evaluation else None}
        row |= self._scheduled() | self._runner.take_metrics(self._index)
        if self._metrics_file:
            self._metrics_file.append(row)
        if self._tensorboard:
            self._tensorboard.write(steps, row)
        self.rows.append(row)
        self._logged_steps = steps

        is_trustworthy = self._update_recent_return()
        if self._evaluates_periodically and evaluation:
            self._consider(evaluation.mean)
        elif not self._evaluates_periodically and is_trustworthy and not evaluation:
            self._consider(self.recent_return)
        if is_last or self.reached_target:
            self._final = self._runner.knowledge(self._index)
        return Progress(self.seed, steps, options.steps, seconds, row["return"], row, self._policy)

    def result(self, seconds: float, evaluate: bool) -> Run:
        plan, knowledge = self._plan, self._knowledge()
        if evaluate and plan.eval_episodes and not self._current_evaluation:
            self._evaluate_last()
        policy = self._policy(knowledge)
        where = plan.algorithm, plan.source.name, self.seed, self.steps, seconds
        outcome = policy, self._best or policy, self._current_evaluation, self.reached_target, self.rows
        return Run(*where, *outcome, self._folder.path if self._folder else None, plan.job.learner(), knowledge)

    def write_policies(self) -> None:
        if self._folder:
            origin = Origin(self._plan.algorithm.name, *self._plan.stored_env, self.seed, self.steps)
            policy = self._policy()
            write_policy(self._folder.policy, policy, origin)
            best_origin = origin._replace(steps=self._best_steps) if self._best else origin
            write_policy(self._folder.best, self._best or policy, best_origin)

    def save(self, snapshot: Snapshot) -> None:
        """Add this record to a runner's snapshot."""
        if self._metrics_file:
            self._metrics_file.sync()
        snapshot.arrays.update(named_arrays((self._best, self._final), f"journal.{self._index}."))
        snapshot.facts.setdefault("journals", []).append(
            {
                "rows": len(self.rows),  # as many as the file has: both start from what was read back
                "logged_steps": self._logged_steps,
                "evaluated_steps": self._evaluated_steps,
                "evaluation": self._evaluation and self._evaluation.to_json(),
                "best": self._best and [self._best_score, self._best_steps],
                "finished": self.is_finished,
                "reached_target": self.reached_target,
            }
        )

    def restore(self, snapshot: Snapshot) -> None:
        facts, options = snapshot.facts["journals"][self._index], self._plan.options
        self._logged_steps, self._evaluated_steps = facts["logged_steps"], facts["evaluated_steps"]
        self._evaluation = facts["evaluation"] and Evaluation.from_json(facts["evaluation"])
        self._best_score, self._best_steps = facts["best"] or (-math.inf, 0)
        self.reached_target = facts["reached_target"] and options.target is not None
        is_finished = facts["finished"] and (self.reached_target or self._logged_steps >= options.steps)
        knowledge = self._knowledge()
        template = self._policy(knowledge) if facts["best"] else None, knowledge if is_finished else None
        self._best, self._final = fill(template, snapshot.arrays, f"journal.{self._index}.")
        self.open_files(facts["rows"])
        self._update_recent_return()

    def close(self) -> None:
        if self._tensorboard:
            self._tensorboard.close()

    @property
    def _evaluates_periodically(self) -> bool:
        options = self._plan.options
        return bool(self._plan.eval_episodes and (options.eval_every or options.target is not None))

    @property
    def _current_evaluation(self) -> Evaluation | None:
        return self._evaluation if self._evaluated_steps == self.steps else None

    def _knowledge(self) -> Knowledge:
        return self._final or self._runner.knowledge(self._index)

    def _policy(self, knowledge: Knowledge | None = None) -> Policy:
        job = self._plan.job
        return job.learner().policy(knowledge or self._knowledge(), job.algorithm_at(self.steps))

    def _scheduled(self) -> dict[str, float]:
        return scheduled_values(self._plan.algorithm, self.steps / self._plan.options.steps)

    def _update_recent_return(self) -> bool:
        """Returns whether the last row adds to it, and it now rests on enough episodes."""
        total = episodes = 0.0
        for row in self.rows[: -(RECENT_EPISODES**2) : -1]:
            count = row["episodes"] or 0
            total, episodes = total + count * (row["return"] or 0), episodes + count
            if episodes >= RECENT_EPISODES:
                break
        self.recent_return = total / episodes if episodes else self.recent_return
        return episodes >= RECENT_EPISODES and bool(self.rows[-1]["episodes"])

    def _consider(self, score: float | None) -> None:
        if score is not None and score >= self._best_score:
            self._best, self._best_score, self._best_steps = self._policy(), score, self.steps

    def _evaluate_if_due(self, is_last: bool) -> Evaluation | None:
        plan, options, steps = self._plan, self._plan.options, self.steps
        if is_last and plan.eval_episodes:
            self._evaluate_last()
        elif not self._evaluates_periodically:
            return None
        elif options.eval_every:
            if steps // options.eval_every > self._evaluated_steps // options.eval_every:
                self._record(self._play(self._policy(), plan.eval_episodes, steps))
        elif steps >= TARGET_SPACING * self._evaluated_steps and options.target is not None:
            policy = self._policy()
            is_near = self._play(policy, SCREENING_EPISODES, steps, 1).returns.max() >= options.target
            self._record(self._play(policy, plan.eval_episodes, steps) if is_near else None)
        return self._current_evaluation

    def _evaluate_last(self) -> None:
        """Evaluate the last policy. It is also the best, unless an earlier one beats it on the same episodes."""
        last = self._play(self._policy(), self._plan.eval_episodes)
        if self._evaluates_periodically:
            self._consider(last.mean)
        elif self._best is None or last.mean >= self._play(self._best, self._plan.eval_episodes).mean:
            self._best, self._best_steps = self._policy(), self.steps
        self._record(last)

    def _record(self, evaluation: Evaluation | None) -> None:
        self._evaluation, self._evaluated_steps, target = evaluation, self.steps, self._plan.options.target
        self.reached_target = evaluation is not None and target is not None and evaluation.mean >= target

    def _play(self, policy: Policy, episodes: int, *branch: int) -> Evaluation:
        plan = self._plan
        # A user's own simulator may be costly, so evaluation makes no more copies of it than training did.
        most_envs = MOST_HOST_ENVS if plan.source.id else min(MOST_HOST_ENVS, plan.algorithm.n_envs)
        stream = seeds.stream(self.seed, seeds.EVALUATION, *branch)
        settings: dict[str, Any] = {"most_envs": most_envs, "should_stop": self._should_stop}
        return play(policy, plan.evaluation_source, episodes, stream, plan.options.eval_max_steps, **settings)
