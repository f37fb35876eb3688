"""results.csv: a row for each run."""

import csv
import io
import os
from pathlib import Path
from typing import Any

from plaudit.studies.reports.grid import Grid

COLUMNS = "variant,algorithm,env,seed,return,measure,training_return,steps,seconds,finished,folder"
FORMULA_STARTS = "=", "+", "-", "@"


def result_rows(grid: Grid, base: Path) -> list[dict[str, Any]]:
    """Folders are relative to `base`, so that a study gives the same file wherever it is moved."""
    rows = []
    for variant, env, run in [*((*cell, run) for cell, runs in grid.cells.items() for run in runs), *grid.repeats]:
        training = None if run.training_return is None else float(f"{run.training_return:.6g}")
        score, measure = (training, "training") if run.evaluation is None else (run.evaluation, "evaluation")
        if run.diverged:
            score, measure = grid.floors.get(env), "diverged"
        scores = score, None if score is None else measure, training
        progress = run.steps, run.last("seconds"), run.finished, Path(os.path.relpath(run.folder, base)).as_posix()
        values = variant, run.algorithm, env, run.seed, *scores, *progress
        rows.append(dict(zip(COLUMNS.split(","), values, strict=True)))
    return rows


def encode(rows: list[dict[str, Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([COLUMNS.split(","), *(map(_cell, row.values()) for row in rows)])
    return text.getvalue().encode(errors="replace")


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula. After an apostrophe it stays text."""
    is_formula = isinstance(value, str) and (
        value.lstrip().startswith(FORMULA_STARTS) or value.startswith(("\t", "\r"))
    )
    return f"'{value}" if is_formula else value
