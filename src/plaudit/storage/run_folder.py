"""The folder of a run: where its files are, its configuration, and the lock that gives it one writer."""

import itertools
import re
import shlex
from pathlib import Path
from typing import Any

import filelock

from plaudit.core.errors import FileError
from plaudit.storage.atomic import PARTIAL_FILES, PathLike, make_folder, reading, writing
from plaudit.storage.json_files import read_json, write_json

LONGEST_STEM = 60  # characters; file systems allow 255 bytes
LOCK_FILE = ".lock"


class RunFolder:
    """A run's folder. `create` or `open` makes the caller its only writer, until `close`."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()
        self.config = self.path / "config.json"
        self.metrics = self.path / "metrics.csv"
        self.policy = self.path / "policy.safetensors"
        self.best = self.path / "best.safetensors"
        self.checkpoint = self.path / "checkpoint"
        self.diverged = self.path / "diverged.txt"
        self._lock: filelock.BaseFileLock | None = None

    def seed_folder(self, seed: int) -> "RunFolder":
        """Where a run of many seeds keeps one seed's configuration, metrics and policies."""
        return RunFolder(self.path / f"seed-{seed}")

    def create(self, config: dict[str, Any]) -> None:
        """Start a run here, overwriting nothing."""
        self._lock = lock_folder(self.path)
        try:
            self._check_unused()
            self.write_config(config)
        except BaseException:
            self.close()
            raise

    def open(self) -> dict[str, Any]:
        """Take over the run that is here, and return its configuration."""
        self.read_config()  # so as to leave no lock file in a folder that is no run
        self._lock = lock_folder(self.path)
        with writing(self.path):
            for partial in [*self.path.glob(PARTIAL_FILES), *self.path.glob(f"seed-*/{PARTIAL_FILES}")]:
                partial.unlink()
        return self.read_config()

    def close(self) -> None:
        """Let others write here. Safe to call twice."""
        if self._lock:
            self._lock.release()
            self._lock = None

    def read_config(self) -> dict[str, Any]:
        """The configuration. Reading needs no lock."""
        with reading(self.config):
            if not self.config.exists():
                reason = "it has no config.json" if self.path.is_dir() else "there is no such folder"
                raise FileError(f"{self.path} is not a run: {reason}. Give a folder that training wrote.")
        return read_json(self.config)

    def write_config(self, config: dict[str, Any]) -> None:
        """Replace the configuration."""
        write_json(self.config, config)

    def _check_unused(self) -> None:
        ours = [self.config, self.metrics, self.policy, self.best, self.checkpoint, self.diverged]
        taken = [path.name for path in [*ours, *self.path.glob("seed-*")] if path.exists()]
        if self.config.exists():
            raise FileError(
                f"{self.path} holds a run already, or at least a config.json. Choose another folder, "
                f"or go on with that run: plaudit resume {shlex.quote(str(self.path))}"
            )
        if taken:
            raise FileError(
                f"{self.path} holds {', '.join(taken)}, which a run would overwrite. Choose another folder."
            )


def lock_folder(path: Path, writer: str = "run") -> filelock.BaseFileLock:
    """Make a folder if need be, and become its only writer until the lock is released."""
    with writing(path):
        if path.exists() and not path.is_dir():
            raise FileError(f"{path} is a file, and a {writer} needs a folder. Choose another path.")
        make_folder(path)
        # The operating system holds the lock, so it ends with the process; the file itself means nothing.
        lock = filelock.FileLock(path / LOCK_FILE, thread_local=False)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise FileError(
                f"Another {writer} is writing {path}. Wait for it, stop it, or choose another folder."
            ) from None
    return lock


def fresh_folder(parent: PathLike, stem: str) -> Path:
    """Make the first of `stem`, `stem-2`, `stem-3`... that does not exist, even if others race for it."""
    parent = Path(parent)
    stem = re.sub(r"[^\w.-]+", "-", stem)[:LONGEST_STEM].strip(".-") or "run"
    with writing(parent):
        make_folder(parent)
        for number in itertools.count(1):
            folder = parent / (stem if number == 1 else f"{stem}-{number}")
            try:
                folder.mkdir()
            except FileExistsError:
                continue
            break
    return folder
