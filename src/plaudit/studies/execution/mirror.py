"""Keeps a copy of a run's folder up to date, between machines that share no files."""

from pathlib import Path

from plaudit.storage.atomic import PARTIAL_FILES, atomic_write, reading, writing
from plaudit.storage.checkpoints import INDEX_FILE
from plaudit.storage.run_folder import LOCK_FILE
from plaudit.studies.execution.tasks import DONE_FILE, Changes


class Watcher:
    """Reports how a folder differs from when it was last asked; at first, from an empty one."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._seen: dict[str, tuple[int, ...]] = {}

    def changes(self) -> Changes:
        with reading(self._folder):
            stats = {
                path.relative_to(self._folder).as_posix(): path.stat()
                for path in self._folder.rglob("*")
                if path.is_file() and path.name != LOCK_FILE and not path.match(PARTIAL_FILES)
            }
            seen, self._seen = self._seen, {name: (s.st_ino, s.st_size, s.st_mtime_ns) for name, s in stats.items()}
            changed = [name for name, stamp in self._seen.items() if seen.get(name) != stamp]
            deleted: dict[str, bytes | None] = dict.fromkeys(seen.keys() - self._seen.keys())
            return Changes(deleted | {name: (self._folder / name).read_bytes() for name in changed})


def apply(changes: Changes, folder: Path) -> None:
    """Make the changes, in an order that leaves a run which can be resumed wherever the process dies."""

    def turn(name: str) -> tuple[bool, ...]:
        return name == DONE_FILE, changes.files[name] is None, Path(name).name == INDEX_FILE, name != "config.json"

    for name in sorted(changes.files, key=turn):
        if (contents := changes.files[name]) is not None:
            atomic_write(folder / name, contents)
        else:
            with writing(folder / name):
                (folder / name).unlink(missing_ok=True)
