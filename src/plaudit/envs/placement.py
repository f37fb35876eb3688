"""Chooses the number of workers. The choice may change the speed, and nothing else."""

import pickle
import random
import statistics
import time
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from plaudit.core.errors import EnvError, PlauditError
from plaudit.core.processes import usable_cores
from plaudit.core.protocols import HostEnvs
from plaudit.envs.isolation import constants_of
from plaudit.envs.sampling import random_actions
from plaudit.envs.workers import Share, WorkerEnvs

if TYPE_CHECKING:
    from plaudit.envs.sources import EnvSource

LEAST_SHARE_SECONDS = 200e-6  # a process must have this much to do each step, to repay waking it
LEAST_JOB_SECONDS = 1.0  # and this much in all, to repay starting it
TRIAL_STEPS = 9
TRIAL_SECONDS = 0.05


def open_where_fastest(
    source: "EnvSource", n_envs: int, key: bytes, step_timeout: float, expected_steps: int
) -> HostEnvs:
    """Share the copies between this process and workers, if that is both safe and worth it."""
    most = min(usable_cores(), n_envs)
    constants = _constants(source) if most > 1 else None
    if constants is not None:
        with suppress(PlauditError, OSError):  # if the environment is at fault, it will say so again here
            n_processes = count_processes(_trial_seconds(source), n_envs, expected_steps, most)
            if n_processes > 1:
                make_share = partial(_faithful_share, constants)
                return WorkerEnvs(source, n_envs, key, n_processes - 1, step_timeout, True, make_share)
    return source.open_here(range(n_envs), key)


def count_processes(seconds_per_step: float, n_envs: int, expected_steps: int, most: int) -> int:
    """How many processes to step in, this one included."""
    kept_busy = min(n_envs / LEAST_SHARE_SECONDS, expected_steps / LEAST_JOB_SECONDS) * seconds_per_step
    largest_share = -(-n_envs // max(1, min(most, int(kept_busy))))
    return -(-n_envs // largest_share)  # any more would only wait for the largest share


def _constants(source: "EnvSource") -> frozenset[str] | None:
    probe = source.probe
    return constants_of(source.factory, tuple(source.env_kwargs.items()), probe.classes, probe.registration)


def _faithful_share(constants: frozenset[str], source: "EnvSource", *arguments: Any) -> Share:
    if _constants(source) != constants:
        raise EnvError(f"{source.name} is defined differently in a new process.")
    return Share(source, *arguments)


def _trial_seconds(source: "EnvSource") -> float:
    """The cost of a step, from a spare copy; or 0 if it draws from generators that the process shares."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    try:
        seconds = _time_steps(source)
        untouched = pickle.dumps(np.random.get_state()) == pickle.dumps(numpy_state)
        return seconds if untouched and random.getstate() == python_state else 0.0
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


def _time_steps(source: "EnvSource") -> float:
    generator = np.random.default_rng(0)
    durations: list[float] = []
    with closing(source.open_here(range(1), b"trial")) as envs:
        observation = envs.reset()
        while len(durations) < TRIAL_STEPS and sum(durations) < TRIAL_SECONDS:
            actions = random_actions(envs.spaces, observation, generator)
            start = time.perf_counter()
            observation = envs.step(actions).observation
            durations.append(time.perf_counter() - start)
    return statistics.median_low(durations)
