import os
import threading
from functools import partial

import gymnasium
import numpy as np
import pytest
import toy_hosts
from toy_hosts import Walk, play

from plaudit.envs import placement
from plaudit.envs.isolation import constants_of
from plaudit.envs.local import LocalEnvs
from plaudit.envs.workers import WorkerEnvs

SLOW = 0.001
LOG = []
RESETS = 0


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(placement, "usable_cores", lambda: 2)


@pytest.mark.parametrize(
    ("seconds", "n_envs", "steps", "cores", "processes"),
    [
        (1e-3, 8, 10_000, 2, 2),
        (1e-3, 8, 100, 2, 1),  # too short a job
        (1e-5, 8, 10**7, 2, 1),  # too cheap a step
        (1e-5, 256, 10**7, 4, 4),
        (1e-2, 8, 10**7, 7, 4),  # seven would be no faster than four
        (0.0, 8, 10**7, 2, 1),
    ],
)
def test_the_number_of_processes(seconds, n_envs, steps, cores, processes):
    assert placement.count_processes(seconds, n_envs, steps, cores) == processes


def test_a_slow_environment_gets_workers_and_the_same_results(open_envs):
    envs = open_envs(lambda: Walk(SLOW), 4, None)
    assert isinstance(envs, WorkerEnvs)
    assert play(envs, 20) == play(open_envs(Walk, 4), 20)


def test_a_worker_that_cannot_start_is_done_without(open_envs):
    parent = os.getpid()
    envs = open_envs(lambda: Walk(SLOW) if os.getpid() == parent else 1 / 0, 4, None)
    assert play(envs, 3) == play(open_envs(Walk, 4), 3)


def test_a_module_that_the_script_has_changed_stays_here(open_envs, monkeypatch):
    monkeypatch.setattr(toy_hosts.Walk.__init__, "__defaults__", (SLOW, True))
    assert isinstance(open_envs(Walk, 4, None), LocalEnvs)


def test_the_global_generator_stays_here_and_is_not_disturbed(open_envs):
    def make():
        return gymnasium.wrappers.TransformReward(Walk(SLOW), lambda _: np.random.random())

    def run(n_workers):
        np.random.seed(0)
        return play(open_envs(make, 4, n_workers), 3)

    assert run(None) == run(0)


class Logs(Walk):
    def close(self):
        LOG.append(self.position)


class CountsInGlobal(Walk):
    def close(self):
        global RESETS
        RESETS += 1


class CountsInClass(Walk):
    closes = 0

    def close(self):
        type(self).closes += 1


def closing_over(value):
    return lambda: Walk(value)


@pytest.mark.parametrize(
    "factory",
    [
        Logs,
        CountsInGlobal,
        CountsInClass,
        lambda: Logs(),
        closing_over([]),
        closing_over([].append),
        closing_over(threading.Lock()),
        partial(Walk, seconds={"calls": 0}),
    ],
)
def test_a_factory_that_shares_something_changeable_is_not_isolated(factory):
    assert constants_of(factory) is None


@pytest.mark.parametrize(
    "factory", [Walk, closing_over((1, "a")), partial(Walk, seconds=2), lambda: gymnasium.make("CartPole-v1")]
)
def test_a_factory_of_constants_is_isolated(factory):
    assert constants_of(factory) is not None
