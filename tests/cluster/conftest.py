"""A real Dask scheduler and workers, each a process of its own, on loopback alone."""

import json
import os
import subprocess
import sys
import time

import pytest
from helpers import CHILD_ENVIRONMENT

USUAL_WORKERS = 2
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
# Dask's watch over itself would take a share of the cores from the other tests.
QUIET = {
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "10s",
}


class LoopbackCluster:
    """`address` or `client` is what to pass as `cluster`. A worker that dies stays dead.

    Each process has a folder of its own in `folder`, with its log, and can import the tests' shared modules.
    """

    def __init__(self, folder):
        self.folder, self._processes = folder, []

    def __enter__(self):
        from distributed import Client

        contact = self.folder / "scheduler.json"
        self.scheduler = self._start("dask_scheduler", "--port", "0", "--scheduler-file", contact)
        self.wait_until(lambda: contact.exists() and contact.read_text().rstrip().endswith("}"))
        self.address = json.loads(contact.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)
        return self

    def __exit__(self, *error):
        self.client.close()
        for process in self._processes:
            process.kill()
            process.wait()

    @property
    def workers(self):
        """The process of each worker that has joined and is alive, by its address."""
        joined = self.client.scheduler_info(n_workers=-1)["workers"]
        processes = {address: self._processes[int(facts["name"])] for address, facts in sorted(joined.items())}
        return {address: process for address, process in processes.items() if process.poll() is None}

    def start_workers(self, count=1, **variables):
        """Start workers with these environment variables, and return their addresses once they have joined."""
        options = self.address, "--no-nanny", "--nthreads", "1", "--memory-limit", "0"
        new = [self._start("dask_worker", *options, "--name", len(self._processes), **variables) for _ in range(count)]
        self.wait_until(lambda: set(new) <= set(self.workers.values()))
        return [address for address, process in self.workers.items() if process in new]

    def kill_worker(self, address=None):
        """`kill -9` a worker, by default the first, and wait until the scheduler knows."""
        address = address or next(iter(self.workers))
        self.workers[address].kill()
        self.wait_until(lambda: address not in self.client.nthreads())

    @staticmethod
    def wait_until(condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "the cluster did not get there"
            time.sleep(0.05)

    def _start(self, program, *options, **variables):
        home = self.folder / str(len(self._processes))
        home.mkdir()
        command = [sys.executable, "-m", f"distributed.cli.{program}", *map(str, options), *LOOPBACK]
        environment = os.environ | CHILD_ENVIRONMENT | QUIET | {"DASK_TEMPORARY_DIRECTORY": str(home)} | variables
        with (home / "log").open("w") as log:
            self._processes.append(subprocess.Popen(command, cwd=home, env=environment, stdout=log, stderr=log))
        return self._processes[-1]


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory):
    with LoopbackCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """The shared cluster, with two workers again, whatever the last test did to them."""
    for address in list(shared_cluster.workers)[USUAL_WORKERS:]:
        shared_cluster.kill_worker(address)
    shared_cluster.start_workers(USUAL_WORKERS - len(shared_cluster.workers))
    return shared_cluster


@pytest.fixture
def empty_cluster(tmp_path_factory):
    """A scheduler with no workers, for this test alone."""
    with LoopbackCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster
