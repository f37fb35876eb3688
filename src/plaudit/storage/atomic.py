"""Writes files so that a reader, a crash or a full disk finds either the old contents or the new."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from plaudit.core.errors import FileError

PathLike: TypeAlias = str | os.PathLike[str]

PARTIAL_FILES = ".plaudit-*.partial"  # what a killed `atomic_write` leaves behind


def atomic_write(path: PathLike, contents: bytes) -> None:
    """Replace a file, making its folder if need be. Once this returns, the file survives a power cut."""
    path = Path(path)
    partial = path.parent / PARTIAL_FILES.replace("*", secrets.token_hex(8))
    with writing(path):
        make_folder(path.parent)
        try:
            with partial.open("xb") as file:  # not `tempfile`, whose files only their owner can read
                file.write(contents)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        _sync_folder(path.parent)


def delete(path: Path) -> None:
    """Delete a file, if it is there."""
    with writing(path):
        path.unlink(missing_ok=True)


def make_folder(folder: Path) -> None:
    """Make a folder and its parents, durably."""
    if not folder.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
        _sync_folder(folder.parent)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write into an error that names the file."""
    try:
        yield
    except FileError:
        raise
    except OSError as error:
        raise FileError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Check that the disk has room and that you can write there, or choose another place."
        ) from error


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the system's refusal to read, or text that is not UTF-8, into an error that names the file."""
    try:
        yield
    except FileError:
        raise
    except FileNotFoundError as error:
        raise FileError(f"{path} does not exist. Check the path.") from error
    except OSError as error:
        raise FileError(
            f"Cannot read {path}: {error.strerror or error}. Check that it is a file which you can read."
        ) from error
    except UnicodeDecodeError as error:
        raise FileError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from error


def _sync_folder(folder: Path) -> None:
    # A rename lasts only once its folder is synced. Windows and some network file systems cannot do that.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
