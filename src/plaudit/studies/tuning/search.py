"""Runs a search's trials.

Trial n is drawn from, and pruned against, the trials up to n − window and no others. So `window` trials can
run together, and yet the search is the same on any number of cores.
"""

import dataclasses
import functools
import statistics
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from plaudit.core.errors import UsageError
from plaudit.storage.metrics_file import read_metrics
from plaudit.studies.execution.board import Board
from plaudit.studies.execution.dispatch import Workers, dispatch
from plaudit.studies.execution.messages import Ended
from plaudit.studies.execution.tasks import Task, cut
from plaudit.studies.tuning import pruning
from plaudit.studies.tuning.options import TuneOptions
from plaudit.studies.tuning.spaces import Space
from plaudit.studies.tuning.trials import Logbook, Trial, draw
from plaudit.training.plan import Plan


class Search:
    """A trial's first task meets the hurdles. Only if it clears them do the trial's other seeds train."""

    def __init__(
        self, folder: Path, plan_with: Callable[[Mapping[str, Any]], Plan], space: Space, options: TuneOptions
    ) -> None:
        self._folder, self._plan_with, self._space, self._options = folder, plan_with, space, options
        self._untuned = plan_with({})
        self._steps_a_trial = self._untuned.options.steps * len(self._untuned.seeds)
        self._logbook = Logbook(folder, self._untuned, space)
        self._waiting: deque[Task] = deque()
        self._tasks: dict[int, list[Task]] = {}  # of each trial under way
        self._trial_of: dict[Task, Trial] = {}  # for the tasks that are waiting or running
        self._endings: dict[Task, Ended] = {}

    def run(self, workers: Workers, quiet: bool) -> list[Trial]:
        sample = Task.of("The search", self._untuned, self._folder, cut(self._untuned, self._untuned.seeds)[0])
        sample.parcel()
        workers.check([sample])
        trials = self._logbook.trials
        unfinished = [trial for trial in trials if trial.state in ("running", "failed")]
        count = len(unfinished) + max(0, self._options.trials - len(trials))
        ranges = "".join(f"\n  {name}={ranges}" for name, ranges in self._space.items())
        heading = f"{count:,} trials of {len(self._untuned.seeds)} seeds to run in {self._folder}{ranges}"
        with closing(Board(heading, "trials", count, count * self._steps_a_trial, quiet)) as self._board:
            for trial in unfinished:
                self._begin(trial)
            self._draw_more()
            with closing(dispatch(workers, self._waiting, self._board)) as endings:
                for task, ended in endings:
                    self._note(task, ended)
                    self._draw_more()
        return trials

    def _draw_more(self) -> None:
        trials, untuned = self._logbook.trials, self._untuned.algorithm.values()
        while (number := len(trials)) < self._options.trials:
            known = trials[: max(0, number - self._options.window + 1)]
            if any(trial.state == "running" for trial in known):
                break
            drawn = draw(self._space, known, self._untuned.seeds[0], number)
            settings = {name: self._space[name].setting(value, untuned[name]) for name, value in drawn.items()}
            hurdles = pruning.hurdles_after([trial.returns for trial in known if trial.state == "complete"])
            trials.append(Trial(number, drawn, settings, hurdles))
            self._begin(trials[-1])
        if any(trial.state != "refused" for trial in trials):  # a space that cannot work leaves nothing to undo
            self._logbook.save()

    def _begin(self, trial: Trial) -> None:
        trial.state, trial.message = "running", ""
        try:
            plan = self._plan_with(trial.settings)
        except UsageError as error:
            self._end(trial, "refused", str(error))
            return
        parent = self._folder / "trials" / str(trial.number)
        first, *rest = (Task.of(f"trial {trial.number}", plan, parent, seeds) for seeds in cut(plan, plan.seeds))
        first = dataclasses.replace(first, make_callback=functools.partial(pruning.referee, trial.hurdles))
        self._tasks[trial.number] = [first, *rest]
        self._enqueue(trial, [first], self._waiting.append)

    def _enqueue(self, trial: Trial, tasks: list[Task], put: Callable[[Task], None]) -> None:
        self._trial_of |= dict.fromkeys(tasks, trial)
        for task in tasks:
            if task.is_done:
                self._note(task, Ended("done"))
            else:
                put(task)

    def _note(self, task: Task, ended: Ended) -> None:
        trial, self._endings[task] = self._trial_of.pop(task), ended
        first, *rest = tasks = self._tasks[trial.number]
        if task is first and ended.how == "done":
            trial.returns = pruning.stage_returns(task.folder, task.plan.options.steps)
            if pruning.falls_short(trial.returns, trial.hurdles):
                self._end(trial, "pruned")
                return
            if rest:
                self._enqueue(trial, rest, self._waiting.appendleft)
                return
        if any(each in self._trial_of for each in tasks):
            return
        for each in tasks:
            if (ending := self._endings[each]).how != "done":
                trial.returns = []
                self._end(trial, "diverged" if ending.how == "diverged" else "failed", ending.message)
                return
        paths = sorted((self._folder / "trials" / str(trial.number)).rglob("metrics.csv"))
        trial.score = statistics.fmean(read_metrics(path)[-1]["eval_return"] or 0 for path in paths)
        self._end(trial, "complete")

    def _end(self, trial: Trial, state: Any, message: str = "") -> None:
        trial.state, trial.message = state, message
        self._tasks.pop(trial.number, None)
        outcome = state if trial.score is None else f"return {trial.score:.5g}"
        self._board.say(f"trial {trial.number}: {outcome}" + f". {message}" * bool(message))
        self._board.end(1, self._steps_a_trial, has_failed=state == "failed")
