"""What a worker is told, and what it answers."""

from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

STOP = "stop"  # the order to save and end the task in hand
DONE_FILE = "done"  # a worker's last word on a task, in its folder


class Order(NamedTuple):
    parcel: bytes
    folder: Path
    is_mirrored: bool = False  # whether to send the files that change, at each save


class Advanced(NamedTuple):
    steps: int  # the mean over the task's seeds


class Notice(NamedTuple):
    text: str


class File(NamedTuple):
    name: str  # relative to the task's folder
    contents: bytes | None  # None if it has been deleted


class Ended(NamedTuple):
    # unfit: the worker lacks code that the task needs. lost: its process or its machine died.
    how: Literal["done", "stopped", "diverged", "failed", "unfit", "lost"]
    message: str = ""
    traceback: str = ""


News: TypeAlias = Advanced | Notice | File | Ended
