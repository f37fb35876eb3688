"""One seed's record: its rows of metrics and its policy files."""

from collections.abc import Callable
from typing import Any

from plaudit.core.errors import DivergedError
from plaudit.core.pytrees import fill, named_arrays
from plaudit.core.records import Snapshot
from plaudit.policies.policy import Policy
from plaudit.runners.coefficients import scheduled_values
from plaudit.runners.job import Runner
from plaudit.runners.learner import Knowledge
from plaudit.runners.tally import EPISODE_COLUMNS
from plaudit.storage.atomic import atomic_write, delete
from plaudit.storage.metrics_file import MetricsFile, read_metrics
from plaudit.storage.policy_file import Origin, write_policy
from plaudit.storage.run_folder import RunFolder
from plaudit.storage.tensorboard import TensorBoardLog
from plaudit.training.judge import Judge
from plaudit.training.plan import Plan
from plaudit.training.results import Progress, Row, Run

RECENT_EPISODES, RECENT_ROWS = 10, 100  # training returns are judged over this many, from no more rows than this


class Journal:
    def __init__(
        self, plan: Plan, runner: Runner, index: int, folder: RunFolder | None, should_stop: Callable[[], Any]
    ) -> None:
        self._plan, self._runner, self._index = plan, runner, index
        self.seed, self._folder = plan.seeds[index], folder
        self.rows: list[Row] = []
        self.recent_return: float | None = None
        self._logged_steps = 0
        self._judge = Judge(plan, self.seed, self._policy, should_stop)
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

    def begin(self) -> None:
        """Mark the seed's folder as that of a run under way."""
        if self._folder:
            if self._plan.options.seeds is not None:
                self._folder.write_config(self._plan.config(self.seed) | {"part_of_run": True})
            delete(self._folder.diverged)

    def note_divergence(self, error: DivergedError) -> None:
        """If it is this seed's, so that a report can tell the run from one that is still under way."""
        if self._folder and error.seed in (None, self.seed) and not self.is_finished:
            atomic_write(self._folder.diverged, f"{error}\n".encode())

    def log(self, seconds: float) -> Progress:
        """Write the row that is due. It evaluates first, so that an interruption leaves the row still due."""
        options, steps = self._plan.options, self.steps
        try:
            self._judge.evaluate_if_due(steps)
        except DivergedError as error:
            raise self._plan.job.divergence(error, self.seed, steps) from None
        evaluation = self._judge.evaluation_at(steps)
        row: Row = {"steps": steps, "seconds": seconds, "eval_return": evaluation.mean if evaluation else None}
        row |= self._scheduled() | self._runner.take_metrics(self._index)
        if self._metrics_file:
            self._metrics_file.append(row)
        if self._tensorboard:
            self._tensorboard.write(steps, row)
        self.rows.append(row)
        self._logged_steps = steps

        if self._update_recent_return() and self.recent_return is not None:
            self._judge.note_training_return(steps, self.recent_return)
        if self._is_done:
            self._final = self._runner.knowledge(self._index)
        return Progress(self.seed, steps, options.steps, seconds, row["return"], row, self._policy)

    def result(self, seconds: float, evaluate: bool) -> Run:
        plan, judge, knowledge = self._plan, self._judge, self._knowledge()
        if evaluate:
            judge.evaluate_last(self.steps)
        policy = self._policy(knowledge)
        where = plan.algorithm, plan.source.name, self.seed, self.steps, seconds
        outcome = policy, judge.best or policy, judge.evaluation_at(self.steps), judge.reached_target, self.rows
        return Run(*where, *outcome, self._folder.path if self._folder else None, plan.job.learner(), knowledge)

    def write_policies(self) -> None:
        if self._folder:
            origin = Origin(self._plan.algorithm.name, *self._plan.stored_env, self.seed, self.steps)
            policy = self._policy()
            write_policy(self._folder.policy, policy, origin)
            best_origin = origin._replace(steps=self._judge.best_steps) if self._judge.best else origin
            write_policy(self._folder.best, self._judge.best or policy, best_origin)

    def save(self, snapshot: Snapshot) -> None:
        """Add this record to a runner's snapshot."""
        if self._metrics_file:
            self._metrics_file.sync()
        snapshot.arrays.update(named_arrays((self._judge.best, self._final), f"journal.{self._index}."))
        facts = {"rows": len(self.rows), "logged_steps": self._logged_steps, "finished": self.is_finished}
        snapshot.facts.setdefault("journals", []).append(facts | self._judge.facts())

    def restore(self, snapshot: Snapshot) -> None:
        facts = snapshot.facts["journals"][self._index]
        self._logged_steps = facts["logged_steps"]
        self._judge.restore(facts)
        # A new total or target can reopen a finished run.
        is_finished, knowledge = facts["finished"] and self._is_done, self._knowledge()
        template = self._policy(knowledge) if facts["best"] else None, knowledge if is_finished else None
        self._judge.best, self._final = fill(template, snapshot.arrays, f"journal.{self._index}.")
        self.open_files(facts["rows"])
        self._update_recent_return()

    def close(self) -> None:
        if self._tensorboard:
            self._tensorboard.close()

    @property
    def _is_done(self) -> bool:
        return self._logged_steps >= self._plan.options.steps or self._judge.reached_target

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
        for row in reversed(self.rows[-RECENT_ROWS:]):
            count = row["episodes"] or 0
            total, episodes = total + count * (row["return"] or 0), episodes + count
            if episodes >= RECENT_EPISODES:
                break
        self.recent_return = total / episodes if episodes else self.recent_return
        return episodes >= RECENT_EPISODES and bool(self.rows[-1]["episodes"])
