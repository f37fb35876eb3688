"""Studies and searches in real worker processes."""

import json
import os
import signal
import time
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import SMALL, weights
from study_envs import HOST_RUN, Eventful
from toy_hosts import Walk

import plaudit
from plaudit.cli.main import main
from plaudit.storage.metrics_file import read_metrics
from plaudit.studies.execution.pool import Pool

PPO_FLAGS = "--no-preset --steps 384 --eval-episodes 2 --quiet " + " ".join(
    f"--{name} {value}" for name, value in SMALL["ppo"].items()
)


@pytest.fixture(scope="module")
def pool():
    with closing(Pool(1)) as pool:
        yield pool


@pytest.fixture
def shared_worker(pool, monkeypatch):
    """Starting a worker is most of a small study's cost."""
    for module in ("comparing", "tuning.api"):
        monkeypatch.setattr(f"plaudit.studies.{module}.hire", lambda *_: nullcontext(pool))


def test_the_commands_train_skip_what_is_done_and_hand_on_tuned_settings(shared_worker, capsys):
    search = "--trials 2 --seeds 2 --check-seeds 2 --only learning_rate gamma --out search"
    assert main(f"tune ppo CartPole-v1 {search} {PPO_FLAGS}".split()) == 0
    assert "On 2 fresh seeds" in capsys.readouterr().out
    winner = max(json.loads(Path("search/search.json").read_text())["trials"], key=lambda trial: trial["score"])
    assert Path(f"search/check/trial-{winner['number']}/CartPole-v1/seeds-100-101/done").exists()

    line = "compare ppo --env CartPole-v1 --config search/tuned.yaml --eval-episodes 2 --out study"
    assert main(f"{line} --seeds 2".split()) == 0
    first, trial = Path("study/ppo/CartPole-v1/seeds-0-1"), Path(f"search/trials/{winner['number']}/seeds-0-1")
    assert (weights(plaudit.load(first / "seed-1")) == weights(plaudit.load(trial / "seed-1"))).all()

    written = (first / "config.json").stat().st_mtime_ns
    assert main(f"{line} --seeds 4".split()) == 0
    assert "2 runs to train in study; 2 done already" in capsys.readouterr().err
    assert (first / "config.json").stat().st_mtime_ns == written
    assert len(Path("study/results.csv").read_text().splitlines()) == 1 + 4


def test_a_seed_that_diverges_is_marked_and_does_not_take_its_batch_with_it(shared_worker):
    class Unlucky(plaudit.A2C):
        def init(self, spaces, rng):
            is_doomed = rng.bit_generator.seed_seq.entropy == 1
            return super().init(spaces, rng)._replace(extra=np.float32(np.nan if is_doomed else 0))

        def update(self, state, batch, key):
            return plaudit.A2C.update(self.with_values(learning_rate=state.extra), state, batch, key)

    study = plaudit.compare(Unlucky, "CartPole-v1", out="study", seeds=2, quiet=True, **HOST_RUN)
    assert len(study.failures) == 1
    assert study.failures[0].startswith("Unlucky on CartPole-v1, seed 1: Unlucky diverged")
    assert [row["seed"] for row in study.rows if row["finished"]] == [0]
    assert [(row["finished"], row["measure"]) for row in study.rows] == [(True, "evaluation"), (False, "diverged")]
    assert sorted(path.name for path in Path("study/Unlucky/CartPole-v1").iterdir()) == ["seed-0", "seed-1"]

    with pytest.raises(plaudit.DivergedError):
        plaudit.train(Unlucky, "CartPole-v1", out="run", seeds=2, quiet=True, **HOST_RUN)
    assert list(Path("run").rglob("diverged.txt")) == [Path("run/seed-1/diverged.txt")]


def test_a_failure_or_a_dead_worker_loses_nothing_else(shared_worker, tmp_path, capsys):
    def jam():
        raise KeyError("the valve is stuck")

    envs = {
        "jams": partial(Eventful, jam, tmp_path / "jammed"),
        "dies": partial(Eventful, partial(os._exit, 3), tmp_path / "died"),
        "plain": Walk,
    }
    study = plaudit.compare("a2c", envs, out="study", seeds=1, **HOST_RUN)
    assert "a2c on dies, seed 0: Its worker process exited with code 3" in capsys.readouterr().err
    assert len(study.failures) == 1
    assert "the valve is stuck" in study.failures[0]
    assert "in jam" in Path("study/a2c/jams/seed-0/error.txt").read_text()
    assert (weights(plaudit.load("study/a2c/dies/seed-0")) == weights(plaudit.load("study/a2c/plain/seed-0"))).all()

    study = plaudit.compare("a2c", envs, out="study", seeds=1, **HOST_RUN)
    assert not study.failures
    assert {row["env"]: row["steps"] for row in study.rows} == dict.fromkeys(envs, 120)
    assert not Path("study/a2c/jams/seed-0/error.txt").exists()


def test_ctrl_c_saves_and_leaves_no_child(tmp_path, request):
    def interrupt():
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(1)

    envs = {"stopped": partial(Eventful, interrupt, tmp_path / "once"), "plain": Walk}
    settings = HOST_RUN | {"save_every": 60, "steps": 2000, "log_every": 4}
    compare = partial(plaudit.compare, "a2c", envs, out="study", seeds=1, jobs=1, quiet=True, **settings)
    before = set(psutil.Process().children())
    with pytest.raises(KeyboardInterrupt):
        compare()
    assert set(psutil.Process().children()) <= before
    run = Path("study/a2c/stopped/seed-0")
    rows = read_metrics(run / "metrics.csv")
    assert 50 < rows[-1]["steps"] < 2000
    assert not Path("study/a2c/plain").exists()

    request.getfixturevalue("shared_worker")
    compare()
    assert read_metrics(run / "metrics.csv")[: len(rows)] == rows  # seconds too, so they were not done again
    assert (weights(plaudit.load(run)) == weights(plaudit.load("study/a2c/plain/seed-0"))).all()
