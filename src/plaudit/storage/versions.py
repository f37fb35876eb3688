"""The version of the formats in docs/format.md, and what to say of a file that does not follow them."""

from pathlib import Path

from plaudit.core.errors import FileError

FORMAT_VERSION = 1


def check_version(path: Path, version: object) -> None:
    """Refuse a file whose `format_version` this plaudit cannot read."""
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise FileError(
            f"{path} was written by a newer plaudit: it has format version {version}, "
            f"and this one reads version {FORMAT_VERSION}. Upgrade plaudit."
        )
    if version != FORMAT_VERSION:
        raise damaged(path, "it has no valid format version")


def damaged(path: Path, reason: object) -> FileError:
    """The error for a file that is not as plaudit wrote it."""
    return FileError(
        f"{path} is damaged, or was not written by plaudit ({reason}). Check the path, or restore the file from a copy."
    )
