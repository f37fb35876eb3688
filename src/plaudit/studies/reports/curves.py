"""Brings seeds that logged at different moments onto one axis."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plaudit.studies.reports.runs import LoggedRun
from plaudit.studies.reports.statistics import mean_band

MOST_POINTS = 100


class Curve(NamedTuple):
    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


def curve_of(runs: Sequence[LoggedRun], x_column: str, y_column: str) -> Curve | None:
    """The mean over seeds, wherever at least half of them have a value.

    A run that is over keeps its last value, or the mean would jump as the quickest or the worst seeds drop out.
    """
    by_run = {run: line for run in runs if (line := _line(run, x_column, y_column))}
    if not by_run:
        return None
    lines = by_run.values()
    middle = (len(lines) - 1) // 2
    start, end = sorted(x[0] for x, _ in lines)[middle], sorted(x[-1] for x, _ in lines)[-1 - middle]
    points = np.linspace(start, end, max(len(x) for x, _ in lines))
    values = np.array(
        [np.interp(points, *line, np.nan, None if run.is_over else np.nan) for run, line in by_run.items()]
    )
    known = np.isfinite(values).any(axis=0)
    return Curve(points[known], *mean_band(values[:, known]))


def _line(run: LoggedRun, x_column: str, y_column: str) -> tuple[np.ndarray, np.ndarray] | None:
    if x_column not in run.columns or y_column not in run.columns:
        return None
    x, y = run.columns[x_column], run.columns[y_column]
    if x_column == "seconds":
        x = x - x[0]  # only the first run of each kind has to compile, and that is no fault of its variant
    known = np.isfinite(x) & np.isfinite(y)
    x, y = np.maximum.accumulate(x[known]), y[known]
    if len(x) > MOST_POINTS:  # neighbours are averaged, since skipping them would keep all of the noise
        starts = np.arange(MOST_POINTS) * len(x) // MOST_POINTS
        sizes = np.diff(starts, append=len(x))
        x, y = x[starts + sizes - 1], np.add.reduceat(y, starts) / sizes
    return (x, y) if len(x) else None
