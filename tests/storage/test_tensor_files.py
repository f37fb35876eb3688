import json
import os
import pickle
import stat
import struct
import zipfile

import numpy as np
import pytest
import safetensors.numpy

from plaudit.core.errors import FileError
from plaudit.storage.atomic import atomic_write
from plaudit.storage.tensor_files import read_tensors, write_tensors

GRID = np.arange(12, dtype=np.float32).reshape(3, 4)
ARRAYS = {
    "transposed": GRID.T,
    "strided": GRID[::-1, ::2],
    "broadcast": np.broadcast_to(np.int64(7), (2, 3)),
    "scalar": np.array(2.5),
    "numpy scalar": np.uint32(9),
    "empty": np.zeros((0, 3), np.uint8),
    "flags": np.array([True, False, True]),
}
FACTS = {
    "generator": 2**127 + 1,
    "best": -np.inf,
    "name": "Pendel-ü",
    "nested": {"b": [0.1, None], "a": True},
}


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "weights.safetensors"
    write_tensors(path, "policy", {"w": GRID}, {"step": 40})
    return path


def edit_header(path, old, new):
    contents = path.read_bytes()
    (length,) = struct.unpack("<Q", contents[:8])
    header = contents[8 : 8 + length]
    assert old in header
    header = header.replace(old, new)
    path.write_bytes(struct.pack("<Q", len(header)) + header + contents[8 + length :])


def test_awkward_arrays_and_facts_come_back_without_pickle(path, monkeypatch):
    write_tensors(path, "policy", ARRAYS, FACTS)
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(pickle, name, None)
    arrays, facts = read_tensors(path, "policy")
    assert facts == FACTS
    assert arrays.keys() == ARRAYS.keys()
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(arrays[name], array, strict=True)


def test_equal_contents_make_equal_files(tmp_path):
    write_tensors(tmp_path / "a", "policy", ARRAYS, FACTS)
    write_tensors(tmp_path / "b", "policy", dict(reversed(ARRAYS.items())), FACTS)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_every_changed_byte_and_every_truncation_is_noticed(path):
    whole = path.read_bytes()
    for position, byte in enumerate(whole):
        for contents in (whole[:position], whole[:position] + bytes([byte ^ 1]) + whole[position + 1 :]):
            path.write_bytes(contents)
            with pytest.raises(FileError, match=path.name):
                read_tensors(path, "policy")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"[3,4]", b"[4,3]", "checksum"),
        (b"F32", b"I32", "checksum"),
        (b"[3,4]", b"[3000000000,4000000000]", "damaged"),
        (b'"F32","shape":[3,4]', b'"BF16","shape":[3,8]', "damaged"),
        (b'version\\": 1', b'version\\": 2', "newer plaudit.*Upgrade"),
        (b"policy", b"checkpoint", "checkpoint file, not a policy file"),
        (b"40", b"[" * 100_000, "damaged"),
    ],
    ids=["shape", "dtype", "absurd", "exotic", "newer", "kind", "deep"],
)
def test_a_changed_header_is_refused(path, old, new, message):
    edit_header(path, old, new)
    with pytest.raises(FileError, match=f"{path.name}.*{message}"):
        read_tensors(path, "policy")


def test_foreign_files_are_named(tmp_path):
    safetensors.numpy.save_file({"w": GRID}, tmp_path / "other.safetensors")
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr("data", json.dumps({}))
    (tmp_path / "huge").write_bytes(struct.pack("<Q", 2**60) + b"{}")
    (tmp_path / "folder").mkdir()
    expected = {
        "other.safetensors": "without plaudit's header",
        "model.zip": "Stable-Baselines3",
        "huge": "damaged",
        "folder": "Check that it is a file",
        "absent": "does not exist",
    }
    for name, message in expected.items():
        with pytest.raises(FileError, match=f"{name}.*{message}"):
            read_tensors(tmp_path / name, "policy")


def test_a_full_disk_leaves_the_old_file_and_nothing_else(path, full_disk):
    with pytest.raises(FileError, match=f"{path.name}.*room"), full_disk(1000):
        write_tensors(path, "policy", {"w": np.zeros(1000)}, {})
    assert read_tensors(path, "policy")[1] == {"step": 40}
    assert list(path.parent.iterdir()) == [path]


def test_permissions_follow_the_umask(path):
    before = os.umask(0o027)
    try:
        write_tensors(path, "policy", {}, {})
    finally:
        os.umask(before)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_the_file_is_synced_before_it_appears_and_its_folder_after(tmp_path, monkeypatch):
    path, syncs = tmp_path / "file", []
    monkeypatch.setattr(os, "fsync", lambda fd: syncs.append((stat.S_ISDIR(os.fstat(fd).st_mode), path.exists())))
    atomic_write(path, b"contents")
    assert syncs == [(False, False), (True, True)]
