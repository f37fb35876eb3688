"""A run's metrics as TensorBoard events."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from plaudit.core.errors import import_extra
from plaudit.storage.atomic import PathLike, make_folder, writing


class TensorBoardLog:
    """Writes each number of a row as a scalar that is named after its column.

    TensorBoard hides what was logged after `resume_from_step` before, since the run does those steps again.
    """

    def __init__(self, folder: PathLike, resume_from_step: int = 0) -> None:
        self._library = import_extra("tensorboardX", "tensorboard")
        self.folder = Path(folder).absolute()
        with writing(self.folder):
            make_folder(self.folder)
            # TensorBoard reads files in the order of their names.
            prefix = self.folder / f"events.{len(list(self.folder.glob('*tfevents*'))):05}"
            # Not `SummaryWriter`, whose thread's queue a kill would lose and a full disk would jam.
            self._writer = self._library.event_file_writer.EventsWriter(str(prefix))
        self._closed = False
        self._add(resume_from_step + 1, session_log={"status": "START"})

    def write(self, step: int, row: Mapping[str, Any]) -> None:
        """Log a row. None is left out."""
        values = [{"tag": tag, "simple_value": float(value)} for tag, value in row.items() if value is not None]
        self._add(step, summary={"value": values})

    def close(self) -> None:
        """Safe to call twice."""
        if not self._closed:
            self._closed = True
            with writing(self.folder):
                self._writer.close()

    def _add(self, step: int, **contents: Any) -> None:
        event = self._library.proto.event_pb2.Event(wall_time=time.time(), step=int(step), **contents)
        with writing(self.folder):
            self._writer.write_event(event)
            self._writer.flush()
