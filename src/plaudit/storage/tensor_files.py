"""Named arrays and JSON facts in one checksummed safetensors file. Reading one never runs code."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from plaudit.core.errors import FileError
from plaudit.storage.atomic import PathLike, atomic_write, reading
from plaudit.storage.versions import FORMAT_VERSION, check_version, damaged

# One key only: safetensors orders several at random, and equal contents should make equal files.
METADATA_KEY = "plaudit"

# What taking apart JSON of an unexpected shape can raise.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


def write_tensors(path: PathLike, kind: str, arrays: dict[str, np.ndarray], facts: dict[str, Any]) -> None:
    """Write a file atomically. `kind` says what it is for, such as "policy"."""
    # safetensors copies raw memory, whatever an array's strides are.
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    header = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "checksum": _checksum(arrays, facts),
        "facts": facts,
    }
    atomic_write(path, safetensors.numpy.save(arrays, {METADATA_KEY: json.dumps(header)}))


def read_tensors(path: PathLike, kind: str) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays and the facts of a file, verified."""
    path = Path(path)
    with reading(path):
        path.open("rb").close()  # safetensors reports every failure to open as a missing file
        try:
            return _read(path, kind)
        except (safetensors.SafetensorError, *MALFORMED) as error:
            if zipfile.is_zipfile(path):
                raise FileError(
                    f"{path} is a zip archive, as Stable-Baselines3 and PyTorch write, not a plaudit {kind} "
                    "file. Load it with the library that wrote it, or give a file from a plaudit run."
                ) from None
            raise damaged(path, error) from error


def _read(path: Path, kind: str) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    # safetensors checks the sizes that a header claims against the file's, before it allocates anything.
    with safetensors.safe_open(path, framework="numpy") as file:
        metadata = file.metadata() or {}
        if METADATA_KEY not in metadata:
            raise damaged(path, "it is a safetensors file without plaudit's header")
        header = json.loads(metadata[METADATA_KEY])
        check_version(path, header["format_version"])
        if header["kind"] != kind:
            raise FileError(f"{path} is a {header['kind']} file, not a {kind} file. Give a {kind} file.")
        arrays = {name: file.get_tensor(name) for name in sorted(file.keys())}
    if header["checksum"] != _checksum(arrays, header["facts"]):
        raise damaged(path, "its checksum does not match")
    return arrays, header["facts"]


def _checksum(arrays: dict[str, np.ndarray], facts: dict[str, Any]) -> int:
    # It guards against accidents, not forgery, so the fastest will do.
    names = sorted(arrays)
    layout = [[name, arrays[name].dtype.name, arrays[name].shape] for name in names]
    checksum = zlib.crc32(json.dumps([layout, facts]).encode())
    for name in names:
        checksum = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, checksum)
    return checksum
