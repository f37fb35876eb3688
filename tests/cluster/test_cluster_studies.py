"""Studies on a real cluster, whose workers have folders of their own."""

import os
import signal
import time
from collections import Counter
from functools import partial
from pathlib import Path

import psutil
import pytest
from helpers import weights, without_seconds
from study_envs import HOST_RUN, Eventful

import plaudit
from plaudit.storage.metrics_file import read_metrics


def test_a_killed_worker_and_a_stopped_client_change_no_result(cluster, tmp_path, capsys):
    client_pid, log = os.getpid(), tmp_path / "steps"

    def kill_dask_worker():
        """Once the client has a checkpoint from well into the run."""
        metrics = tmp_path / "far/a2c/killed/seed-0/metrics.csv"
        while not (metrics.exists() and len(read_metrics(metrics)) > 10):
            time.sleep(0.05)
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(60)

    def interrupt_client():
        os.kill(client_pid, signal.SIGINT)
        time.sleep(2)

    envs = {"killed": partial(Eventful, kill_dask_worker, tmp_path / "killed", log)}
    compare = partial(plaudit.compare, "a2c", seeds=1, quiet=True, **HOST_RUN)
    assert not compare(envs, out="far", cluster=cluster.address).failures
    assert "was lost. It goes on from its checkpoint" in capsys.readouterr().err
    assert len(cluster.workers) == 1
    first, second = Counter(log.read_text().split()).items()
    assert first[1] == 60
    assert second[1] < 120  # evaluation included, so it did not start again
    cluster.wait_until(
        lambda: not psutil.pid_exists(int(first[0])) or psutil.Process(int(first[0])).status() == "zombie"
    )

    envs["stopped"] = partial(Eventful, interrupt_client, tmp_path / "stopped")
    with pytest.raises(KeyboardInterrupt):
        compare(envs, out="far", cluster=cluster.client)
    assert not Path("far/a2c/stopped/seed-0/done").exists()
    assert read_metrics("far/a2c/stopped/seed-0/metrics.csv")[-1]["steps"] >= 56

    # What began on the cluster ends here, beside a run that was never there.
    compare(envs | {"home": Eventful}, out="far", jobs=1)
    for name in ("killed", "stopped"):
        there, here = (Path("far/a2c", each, "seed-0") for each in (name, "home"))
        assert (weights(plaudit.load(there)) == weights(plaudit.load(here))).all()
        assert without_seconds(read_metrics(there / "metrics.csv")) == without_seconds(
            read_metrics(here / "metrics.csv")
        )


def test_a_worker_that_lacks_the_environment_is_named(cluster, tmp_path, monkeypatch):
    Path("only_here.py").write_text("from toy_hosts import Walk\nclass Mine(Walk): ...")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(plaudit.ClusterError, match=r"worker at tcp://127\.0\.0\.1.* No module named 'only_here'"):
        plaudit.compare("a2c", __import__("only_here").Mine, out="study", jobs=1, cluster=cluster.client)
