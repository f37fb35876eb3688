"""Stops a trial whose training return, part of the way through, is below the median of the trials before it.

The hurdles are set as a trial starts, and its worker applies them, so that timing decides nothing.
"""

import itertools
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from plaudit.storage.metrics_file import read_metrics
from plaudit.training.results import Callback, Progress

STAGES = 3  # of equal length; there is a hurdle after each but the last
FEWEST_FOR_A_MEDIAN = 4

Returns: TypeAlias = list[float | None]  # for each stage


def hurdles_after(completed: Sequence[Returns]) -> Returns:
    stages = [[returns[stage] for returns in completed] for stage in range(STAGES - 1)]
    known = [[value for value in stage if value is not None] for stage in stages]
    return [statistics.median(values) if len(values) >= FEWEST_FOR_A_MEDIAN else None for values in known]


def falls_short(returns: Returns, hurdles: Returns) -> bool:
    pairs = zip(returns, hurdles, strict=False)
    return any(value is not None and hurdle is not None and value < hurdle for value, hurdle in pairs)


def stage_returns(folder: Path, total_steps: int) -> Returns:
    """The mean over a task's seeds, for the stages that all of them have been through."""
    seeds = [read_metrics(path) for path in sorted(folder.rglob("metrics.csv"))]
    reached = min(rows[-1]["steps"] or 0 if rows else 0 for rows in seeds)
    returns: Returns = []
    for start, stop in itertools.pairwise(total_steps * stage / STAGES for stage in range(STAGES + 1)):
        if reached >= stop:
            means = [mean for rows in seeds if (mean := _mean_return(rows, start, stop)) is not None]
            returns.append(statistics.fmean(means) if means else None)
    return returns


def referee(hurdles: Returns, folder: Path) -> Callback:
    """A callback that stops a task at the first hurdle which it fails."""
    judged = 0

    def judge(progress: Progress) -> bool:
        nonlocal judged
        if judged >= len(hurdles) or progress.steps < progress.total_steps * (judged + 1) / STAGES:
            return False
        returns = stage_returns(folder, progress.total_steps)
        judged = len(returns)
        return falls_short(returns, hurdles)

    return judge


def _mean_return(rows: list[dict[str, Any]], start: float, stop: float) -> float | None:
    rows = [row for row in rows if start < row["steps"] <= stop and row["episodes"]]
    return statistics.fmean([row["return"] for row in rows], [row["episodes"] for row in rows]) if rows else None
