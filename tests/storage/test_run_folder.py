import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from plaudit.core.errors import FileError
from plaudit.storage.run_folder import RunFolder, fresh_folder

CONFIG = {"algorithm": "ppo"}
STORED = {"format_version": 1, **CONFIG}


def test_create_then_open(tmp_path):
    folder = RunFolder(tmp_path / "runs" / "first")
    folder.create(CONFIG)
    assert RunFolder(folder.path).read_config() == STORED
    folder.seed_folder(3).write_config(CONFIG)
    folder.close()
    folder.close()

    leftovers = [folder.path / ".plaudit-12.partial", folder.path / "seed-3" / ".plaudit-34.partial"]
    for leftover in leftovers:
        leftover.touch()
    assert folder.open() == STORED
    assert not any(leftover.exists() for leftover in leftovers)
    folder.close()


def test_a_run_is_never_overwritten(tmp_path):
    RunFolder(tmp_path).write_config(CONFIG)
    refused = RunFolder(tmp_path)
    with pytest.raises(FileError, match=f"another folder.*plaudit resume {tmp_path}"):
        refused.create({"algorithm": "sac"})
    assert RunFolder(tmp_path).open() == STORED


@pytest.mark.parametrize("name", ["metrics.csv", "policy.safetensors", "best.safetensors", "checkpoint", "seed-0"])
def test_files_that_a_run_would_overwrite_are_refused(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(FileError, match=f"{name}.*another folder"):
        RunFolder(tmp_path).create(CONFIG)


def test_other_files_are_no_obstacle(tmp_path):
    (tmp_path / "slurm.out").write_text("mine")
    RunFolder(tmp_path).create(CONFIG)
    assert RunFolder(tmp_path).read_config() == STORED


def test_a_place_that_cannot_hold_a_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(FileError, match="file is a file"):
        RunFolder(tmp_path / "file").create(CONFIG)
    with pytest.raises(FileError, match=r"Cannot write .*below"):
        RunFolder(tmp_path / "file" / "below").create(CONFIG)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (None, "is not a run"),
        (b'{"format_version": 1, "alg', "config.json is damaged"),
        (b"[1]", "config.json is damaged"),
        (b'{"model_type": "bert"}', "not written by plaudit"),
        (b"\xff\xfe{", "config.json is not UTF-8"),
        (b'{"format_version": 2}', "config.json was written by a newer plaudit"),
    ],
)
def test_open_explains_what_is_wrong(tmp_path, contents, message):
    if contents:
        (tmp_path / "config.json").write_bytes(contents)
    with pytest.raises(FileError, match=message):
        RunFolder(tmp_path).open()
    assert not (tmp_path / ".lock").exists()


def test_one_process_cannot_write_a_folder_twice(tmp_path):
    first = RunFolder(tmp_path)
    first.create(CONFIG)
    with pytest.raises(FileError, match="Another run is writing"):
        RunFolder(tmp_path).open()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(first.close).result()
    assert RunFolder(tmp_path).open() == STORED


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_the_lock_dies_with_its_process_although_children_live(tmp_path, start_python):
    script = """
        import os, subprocess, sys
        from plaudit.storage.run_folder import RunFolder

        folder = RunFolder(sys.argv[1])
        folder.create({"algorithm": "ppo"})
        if not os.fork():
            folder.close()  # must not unlock the parent's
            os._exit(0)
        os.wait()
        subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"], close_fds=False)
        if not os.fork():
            print("ready", flush=True)
        sys.stdin.read()
    """
    writer = start_python(script, tmp_path)
    assert writer.stdout.readline() == "ready\n"
    with pytest.raises(FileError, match="Another run is writing"):
        RunFolder(tmp_path).open()
    writer.kill()
    writer.wait()
    assert RunFolder(tmp_path).open() == STORED


def test_racers_get_a_fresh_folder_each(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        folders = list(pool.map(lambda _: fresh_folder(tmp_path / "runs", "ppo-CartPole-v1"), range(8)))
    assert {folder.name for folder in folders} == {"ppo-CartPole-v1"} | {f"ppo-CartPole-v1-{n}" for n in range(2, 9)}
    RunFolder(folders[0]).create(CONFIG)


@pytest.mark.parametrize(
    ("stem", "name"),
    [
        ("ppo-envpool:ALE/Pong-v5", "ppo-envpool-ALE-Pong-v5"),
        ("sac-<lambda>", "sac--lambda"),
        ("../..", "run"),
    ],
)
def test_stems_are_made_safe(tmp_path, stem, name):
    assert fresh_folder(tmp_path, stem) == tmp_path / name
