"""`compare` and `study`."""

import dataclasses
from collections import deque
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plaudit.core.errors import PlauditError
from plaudit.storage.atomic import PathLike
from plaudit.studies.execution.board import Board
from plaudit.studies.execution.dispatch import Workers, dispatch, hire
from plaudit.studies.execution.tasks import Task
from plaudit.studies.grid import Cell, Grid
from plaudit.studies.study_folder import StudyFolder

if TYPE_CHECKING:
    from plaudit.studies.reports import Report


@dataclass(frozen=True)
class Study:
    """What a study found."""

    folder: Path
    report: "Report"
    failures: list[str]  # for each run that failed or diverged, which it was and why

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The rows of results.csv: one for each run."""
        return self.report.rows

    def __repr__(self) -> str:
        return "\n".join([self.report.summary(), *(f"failed: {failure}" for failure in self.failures)])


def compare(
    algorithms: Any,
    envs: Any,
    *,
    out: PathLike,
    jobs: int | None = None,
    cluster: Any = None,
    quiet: bool = False,
    **settings: Any,
) -> Study:
    """Train each algorithm on each environment with several seeds, on all cores, and write a report.

    Called again with the same `out`, it skips the runs that are done and resumes the rest.

    Args:
        algorithms: A list of names or objects; or a mapping from names of your choice to those, or to settings
            that include `algorithm`.
        envs: An id, factory or JAX environment, or a list of them; or a mapping from names to those, or to
            settings that include `env`.
        out: The study's folder.
        jobs: How many worker processes. By default one for each core.
        cluster: A Dask scheduler's address or a `Client`, whose workers then do the training.
        quiet: Show no progress.
        **settings: For every run, unless its variant says otherwise: `seeds` (5), `steps` (100,000), `gamma`...
    """
    grid = Grid.of(algorithms, envs, settings)
    return _conduct(grid, grid.cells(), out, jobs, cluster, quiet)


def study(
    file: PathLike,
    *,
    out: PathLike | None = None,
    only: str | list[str] | None = None,
    jobs: int | None = None,
    cluster: Any = None,
    quiet: bool = False,
    **settings: Any,
) -> Study:
    """`compare`, for the named variants of a study file.

    `out` is by default runs/ and the file's name. `only` picks some of the variants, and `settings` outrank
    the file's.
    """
    from plaudit.studies.study_file import read_study  # YAML is slow to import

    grid = dataclasses.replace(read_study(file), overrides=settings)
    return _conduct(grid, grid.cells(only), Path("runs", Path(file).stem) if out is None else out, jobs, cluster, quiet)


def fill(folder: StudyFolder, cells: Sequence[Cell], order: Sequence[str], workers: Workers, quiet: bool) -> list[str]:
    """Train what the folder lacks of these cells. Returns the failures."""
    tasks = folder.tasks(cells)
    waiting = deque(task for task in tasks if not task.is_done)
    samples = {(task.subject, len(task.plan.seeds)): task for task in waiting}.values()
    for task in samples:
        task.parcel()
    workers.check(samples)
    folder.label(order)

    runs, done = _runs(waiting), _runs(tasks) - _runs(waiting)
    heading = f"{runs:,} run{'s' * (runs != 1)} to train in {folder.path}" + f"; {done:,} done already" * bool(done)
    failures = []
    board = Board(heading, "runs", runs, sum(task.steps for task in waiting), quiet)
    with closing(board), closing(dispatch(workers, waiting, board)) as endings:
        for task, ended in endings:
            if ended.how == "diverged" and len(task.plan.seeds) > 1:
                board.say(f"{task.label}: one diverged, so they start again apart.")
                waiting.extendleft(reversed(folder.split(task)))
                continue
            if ended.how != "done":
                failures.append(f"{task.label}: {ended.message}")
                board.say(f"failed: {failures[-1]}", always=True)
            board.end(len(task.plan.seeds), task.steps, ended.how != "done")
    return failures


def conclude(folder: Path, failures: list[str]) -> Study:
    from plaudit.studies.reports import report

    if failures and not any(folder.rglob("metrics.csv")):
        raise PlauditError(f"No run could start. The first was {failures[0]}")
    return Study(folder, report(folder), failures)


def _conduct(grid: Grid, cells: list[Cell], out: PathLike, jobs: int | None, cluster: Any, quiet: bool) -> Study:
    with hire(jobs, cluster) as workers, closing(StudyFolder(out)) as folder:
        return conclude(folder.path, fill(folder, cells, list(grid.variants), workers, quiet))


def _runs(tasks: Sequence[Task]) -> int:
    return sum(len(task.plan.seeds) for task in tasks)
