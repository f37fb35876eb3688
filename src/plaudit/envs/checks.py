"""Tries an environment with random actions, to find its faults before training does."""

import time
from contextlib import closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from plaudit.core.errors import EnvError
from plaudit.core.protocols import HostEnvs
from plaudit.core.records import Observation
from plaudit.core.spaces import Spaces
from plaudit.envs.sampling import random_actions
from plaudit.envs.sources import EnvSource

if TYPE_CHECKING:
    from plaudit.envs.compiled.source import JaxSource

SEED = np.random.SeedSequence(0)
REPLAYED_STEPS = 20


@dataclass
class EnvReport:
    """What a check found. A fault cuts it short, and leaves None in what was still to be learnt."""

    name: str
    spaces: Spaces
    max_episode_steps: int | None
    steps: int = 0
    episodes: int = 0  # those that ended
    seconds_per_step: float | None = None  # for one copy, resets included
    honours_seed: bool | None = None
    replayable: bool | None = None
    fault: EnvError | None = None  # what would stop training; it is the last of `problems` too
    problems: list[str] = field(default_factory=list)


def check_env(source: "EnvSource | JaxSource", seconds: float = 3.0, steps: int = 5_000) -> EnvReport:
    """Step for at most about this long, or this often. Raises if the environment cannot be made and reset."""
    report = EnvReport(source.name, source.spaces, source.max_episode_steps)
    try:
        _explore(source, report, seconds, max(steps, (source.max_episode_steps or 0) + 1))
        _check_seeding(source, report)
        if isinstance(source, EnvSource):
            _check_replay(source, report, seconds / 4)
        else:
            report.replayable = True  # a JAX environment's state is saved whole
    except EnvError as error:
        report.fault = error
        report.problems.append(str(error))
    return report


def _open(source: "EnvSource | JaxSource") -> closing[HostEnvs]:
    return closing(source.open(source.fixed_n_envs or 1, SEED, n_workers=0))


def _explore(source: "EnvSource | JaxSource", report: EnvReport, seconds: float, most_steps: int) -> None:
    generator = np.random.default_rng(0)
    spent = 0.0
    outside: set[str] = set()
    with _open(source) as envs:
        observation = envs.reset()
        _note_outside(envs.spaces, observation, outside, report)
        deadline = time.perf_counter() + seconds
        while report.steps < most_steps * envs.n_envs and (not report.steps or time.perf_counter() < deadline):
            actions = random_actions(envs.spaces, observation, generator)
            start = time.perf_counter()
            step = envs.step(actions)
            spent += time.perf_counter() - start
            observation = step.observation
            ended = step.terminated | step.truncated
            report.steps += envs.n_envs
            report.episodes += int((ended if step.valid is None else ended & step.valid).sum())
            report.seconds_per_step = spent / report.steps
            for seen in (step.next_observation, observation) if ended.any() else (observation,):
                _note_outside(envs.spaces, seen, outside, report)
        if not report.episodes and report.max_episode_steps is None:
            report.problems.append(
                f"No episode ended in {report.steps // envs.n_envs} random steps, and there is no time "
                "limit. REINFORCE needs whole episodes, and evaluation will be cut short. "
                "If none ever ends, add gymnasium.wrappers.TimeLimit."
            )


def _note_outside(spaces: Spaces, observation: Observation, noted: set[str], report: EnvReport) -> None:
    """Report, once for each part, a value beyond the bounds that its space declares."""
    for part, values in zip(spaces.observation.parts, observation.parts, strict=True):
        with np.errstate(over="ignore"):  # the bounds are rounded as the values were
            low, high = part.low.astype(values.dtype), part.high.astype(values.dtype)
        beyond = (values < low) | (values > high)
        name = part.name("observation")
        if name not in noted and beyond.any():
            noted.add(name)
            row, *element = np.argwhere(beyond)[0].tolist()
            where = tuple(element)
            report.problems.append(
                f"{name}{element or ''} was {values[row][where]:g}, outside its space, which goes from "
                f"{part.low[where]:g} to {part.high[where]:g}. Widen the space, or clip the value."
            )


def _check_seeding(source: "EnvSource | JaxSource", report: EnvReport) -> None:
    def first_observation() -> list[bytes]:
        with _open(source) as envs:
            return [part.tobytes() for part in envs.reset().parts]

    # Several, because a start with few possibilities can repeat by luck.
    first = first_observation()
    report.honours_seed = all(first_observation() == first for _ in range(4))
    if not report.honours_seed:
        report.problems.append(
            "reset() ignores its seed: the same seed gave different observations, so runs cannot be "
            "repeated. Call super().reset(seed=seed), and draw random numbers from self.np_random."
        )


def _check_replay(source: EnvSource, report: EnvReport, seconds: float) -> None:
    steps = min(REPLAYED_STEPS, int(seconds / (report.seconds_per_step or seconds)) + 1)
    generator = np.random.default_rng(0)
    snapshots = []
    with _open(source) as envs:
        observation = envs.reset()
        for index in range(steps):
            observation = envs.step(random_actions(envs.spaces, observation, generator)).observation
            if index == steps - 2:  # two in a row, since an episode that has just begun proves little
                snapshots.append(envs.snapshot())
        snapshots.append(envs.snapshot())
    with _open(source) as envs:
        report.replayable = all(envs.restore(snapshot) is not None for snapshot in snapshots)
    if report.honours_seed and not report.replayable and not source.probe.vector_size:
        report.problems.append(
            "The same seed and actions gave a different episode, so a resumed run will start new episodes. "
            "Draw random numbers from self.np_random, and have reset() clear all that an episode changes."
        )
