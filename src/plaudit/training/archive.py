"""Keeps a run in its folder: checkpoints at intervals, the policies, and the configuration."""

import time

from plaudit.core.errors import FileError, UsageError
from plaudit.core.options import RunOptions
from plaudit.core.records import Snapshot
from plaudit.runners.job import Runner
from plaudit.storage.checkpoints import Checkpoints
from plaudit.storage.run_folder import RunFolder
from plaudit.storage.tensor_files import MALFORMED
from plaudit.training.display import Observer
from plaudit.training.journal import Journal
from plaudit.training.plan import Plan
from plaudit.training.resuming import resume_command

MOST_SAVING_SHARE = 0.015  # of the time; the default interval stretches to keep to this


class Archive:
    def __init__(
        self, plan: Plan, runner: Runner, folder: RunFolder, journals: list[Journal], display: Observer
    ) -> None:
        self._plan, self._runner, self._folder, self._journals, self._display = plan, runner, folder, journals, display
        self._checkpoints = Checkpoints(folder.checkpoint)
        self._next_save = time.perf_counter() + plan.options.save_every

    @property
    def is_due(self) -> bool:
        return time.perf_counter() >= self._next_save

    @property
    def resume_command(self) -> str:
        return resume_command(self._folder, self._plan)

    def open(self) -> float:
        """Go on from the checkpoint, if there is one. Returns the seconds that the run has taken so far."""
        if snapshot := self._checkpoints.load():
            seconds = self._restore(snapshot)
        else:
            seconds = 0.0
            for journal in self._journals:
                journal.open_files(0)
        # Only once the checkpoint is known to fit, so that a mistaken resume changes nothing.
        self._folder.write_config(self._plan.config())
        for journal in self._journals:
            journal.begin()
        return seconds

    def save(self, seconds: float) -> None:
        began, interval = time.perf_counter(), self._plan.options.save_every
        if snapshot := self._runner.snapshot():
            snapshot = Snapshot(snapshot.arrays, snapshot.facts | {"seconds": seconds}, snapshot.rings)
            for journal in self._journals:
                journal.save(snapshot)
            self._checkpoints.save(snapshot)
            self.write_policies()
            self._display.saved()
        ended = time.perf_counter()
        if interval == RunOptions.save_every:
            interval = max(interval, (ended - began) / MOST_SAVING_SHARE)
        self._next_save = ended + interval

    def write_policies(self) -> None:
        for journal in self._journals:
            journal.write_policies()

    def _restore(self, snapshot: Snapshot) -> float:
        try:
            is_exact = self._runner.restore(snapshot)
            for journal in self._journals:
                journal.restore(snapshot)
            seconds = float(snapshot.facts["seconds"])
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
        return seconds
