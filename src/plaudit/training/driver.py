"""The one loop: advance, log, evaluate and save, whatever the algorithm and the runner."""

import contextlib
import statistics
import time

from plaudit.core.errors import DivergedError, FileError, PlauditError
from plaudit.runners.job import Runner
from plaudit.storage.run_folder import RunFolder
from plaudit.training.archive import Archive
from plaudit.training.display import Observer
from plaudit.training.evaluation import Interrupted
from plaudit.training.journal import Journal
from plaudit.training.plan import Plan
from plaudit.training.results import Callback, Run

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
        self._plan, self._runner, self._callbacks = plan, runner, callbacks
        self._signals, self._display = signals, display
        folders = [folder.seed_folder(seed) if folder and plan.options.seeds else folder for seed in plan.seeds]
        self._journals = [Journal(plan, runner, index, own, signals.__len__) for index, own in enumerate(folders)]
        self._archive = folder and Archive(plan, runner, folder, self._journals, display)
        self._started_at = time.perf_counter()

    def run(self) -> list[Run]:
        with contextlib.ExitStack() as closing:
            closing.callback(self._display.close)
            for journal in self._journals:
                closing.callback(journal.close)
            self._display.start()
            if self._archive:
                self._started_at -= self._archive.open()
            try:
                self._train()
            except Exception as error:
                if self._archive:
                    self._salvage(self._archive, error)
                raise
            self._show(is_last=True)
            self._display.close()
            if self._archive:
                self._archive.save(self._seconds)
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
            if self._archive and self._archive.is_due:
                self._archive.save(self._seconds)

    def _salvage(self, archive: Archive, error: Exception) -> None:
        with contextlib.suppress(PlauditError):  # the first error is the one to report
            if isinstance(error, DivergedError):
                for journal in self._journals:  # and the last checkpoint stays, as the better one
                    journal.note_divergence(error)
            else:
                archive.save(self._seconds)
        if not isinstance(error, FileError | FloatingPointError):
            error.add_note(f"The run is kept. Once that is mended, go on with: {archive.resume_command}")

    def _results(self) -> list[Run]:
        seconds = self._seconds
        try:
            runs = [journal.result(seconds, evaluate=not self._signals) for journal in self._journals]
        except Interrupted:
            runs = [journal.result(seconds, evaluate=False) for journal in self._journals]
        if self._archive and not all(journal.is_finished for journal in self._journals):
            self._archive.write_policies()  # the closing evaluation may have changed which is best
            if self._signals:
                self._display.stopped(runs[0].steps, self._archive.resume_command)
        return runs

    def _show(self, is_last: bool = False) -> None:
        returns = [journal.recent_return for journal in self._journals if journal.recent_return is not None]
        steps = sum(journal.steps for journal in self._journals) // len(self._journals)
        self._display.update(steps, statistics.fmean(returns) if returns else None, is_last)
