"""metrics.csv: a header, then one row of numbers for each time that a run logs."""

import csv
import io
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from plaudit.core.errors import FileError
from plaudit.storage.atomic import PathLike, atomic_write, reading, writing


class MetricsFile:
    """Appends rows, which readers see at once. To go on from a checkpoint, call `keep` first.

    The file is open only during a call, so another program may replace or delete it in between.
    """

    def __init__(self, path: PathLike, columns: Sequence[str]) -> None:
        self.path = Path(path)
        self.columns = list(columns)
        self.n_rows = 0  # the rows kept and appended: what a checkpoint should store for `keep`
        if not self.path.exists():
            self.keep(0)

    def append(self, row: Mapping[str, Any]) -> None:
        """Add a row of numbers. None, or a column that it lacks, is an empty cell."""
        line = self._encode([{column: _format(value) for column, value in row.items()}])
        if not self.path.exists():
            self.keep(0)
        with writing(self.path):
            size = self.path.stat().st_size
            try:
                with self.path.open("ab") as file:
                    file.write(line)
            except OSError:
                os.truncate(self.path, size)  # a full disk may have taken half of the line
                raise
        self.n_rows += 1

    def sync(self) -> None:
        """Have the rows so far survive a power cut."""
        if not self.path.exists():
            self.keep(0)
        with writing(self.path), self.path.open("ab") as file:
            os.fsync(file.fileno())

    def keep(self, n_rows: int) -> None:
        """Cut the file back to its header and its first `n_rows` rows, or as many as it has."""
        rows = _read_cells(self.path, n_rows) if n_rows and self.path.exists() else []
        if rows and rows[0].keys().isdisjoint(self.columns):
            raise _unreadable(self.path, f"its first line is not the header {','.join(self.columns)}")
        rows = [{column: row.get(column, "") for column in self.columns} for row in rows[:n_rows]]
        atomic_write(self.path, self._encode([{column: column for column in self.columns}, *rows]))
        self.n_rows = len(rows)

    def _encode(self, rows: Iterable[Mapping[str, str]]) -> bytes:
        text = io.StringIO()
        csv.DictWriter(text, self.columns, lineterminator="\n").writerows(rows)
        return text.getvalue().encode()


def read_metrics(path: PathLike) -> list[dict[str, int | float | None]]:
    """The rows of a metrics file, with None for an empty cell. A run may be writing it meanwhile."""
    path = Path(path)
    try:
        return [{column: _parse(cell) for column, cell in row.items()} for row in _read_cells(path)]
    except ValueError as error:
        raise _unreadable(path, error) from error


def _read_cells(path: Path, n_synced: int = 0) -> list[dict[str, str]]:
    with reading(path):
        text = path.read_text(encoding="utf-8-sig")
    try:
        header, *lines = [cells for cells in csv.reader(io.StringIO(text)) if cells] or [[]]
    except csv.Error as error:
        raise _unreadable(path, error) from error
    # A last line with no newline is torn, unless it was synced and a spreadsheet dropped the newline.
    if lines and not text.endswith("\n") and (len(lines) != n_synced or len(lines[-1]) < len(header)):
        lines.pop()
    return [dict(zip(header, cells, strict=False)) for cells in lines]


def _format(value: Any) -> str:
    if value is None:
        return ""
    number = np.asarray(value).item()
    return str(int(number)) if isinstance(number, int) else repr(float(f"{number:.6g}"))


def _parse(cell: str) -> int | float | None:
    if not cell:
        return None
    return int(cell) if cell.removeprefix("-").isdigit() else float(cell)


def _unreadable(path: Path, reason: object) -> FileError:
    return FileError(
        f"{path} is not a table of metrics ({reason}). "
        "Save it as CSV with commas between cells and points in decimals, or move it away."
    )
