import sys

import numpy as np
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from plaudit.core.errors import UsageError
from plaudit.storage.tensorboard import TensorBoardLog


def scalars(folder):
    reader = EventAccumulator(str(folder)).Reload()
    return {
        tag: [(event.step, event.tensor_proto.float_val[0]) for event in reader.Tensors(tag)]
        for tag in reader.Tags()["tensors"]
    }


def test_rows_are_readable_at_once_and_a_resume_hides_what_it_repeats(tmp_path):
    first = TensorBoardLog(tmp_path / "events", 0)
    first.write(10, {"return": 1, "loss": None})
    first.write(20, {"return": np.float32(2), "loss": 0.5})
    first.write(30, {"return": 3, "loss": 0.25})
    assert scalars(first.folder) == {"return": [(10, 1), (20, 2), (30, 3)], "loss": [(20, 0.5), (30, 0.25)]}
    first.close()
    first.close()

    second = TensorBoardLog(tmp_path / "events", 20)
    second.write(30, {"return": 4})
    second.close()
    assert scalars(first.folder) == {"return": [(10, 1), (20, 2), (30, 4)], "loss": [(20, 0.5)]}


def test_a_missing_library_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    with pytest.raises(UsageError, match="'tensorboard' extra"):
        TensorBoardLog(tmp_path, 0)
