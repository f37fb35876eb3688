import os
import time
from pathlib import Path

import psutil
import pytest
from helpers import output_of, train
from toy_hosts import Counter

import plaudit


def in_one_worker(mishap):
    """A factory of environments, of which the first to be stepped meets with the mishap."""
    claim = Path("claimed").absolute()

    class Unlucky(Counter):
        def step(self, action):
            if not claim.exists():
                try:
                    claim.mkdir()
                except FileExistsError:
                    return super().step(action)
                mishap()
            return super().step(action)

    return lambda: Unlucky()


@pytest.fixture(autouse=True)
def no_child_is_left():
    before = set(psutil.Process().children())
    yield
    assert set(psutil.Process().children()) <= before


def test_a_stalled_worker_does_not_hold_up_the_rest():
    run = train("a3c", in_one_worker(lambda: time.sleep(10_000)), steps=4000, n_workers=2)
    assert run.steps == 4000
    assert {row["staleness"] for row in run.metrics} <= {0, None}  # only one was at work


def test_a_dead_worker_is_named():
    with pytest.raises(plaudit.EnvError, match=r"a3c worker \d of Unlucky exited with code 3"):
        train("a3c", in_one_worker(lambda: os._exit(3)), steps=10**9, n_workers=2)


def test_a_script_needs_no_main_guard_and_workers_overlap():
    Path("script.py").write_text("""
import gymnasium, plaudit
is_stale = lambda progress: bool(progress.metrics["staleness"])
run = plaudit.train("a3c", lambda: gymnasium.make("CartPole-v1"), steps=10**6, callback=is_stale, out="run")
again = plaudit.resume("run", lambda: gymnasium.make("CartPole-v1"), callback=lambda progress: True)
print(run.steps, again.steps)
""")
    first, second = map(int, output_of("script.py").split())
    assert first < second < 10**6
