"""The one loop: advance, log, evaluate and save, whatever the algorithm and the runner."""

import contextlib
import statistics
import time

from plaudit.core.errors import FileError, PlauditError, UsageError
from plaudit.core.options import RunOptions
from plaudit.core.records import Snapshot
from plaudit.runners.job import Runner
from plaudit.storage.checkpoints import Checkpoints
from plaudit.storage.run_folder import RunFolder
from plaudit.storage.tensor_files import MALFORMED
from plaudit.training.display import Observer
from plaudit.training.evaluation import Interrupted
from plaudit.training.journal import Journal
from plaudit.training.plan import Plan
from plaudit.training.results import Callback, Run
from plaudit.training.resuming import resume_command

MOST_SAVING_SHARE = 0.015  # of the time; the default interval stretches to keep to this
SECONDS_A_TURN = 0.25  # how long the runner may go without a look at signals and the display


class Driver:
    def __init__(
        self,
        plan: Plan,
        runner: Runner,
        folder: RunFolder | None,
        callbacks: list[Callback],
        display: Observer,
        signals: list[int],
    ) -> None:
        self._plan, self._runner, self._folder, self._callbacks = plan, runner, folder, callbacks
        self._signals, self._display = signals, display
        self._checkpoints = folder and Checkpoints(folder.checkpoint)
        self._journals = [
            Journal(plan, runner, index, self._seed_folder(seed), signals.__len__)
            for index, seed in enumerate(plan.seeds)
        ]
        self._started_at = time.perf_counter()
        self._next_save = self._started_at + plan.options.save_every

    def run(self) -> list[Run]:
        with contextlib.ExitStack() as closing:
            closing.callback(self._display.close)
            for journal in self._journals:
                closing.callback(journal.close)
            self._display.start()
            self._restore()
            self._write_configs()
            try:
                self._train()
            except Exception as error:
                with contextlib.suppress(PlauditError):  # the first error is the one to report
                    self._save()
                if self._folder and not isinstance(error, FileError | FloatingPointError):
                    command = resume_command(self._folder, self._plan)
                    error.add_note(f"The run is kept. Once that is mended, go on with: {command}")
                raise
            self._show(is_last=True)
            self._display.close()
            self._save()
            return self._results()

    @property
    def _seconds(self) -> float:
        return time.perf_counter() - self._started_at

    def _train(self) -> None:
        while not self._signals:
            going = [journal for journal in self._journals if not journal.is_finished]
            if not going:
                return
            due = [journal for journal in going if journal.steps >= journal.next_row]
            if not due:
                goals = [0 if journal.is_finished else journal.next_row for journal in self._journals]
                self._runner.advance(goals, min(SECONDS_A_TURN, max(self._plan.options.save_every, 0.01)))
                self._show()
            with contextlib.suppress(Interrupted):
                reports = [journal.log(self._seconds) for journal in due]
                if any([callback(progress) for progress in reports for callback in self._callbacks]):  # noqa: C419
                    return
            if time.perf_counter() >= self._next_save:
                self._save()

    def _results(self) -> list[Run]:
        seconds = self._seconds
        try:
            runs = [journal.result(seconds, evaluate=not self._signals) for journal in self._journals]
        except Interrupted:
            runs = [journal.result(seconds, evaluate=False) for journal in self._journals]
        if self._folder and not all(journal.is_finished for journal in self._journals):
            for journal in self._journals:
                journal.write_policies()  # the closing evaluation may have changed which is best
            if self._signals:
                self._display.stopped(runs[0].steps, resume_command(self._folder, self._plan))
        return runs

    def _show(self, is_last: bool = False) -> None:
        returns = [journal.recent_return for journal in self._journals if journal.recent_return is not None]
        steps = sum(journal.steps for journal in self._journals) // len(self._journals)
        self._display.update(steps, statistics.fmean(returns) if returns else None, is_last)

    def _save(self) -> None:
        began, interval = time.perf_counter(), self._plan.options.save_every
        snapshot = self._checkpoints and self._runner.snapshot()
        if self._checkpoints and snapshot:
            snapshot = Snapshot(snapshot.arrays, snapshot.facts | {"seconds": self._seconds}, snapshot.rings)
            for journal in self._journals:
                journal.save(snapshot)
            self._checkpoints.save(snapshot)
            for journal in self._journals:
                journal.write_policies()
            self._display.saved()
        ended = time.perf_counter()
        if interval == RunOptions.save_every:
            interval = max(interval, (ended - began) / MOST_SAVING_SHARE)
        self._next_save = ended + interval

    def _restore(self) -> None:
        snapshot = self._checkpoints and self._checkpoints.load()
        if not (self._folder and self._checkpoints and snapshot):
            for journal in self._journals:
                journal.open_files(0)
            return
        try:
            is_exact = self._runner.restore(snapshot)
            for journal in self._journals:
                journal.restore(snapshot)
            self._started_at -= snapshot.facts["seconds"]
        except MALFORMED as error:
            raise FileError(
                f"The checkpoint in {self._folder.path} does not fit this run ({error!r}). Resume with the "
                "environment, networks and config.json that it began with."
            ) from error
        total, taken = self._plan.options.steps, max(self._runner.steps)
        if total <= taken and total != self._folder.read_config()["run"]["steps"]:
            raise UsageError(f"steps is the new total, so it must be above the {taken:,} taken; got {total:,}.")
        if not is_exact and not all(journal.is_finished for journal in self._journals):
            self._checkpoints.distrust_rows()  # the replay's newest row now ends its episode
            self._display.say(
                "The episodes under way could not be replayed. The learner is restored exactly and new episodes "
                "start, so the run will not match an unbroken one bit for bit."
            )

    def _seed_folder(self, seed: int) -> RunFolder | None:
        if self._folder is None or self._plan.options.seeds is None:
            return self._folder
        return self._folder.seed_folder(seed)

    def _write_configs(self) -> None:
        """Only once the checkpoint is known to fit, so that a mistaken resume changes nothing."""
        if self._folder:
            self._folder.write_config(self._plan.config())
            for seed in () if self._plan.options.seeds is None else self._plan.seeds:
                self._folder.seed_folder(seed).write_config(self._plan.config(seed) | {"part_of_run": True})
