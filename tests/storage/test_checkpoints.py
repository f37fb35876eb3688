import itertools
import os
import shutil
import signal
import weakref

import numpy as np
import pytest

from plaudit.core.errors import FileError
from plaudit.core.records import Ring, Snapshot
from plaudit.storage import checkpoints as checkpoints_module
from plaudit.storage.checkpoints import Checkpoints
from plaudit.storage.tensor_files import read_tensors, write_tensors

ROW_BYTES = 8 * 32 + 1


@pytest.fixture(autouse=True)
def quick_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def snapshot_at(written, capacity=1000, offset=1):
    """A snapshot whose every row says which row it is."""
    numbers = np.arange(max(0, written - capacity), written)
    arrays = {"observation": np.zeros((capacity, 32), np.int64), "done": np.zeros(capacity, bool)}
    arrays["observation"][numbers % capacity] = numbers[:, None] + offset
    arrays["done"][numbers % capacity] = numbers % 3 == 0
    return Snapshot({"w": np.full(3, written)}, {"steps": written}, {"replay": Ring(arrays, written)})


def assert_holds(folder, snapshot):
    np.testing.assert_equal(Checkpoints(folder).load(), snapshot)


def sizes(folder):
    return {path.name: path.stat().st_size for path in folder.iterdir()}


def test_there_is_none_before_the_first_save(tmp_path):
    assert Checkpoints(tmp_path / "checkpoint").load() is None


@pytest.mark.parametrize("capacity", [1, 7, 100])
def test_every_save_can_be_loaded_and_continued(tmp_path, capacity):
    generator, written = np.random.default_rng(0), 0
    for _ in range(60):
        checkpoints = Checkpoints(tmp_path)
        checkpoints.load()
        checkpoints.save(snapshot_at(written, capacity))
        assert_holds(tmp_path, snapshot_at(written, capacity))
        written += int(generator.choice([0, 1, 1, 2, 3, 5, 11, capacity, 2 * capacity + 1]))


@pytest.mark.parametrize("stride", [3, 40, 130])
def test_saves_write_little_and_the_folder_stays_small(tmp_path, stride):
    checkpoints, seen = Checkpoints(tmp_path), {}
    for written in range(stride, 1500, stride):
        checkpoints.save(snapshot_at(written))
        now = sizes(tmp_path)
        new_bytes = sum(size for name, size in now.items() if name not in seen)
        assert new_bytes < 0.16 * 1000 * ROW_BYTES
        assert len(now) <= 24
        assert sum(now.values()) < 1.2 * min(written, 1000) * ROW_BYTES + 10_000
        seen = now
    assert_holds(tmp_path, snapshot_at(written))


def test_rows_of_another_run_are_never_reused(tmp_path):
    Checkpoints(tmp_path).save(snapshot_at(500, offset=77))
    checkpoints = Checkpoints(tmp_path)
    for snapshot in (snapshot_at(600), snapshot_at(300, offset=5), snapshot_at(400, capacity=350)):
        checkpoints.save(snapshot)
        assert_holds(tmp_path, snapshot)


@pytest.mark.parametrize(
    "harm",
    [
        shutil.rmtree,
        lambda folder: next(folder.glob("rows-*")).unlink(),
        lambda folder: (folder / "index.safetensors").write_bytes(b"junk"),
    ],
)
def test_the_next_save_mends_a_folder_that_was_harmed(tmp_path, harm):
    checkpoints = Checkpoints(tmp_path)
    checkpoints.save(snapshot_at(500))
    harm(tmp_path)
    checkpoints.save(snapshot_at(510))
    assert_holds(tmp_path, snapshot_at(510))


def test_no_reference_to_live_buffers_is_kept(tmp_path):
    checkpoints, snapshot = Checkpoints(tmp_path), snapshot_at(10)
    references = [weakref.ref(snapshot.arrays["w"]), weakref.ref(snapshot.rings["replay"].arrays["done"])]
    checkpoints.save(snapshot)
    del snapshot
    assert [reference() for reference in references] == [None, None]


def test_a_full_disk_keeps_the_last_checkpoint_and_frees_what_it_took(tmp_path, full_disk):
    checkpoints = Checkpoints(tmp_path)
    checkpoints.save(snapshot_at(900))
    before = sizes(tmp_path)
    with pytest.raises(FileError, match="room"), full_disk(100_000):  # the rows fit; the state does not
        checkpoints.save(snapshot_at(1400)._replace(arrays={"w": np.zeros(100_000)}))
    assert sizes(tmp_path) == before
    assert_holds(tmp_path, snapshot_at(900))
    checkpoints.save(snapshot_at(1500))
    assert_holds(tmp_path, snapshot_at(1500))


def test_an_interrupt_just_after_the_index_is_replaced_keeps_the_new_checkpoint(tmp_path, monkeypatch):
    def write_then_interrupt(path, *rest):
        write_tensors(path, *rest)
        if path.name == "index.safetensors":
            raise KeyboardInterrupt

    checkpoints = Checkpoints(tmp_path)
    checkpoints.save(snapshot_at(10))
    monkeypatch.setattr(checkpoints_module, "write_tensors", write_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        checkpoints.save(snapshot_at(30))
    assert_holds(tmp_path, snapshot_at(30))


# For each folder named on its input, a child saves a checkpoint there, and is killed before the given
# opening, renaming or deleting of a file.
KILLER = """
    import itertools, os, signal, sys
    from plaudit.storage.checkpoints import Checkpoints

    snapshot = Checkpoints(sys.argv[1]).load()
    for line in sys.stdin:
        fatal, folder = line.strip().split(" ", 1)
        if not os.fork():
            checkpoints, operations = Checkpoints(folder), itertools.count()
            checkpoints.load()

            def watch(event, arguments):
                if event in ("open", "os.rename", "os.remove") and next(operations) == int(fatal):
                    os.kill(os.getpid(), signal.SIGKILL)

            sys.addaudithook(watch)
            checkpoints.save(snapshot)
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")
@pytest.mark.parametrize(("old", "new"), [(None, 200), (950, 1200)])
def test_kill_9_at_every_moment_of_a_save(tmp_path, start_python, old, new):
    Checkpoints(tmp_path / "new").save(snapshot_at(new))
    killer, survivors = start_python(KILLER, tmp_path / "new"), set()
    for moment in itertools.count():
        folder = tmp_path / str(moment)
        if old:
            Checkpoints(folder).save(snapshot_at(old))
        print(moment, folder, file=killer.stdin, flush=True)
        exit_code = int(killer.stdout.readline())
        if exit_code == 0:
            break
        assert exit_code == -signal.SIGKILL

        checkpoints = Checkpoints(folder)
        loaded = checkpoints.load()
        steps = loaded and loaded.facts["steps"]
        np.testing.assert_equal(loaded, steps and snapshot_at(steps))
        survivors.add(steps)

        checkpoints.save(snapshot_at(1300))
        assert_holds(folder, snapshot_at(1300))
        _, index = read_tensors(folder / "index.safetensors", "checkpoint index")
        assert len(sizes(folder)) == len(index["rings"]["replay"]["segments"]) + 2
    assert survivors == {old, new}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda index, ring: index.update(state="../precious.safetensors"), "no part of a checkpoint"),
        (lambda index, ring: ring["segments"].append(["../precious.safetensors", 0, 1]), "no part of"),
        (lambda index, ring: ring["layout"].update(observation=["int64", [1000, 10**12]]), "memory"),
        (lambda index, ring: ring["layout"].update(observation=["int64", "wide"]), "damaged"),
        (lambda index, ring: ring["segments"][0].__setitem__(2, 10**12), "damaged"),
        (lambda index, ring: ring["segments"].pop(1), "damaged"),
        (lambda index, ring: ring["segments"].pop(), "every row"),
        (lambda index, ring: index.pop("rings"), "damaged"),
    ],
)
def test_an_index_that_is_wrong_is_refused_and_harms_nothing(tmp_path, change, message):
    folder, precious = tmp_path / "checkpoint", tmp_path / "precious.safetensors"
    write_tensors(precious, "checkpoint state", {}, {})
    checkpoints = Checkpoints(folder)
    checkpoints.save(snapshot_at(500))
    (folder / "notes.txt").write_text("mine")
    _, index = read_tensors(folder / "index.safetensors", "checkpoint index")
    change(index, index["rings"]["replay"])
    write_tensors(folder / "index.safetensors", "checkpoint index", {}, index)

    with pytest.raises(FileError, match=f"index.safetensors.*{message}"):
        Checkpoints(folder).load()
    Checkpoints(folder).save(snapshot_at(10))
    assert precious.exists()
    assert (folder / "notes.txt").exists()


def test_a_damaged_or_missing_segment_is_named(tmp_path):
    Checkpoints(tmp_path).save(snapshot_at(500))
    segment = next(tmp_path.glob("rows-*"))
    segment.write_bytes(segment.read_bytes()[:-1] + b"\x07")
    with pytest.raises(FileError, match=f"{segment.name} is damaged"):
        Checkpoints(tmp_path).load()
    segment.unlink()
    with pytest.raises(FileError, match=f"lacks its file {segment.name}"):
        Checkpoints(tmp_path).load()
