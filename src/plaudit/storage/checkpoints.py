"""A run's last checkpoint, which is whole whenever the process dies.

A save first writes its data under new names, then replaces the index that lists them, and only then deletes
what the old index listed. Replacing the index is one atomic rename, so the folder always holds either the
old checkpoint or the new.

A ring, such as a replay, is stored in *segments*: the rows from `start` up to `stop`, counted from the first
ever written. A row never changes, so a save writes only the segments that are new.
"""

import math
import re
import secrets
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import psutil

from plaudit.core.errors import FileError
from plaudit.core.records import Ring, Snapshot
from plaudit.storage.atomic import PARTIAL_FILES, PathLike, writing
from plaudit.storage.tensor_files import MALFORMED, read_tensors, write_tensors
from plaudit.storage.versions import damaged

INDEX_FILE = "index.safetensors"
DATA_FILE = re.compile(r"(state|rows)-[0-9a-f]{16}\.safetensors")
# The oldest segment stays until its last row is overwritten, so a segment's size is what the disk wastes.
FEWEST_SEGMENTS = 8
LARGEST_SEGMENT_BYTES = 16 * 2**20

Layout: TypeAlias = dict[str, list[Any]]  # for each of a ring's arrays, [dtype, shape]


class Segment(NamedTuple):
    file: str
    start: int
    stop: int


class StoredRing(NamedTuple):
    layout: Layout
    written: int
    segments: list[Segment]


class Index(NamedTuple):
    state: str
    rings: dict[str, StoredRing]

    @property
    def files(self) -> set[str]:
        return {self.state, *(segment.file for ring in self.rings.values() for segment in ring.segments)}


class Checkpoints:
    """The folder in which one run keeps its checkpoint."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        self._index_path = self.folder / INDEX_FILE
        # Stored rows are reused only if they are known to be this run's: it loaded or saved them.
        self._owns_rows = False
        self._amendments = 0

    def exists(self) -> bool:
        return self._index_path.exists()

    def distrust_rows(self) -> None:
        """Have the next save write every row of the rings, because some stored ones have been changed."""
        self._owns_rows = False

    def save(self, snapshot: Snapshot) -> None:
        """Replace the checkpoint. If this fails, the old one stays."""
        if (amendments := sum(ring.amendments for ring in snapshot.rings.values())) != self._amendments:
            self._amendments = amendments
            self.distrust_rows()
        previous = self._remove_unlisted()
        stored = previous.rings if previous and self._owns_rows else {}
        try:
            rings = {name: self._write_ring(ring, stored.get(name)) for name, ring in snapshot.rings.items()}
            state = self._write("state", snapshot.arrays, snapshot.facts)
            listing = {"state": state, "rings": {name: ring._asdict() for name, ring in rings.items()}}
            write_tensors(self._index_path, "checkpoint index", {}, listing)
            self._owns_rows = True
        finally:
            self._remove_unlisted()

    def load(self) -> Snapshot | None:
        """The last checkpoint, or None if there has been none."""
        index = self._read_index()
        if index is None:
            return None
        arrays, facts = self._read("state", index.state)
        try:
            self._check_memory(index)
            rings = {name: self._read_ring(ring) for name, ring in index.rings.items()}
        except MALFORMED as error:
            raise damaged(self._index_path, error) from error
        self._owns_rows = True
        return Snapshot(arrays, facts, rings)

    def _write_ring(self, ring: Ring, stored: StoredRing | None) -> StoredRing:
        layout: Layout = {name: [array.dtype.name, list(array.shape)] for name, array in ring.arrays.items()}
        capacity, written = _capacity(layout), int(ring.written)
        oldest = max(0, written - capacity)
        most_rows = max(1, min(capacity // FEWEST_SEGMENTS, LARGEST_SEGMENT_BYTES * capacity // _bytes(layout)))

        segments = []
        if stored and stored.layout == layout and stored.written <= written:
            segments = [segment for segment in stored.segments if segment.stop > oldest]
        first = segments[-1].stop if segments else oldest
        # The new rows absorb earlier segments of about their size. As with the carries of a binary counter,
        # few segments remain, and each row is rewritten only a few times.
        while segments and written - segments[-1].start <= min(most_rows, 3 * (written - first)):
            first = segments.pop().start

        for start in range(first, written, most_rows):
            stop = min(start + most_rows, written)
            positions = np.arange(start, stop) % capacity
            rows = {name: array[positions] for name, array in ring.arrays.items()}
            segments.append(Segment(self._write("rows", rows, {}), start, stop))
        return StoredRing(layout, written, segments)

    def _read_ring(self, stored: StoredRing) -> Ring:
        capacity = _capacity(stored.layout)
        arrays = {name: np.zeros(shape, dtype) for name, (dtype, shape) in stored.layout.items()}
        reached = max(0, stored.written - capacity)
        for file, start, stop in stored.segments:  # oldest first, so that newer rows overwrite older
            rows, _ = self._read("rows", file)
            for name, array in arrays.items():
                if not start <= reached < stop or rows[name].shape != (stop - start, *array.shape[1:]):
                    raise ValueError(f"{file} does not hold the rows that come next")
                array[np.arange(start, stop) % capacity] = rows[name]
            reached = stop
        if reached != stored.written:
            raise ValueError("it does not list every row")
        return Ring(arrays, stored.written)

    def _check_memory(self, index: Index) -> None:
        needed = sum(_bytes(ring.layout) for ring in index.rings.values())
        if needed > psutil.virtual_memory().total + psutil.swap_memory().total:
            raise FileError(
                f"{self._index_path} describes a replay of {needed / 1e9:,.0f} GB, more than this machine's "
                "memory. Resume on a larger machine."
            )

    def _write(self, role: str, arrays: dict[str, np.ndarray], facts: dict[str, Any]) -> str:
        file = f"{role}-{secrets.token_hex(8)}.safetensors"
        write_tensors(self.folder / file, f"checkpoint {role}", arrays, facts)
        return file

    def _read(self, role: str, file: str) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        if not (self.folder / file).is_file():
            raise FileError(
                f"The checkpoint in {self.folder} lacks its file {file}. Copy the whole folder again, "
                "while no run is writing it, or delete it to train from the start."
            )
        return read_tensors(self.folder / file, f"checkpoint {role}")

    def _read_index(self) -> Index | None:
        if not self._index_path.exists():
            return None
        _, listing = read_tensors(self._index_path, "checkpoint index")
        try:
            rings = {
                name: StoredRing(ring["layout"], ring["written"], [Segment(*s) for s in ring["segments"]])
                for name, ring in listing["rings"].items()
            }
            index = Index(listing["state"], rings)
            if not all(DATA_FILE.fullmatch(file) for file in index.files):
                raise ValueError("it lists a file that is no part of a checkpoint")
        except MALFORMED as error:
            raise damaged(self._index_path, error) from error
        return index

    def _remove_unlisted(self) -> Index | None:
        """Delete what older, failed and killed saves wrote. Return the index, if the checkpoint is whole."""
        try:
            index = self._read_index()
        except FileError:
            return None  # a save is the cure for a damaged index, so it must not stop one
        listed = index.files if index else set()
        with writing(self.folder):
            present = {path.name for path in self.folder.glob("*") if DATA_FILE.fullmatch(path.name)}
            for path in [
                *self.folder.glob(PARTIAL_FILES),
                *(self.folder / file for file in present - listed),
            ]:
                path.unlink()
        return index if listed <= present else None


def _capacity(layout: Layout) -> int:
    (capacity,) = {shape[0] for _, shape in layout.values()}
    if capacity < 1:
        raise ValueError("a ring has no rows")
    return capacity


def _bytes(layout: Layout) -> int:
    return sum(np.dtype(dtype).itemsize * math.prod(map(int, shape)) for dtype, shape in layout.values())
