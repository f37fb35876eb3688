import numpy as np
import pytest

from plaudit.core.errors import FileError
from plaudit.storage.metrics_file import MetricsFile, read_metrics

COLUMNS = ["steps", "return"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "metrics.csv"


def test_rows_are_visible_at_once(path):
    metrics = MetricsFile(path, COLUMNS)
    assert read_metrics(path) == []
    metrics.append({"steps": 2**40 + 1, "return": np.float32(1 / 3)})
    metrics.append({"steps": np.int64(-2), "return": None})
    metrics.append({"return": 500.0})
    metrics.append({"steps": np.array(4), "return": -np.inf})
    assert path.read_text() == "steps,return\n1099511627777,0.333333\n-2,\n,500.0\n4,-inf\n"
    assert repr([tuple(row.values()) for row in read_metrics(path)]) == (
        "[(1099511627777, 0.333333), (-2, None), (None, 500.0), (4, -inf)]"
    )
    assert metrics.n_rows == 4


def test_an_unknown_column_is_not_dropped(path):
    with pytest.raises(ValueError, match="entropy"):
        MetricsFile(path, COLUMNS).append({"entropy": 1.0})


@pytest.mark.parametrize(
    ("contents", "n_rows", "kept"),
    [
        ("steps,return\n1,0.5\n2,\n3,7\n", 2, "1,0.5\n2,\n"),
        ("steps,return\n1,0.5\n2,\n3,7", 2, "1,0.5\n2,\n"),
        ("steps,return\n1,0.5\n2,1", 5, "1,0.5\n"),
        ("steps,return\n1,0.5\n2", 2, "1,0.5\n"),
        ("steps,return\n1,0.5\n", 0, ""),
        ("\ufeffsteps,return\r\n1,0.5\r\n2,6", 2, "1,0.5\n2,6\n"),
        ('"return","steps"\r\n\r\n"0.5","1"\r\n', 1, "1,0.5\n"),
        ("", 2, ""),
        (None, 2, ""),
    ],
)
def test_keep_cuts_back_for_a_resume(path, contents, n_rows, kept):
    if contents is not None:
        path.write_bytes(contents.encode())
    metrics = MetricsFile(path, COLUMNS)
    metrics.keep(n_rows)
    assert metrics.n_rows == kept.count("\n")
    metrics.append({"steps": 9, "return": 9.5})
    metrics.sync()
    assert path.read_bytes().decode() == f"steps,return\n{kept}9,9.5\n"


def test_a_file_deleted_during_a_run_starts_again(path):
    metrics = MetricsFile(path, COLUMNS)
    metrics.append({"steps": 1})
    path.unlink()
    metrics.append({"steps": 2})
    assert read_metrics(path) == [{"steps": 2, "return": None}]
    assert metrics.n_rows == 1


def test_readers_skip_a_line_that_is_being_written(path):
    path.write_text("steps,return\n1,0.5\n2,12")
    assert read_metrics(path) == [{"steps": 1, "return": 0.5}]


def test_another_kind_of_table_is_refused_and_left_alone(path):
    path.write_text("steps;return\n1;0,5\n")
    for action in (lambda: read_metrics(path), lambda: MetricsFile(path, COLUMNS).keep(1)):
        with pytest.raises(FileError, match=r"metrics\.csv.*commas"):
            action()
    assert path.read_text() == "steps;return\n1;0,5\n"


def test_a_full_disk_leaves_no_half_line(path, full_disk):
    metrics = MetricsFile(path, COLUMNS)
    with pytest.raises(FileError, match=r"metrics\.csv.*room"), full_disk(path.stat().st_size + 3):
        metrics.append({"steps": 1000, "return": 0.5})
    metrics.append({"steps": 2000})
    assert path.read_text() == "steps,return\n2000,\n"
