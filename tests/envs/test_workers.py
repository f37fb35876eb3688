import os
import signal
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
import toy_hosts
from toy_hosts import Masked, Trap, Walk, choices, play

from plaudit.core.errors import EnvError, UsageError
from plaudit.core.processes import Child, SharedArrays


@pytest.fixture
def new_children():
    before = set(psutil.Process().children())
    return lambda: set(psutil.Process().children()) - before


def start_script(folder, text):
    script = folder / "script.py"
    header = f"import sys; sys.path.append({str(Path(toy_hosts.__file__).parent)!r})\n"
    header += "from toy_hosts import *\nfrom plaudit.envs.sources import env_source\n"
    script.write_text(header + textwrap.dedent(text))
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, script], text=True, **pipes)


def test_results_do_not_depend_on_workers(open_envs, new_children):
    def run(n_workers):
        envs = open_envs(lambda: Walk(), 5, n_workers)
        record = play(envs, 30)
        paused = envs.step((np.zeros((5, 2), np.float32),), np.arange(5) % 2 == 0)
        assert len(new_children()) == n_workers
        return record, paused.valid.tolist(), paused.reward.tolist(), envs.reset().parts[0].tolist()

    assert run(0) == run(2)


def test_masks_cross_and_arrays_are_the_callers(open_envs):
    envs = open_envs(Masked, 2, 1, place="method")
    start = envs.reset()
    assert envs.step(choices(0, 0)).observation.mask.tolist() == [[False, True, True]] * 2
    assert start.mask.tolist() == [[True, False, True]] * 2


@pytest.mark.parametrize(
    ("how", "timeout", "words"),
    [
        ("exit", 300, r"step 1, worker 1 \(copy 1 of Trap\) exited with code 3"),
        ("hang", 1, r"step 1, worker 1 \(copy 1 of Trap\) gave no answer for 1 seconds"),
        ("raise", 300, r"Trap \(copy 1\), at step 1 .*valve is stuck"),
    ],
)
def test_a_failing_worker_is_named_and_no_child_is_left(open_envs, new_children, how, timeout, words):
    envs = open_envs(Trap, 2, 2, step_timeout=timeout, how=how)
    envs.reset()
    with pytest.raises(EnvError, match=words) as caught:
        envs.step(choices(0, 1))
    assert not new_children()
    if how == "raise":
        assert 'raise KeyError("the valve is stuck")' in str(caught.value.__cause__)


def test_a_factory_that_cannot_be_sent_says_so(open_envs):
    lock = threading.Lock()
    with pytest.raises(UsageError, match="cannot be pickled"):
        open_envs(lambda: lock and Walk(), 2, 2)


def test_a_child_shares_arrays_and_forwards_its_exception():
    def double(connection, shared):
        shared["values"][:] = 2 * connection.recv()
        connection.send("done")
        raise ZeroDivisionError("oh no")

    shared = SharedArrays({"values": ((3,), np.float32)})
    child = Child("doubler", double, shared)
    child.send(4)
    assert (child.receive(), shared["values"].tolist()) == ("done", [8, 8, 8])
    with pytest.raises(EnvError, match="doubler raised ZeroDivisionError: oh no"):
        child.receive()
    child.close()


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
def test_workers_outlive_the_signals_that_ask_for_a_checkpoint(open_envs, new_children):
    envs = open_envs(Walk, 1, 1)
    (worker,) = new_children()
    os.kill(worker.pid, signal.SIGINT)
    os.kill(worker.pid, signal.SIGTERM)
    assert play(envs, 5) == play(open_envs(Walk), 5)


def test_a_script_needs_no_main_guard_and_may_register_its_own_id(tmp_path):
    script = start_script(
        tmp_path,
        """
        class Mine(Walk):
            pass
        gymnasium.register("Mine-v0", entry_point=Mine)
        print("once")
        for env in ("Mine-v0", lambda: gymnasium.make("Mine-v0", disable_env_checker=True)):
            source = env_source(env)
            assert play(source.open(2, seed(), 1), 5) == play(source.open(2, seed(), 0), 5)
        left_open = source.open(2, seed(), 1)
        """,
    )
    assert script.communicate(timeout=120) == ("once\n", "")
    assert script.returncode == 0


def test_a_busy_worker_does_not_outlive_a_killed_parent(tmp_path):
    script = start_script(
        tmp_path,
        """
        class Stuck(Counter):
            def step(self, action):
                print(os.getpid(), flush=True)
                time.sleep(600)
        play(env_source(Stuck).open(1, seed(), 1), 1)
        """,
    )
    worker = psutil.Process(int(script.stdout.readline()))
    if sys.platform == "linux":
        assert not [region for region in worker.memory_maps() if region.path.startswith("/dev/shm")]
    script.kill()
    assert script.communicate(timeout=60) == ("", "")  # the pipes close only when the worker has gone
