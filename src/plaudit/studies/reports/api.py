"""`report`."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plaudit.core.errors import FileError, UsageError
from plaudit.storage.atomic import PathLike, atomic_write
from plaudit.studies.pages.output import figure_kind, page_path, require_replaceable, save_figures
from plaudit.studies.pages.wording import count, number, printable
from plaudit.studies.reports import results_file
from plaudit.studies.reports.figures import Figures
from plaudit.studies.reports.grid import arrange
from plaudit.studies.reports.layout import render
from plaudit.studies.reports.runs import find_runs
from plaudit.studies.reports.standings import MEASURES, Standings, rank
from plaudit.studies.reports.verdict import Verdict, judge, span

MOST_SUMMARY_ROWS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    path: Path  # of the page
    rows: list[dict[str, Any]]  # those of results.csv
    standings: Standings
    problems: list[str]  # a sentence on each file that could not be read
    _verdict: Verdict
    _figures: Figures

    def __repr__(self) -> str:
        return f"<Report of {count(len(self.rows), 'run')} in {self.path}: {self._verdict.headline}>"

    def summary(self) -> str:
        """The answer as plain text."""
        headline, lead, cautions = self._verdict
        parts = [[f"{headline}.", *lead], list(self._table()), [f"note: {caution}" for caution in cautions]]
        return "\n\n".join("\n".join(map(printable, lines)) for lines in parts if lines)

    def save_figures(self, folder: PathLike, kind: str = "png") -> list[Path]:
        """Write each chart as "png", "svg" or "pdf"."""
        return save_figures(self._figures.all(), folder, kind)

    def _table(self) -> Iterator[str]:
        standings = self.standings
        if len(standings.iqm) > 1:
            title, scores = "IQM return" if len(standings.envs) == 1 else "IQM, 0 to 1", standings.iqm
        else:
            title, scores = "IQM return", {" on ".join(cell): score for cell, score in standings.by_env.items()}
        if len(scores) > 1:
            shown = list(scores.items())[:MOST_SUMMARY_ROWS]
            width = max(len(name) for name, _ in shown)
            yield f"{'':{width}}  {title:>11}  95% interval"
            yield from (f"{name:{width}}  {number(score.value):>11}  {span(score)}" for name, score in shown)
            if len(scores) > len(shown):
                yield f"and {len(scores) - len(shown):,} more"


def report(
    *folders: PathLike, out: PathLike | None = None, measure: str | None = None, figures: str | None = None
) -> Report:
    """Compare the runs found at any depth in some folders, and write report.html and results.csv.

    Args:
        folders: Runs, studies, or folders that hold them. The runs need not have finished.
        out: The folder to write in. By default the one given, or `report` if there are several.
        measure: What scores a run: "evaluation" or "training". By default the closing evaluation, if every
            finished run has one.
        figures: "png", "svg" or "pdf", to also save the charts, in `figures` beside the page.
    """
    roots = _roots(folders)
    if measure is not None and measure not in MEASURES:
        raise UsageError(f"measure must be {' or '.join(map(repr, MEASURES))}; got {measure!r}.")
    kind = None if figures is None else figure_kind(figures)
    page = page_path(out if out is not None else roots[0] if len(roots) == 1 else "report", "report.html")
    results = page.with_name("results.csv")
    require_replaceable(results, f"{results_file.COLUMNS}\n")  # a column of their own makes it the user's

    runs, problems = find_runs(roots)
    if not runs:
        advice = problems[0] if problems else "Give a folder that plaudit train, compare or study wrote."
        raise FileError(f"No run can be read in {', '.join(map(str, roots))}. {advice}")
    grid = arrange(runs)
    standings = rank(grid, measure)
    verdict, charts = judge(grid, standings, problems), Figures(grid, standings)
    result = Report(page, results_file.result_rows(grid, page.parent), standings, problems, verdict, charts)

    atomic_write(results, results_file.encode(result.rows))
    atomic_write(page, render(grid, standings, verdict, charts, problems))
    if kind:
        result.save_figures(page.with_name("figures"), kind)
    return result


def _roots(folders: tuple[PathLike, ...]) -> list[Path]:
    if not folders or not all(isinstance(folder, str | os.PathLike) for folder in folders):
        raise UsageError("Give one or more folders of runs, each as its own argument: report('runs/a', 'runs/b').")
    roots = [Path(folder).expanduser() for folder in folders]
    for root in roots:
        if not os.path.isdir(root):
            reason = "is a file" if os.path.exists(root) else "does not exist"
            raise FileError(f"{root} {reason}. Give a folder of runs.")
    return roots
