"""Keeps a copy of a run's folder up to date, between machines that share no files."""

from collections.abc import Iterator
from pathlib import Path

from plaudit.storage.atomic import PARTIAL_FILES, atomic_write, delete, reading
from plaudit.storage.checkpoints import INDEX_FILE
from plaudit.storage.run_folder import LOCK_FILE
from plaudit.studies.execution.messages import DONE_FILE, File


class Watcher:
    """Reports how a folder differs from when it was last looked at; at first, from an empty one."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._stamps: dict[str, tuple[int, ...]] = {}

    def look(self) -> None:
        with reading(self._folder):
            statuses = {
                path.relative_to(self._folder).as_posix(): path.stat()
                for path in self._folder.rglob("*")
                if path.is_file() and path.name != LOCK_FILE and not path.match(PARTIAL_FILES)
            }
        self._stamps = {name: (each.st_ino, each.st_size, each.st_mtime_ns) for name, each in statuses.items()}

    def changes(self) -> Iterator[File]:
        """In an order that leaves the copy a run which can be resumed, after however few of them."""

        def turn(name: str) -> tuple[bool, ...]:
            return name == DONE_FILE, name not in self._stamps, Path(name).name == INDEX_FILE, name != "config.json"

        before = self._stamps
        self.look()
        for name in sorted({name for name, _ in before.items() ^ self._stamps.items()}, key=turn):
            with reading(self._folder / name):
                contents = (self._folder / name).read_bytes() if name in self._stamps else None
            yield File(name, contents)


def apply(file: File, folder: Path) -> None:
    if file.contents is not None:
        atomic_write(folder / file.name, file.contents)
    else:
        delete(folder / file.name)
