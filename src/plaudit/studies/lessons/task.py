"""A finite task as arrays, read from an environment's transition table."""

import math
import warnings
from collections.abc import Mapping
from contextlib import closing, nullcontext
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers

from plaudit.core.errors import UsageError
from plaudit.envs.probe import name_of
from plaudit.envs.sources import env_source

MOST_STATES, MOST_OUTCOMES = 4_096, 2_000_000
TOLERANCE = 1e-6  # of a sum of probabilities
TABLE_RULE = "env.unwrapped.P[state][action] must list (probability, next_state, reward, terminated)"
START_RULE = "env.unwrapped.initial_state_distrib must give each state's probability of being the first"
HARMLESS_WRAPPERS = wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker


@dataclass(frozen=True, eq=False)
class Task:
    """Four arrays of [states, actions, outcomes], padded with probability 0. There is no time limit."""

    name: str
    probability: np.ndarray
    next_state: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    start: np.ndarray  # [states]
    grid: tuple[int, int] | None  # rows and columns, if the states may be the cells of a map

    @property
    def shape(self) -> tuple[int, int]:
        return self.reward.shape[0], self.reward.shape[1]

    def expected(self, outcomes: np.ndarray) -> np.ndarray:
        """The mean, for each state and action, of a value for each outcome."""
        return (self.probability * outcomes).sum(axis=-1)

    def ahead(self, values: np.ndarray) -> np.ndarray:
        """E[values(s′) | s, a], where termination counts as 0."""
        return self.expected(np.where(self.terminated, 0, values[self.next_state]))


def read_task(env: Any, env_kwargs: Mapping[str, Any] | None) -> Task:
    source = env_source(env, env_kwargs)
    with nullcontext(env) if isinstance(env, gymnasium.Env) else closing(source.make_one()) as made:
        name, core = source.label if source.id else name_of(made), made.unwrapped
        if not isinstance(getattr(core, "P", None), Mapping | list | tuple):
            raise UsageError(
                f"{name} has no transition table, which exact answers need: {TABLE_RULE}. "
                "Try FrozenLake-v1, CliffWalking-v1 or Taxi-v4."
            )
        if getattr(core, "fickle_passenger", False):
            raise UsageError(f"{name}'s transition table does not describe a fickle passenger. Leave that out.")
        _warn_of_wrappers(name, made)
        outcomes = _read_table(name, core.P)
        states = len(outcomes[0])
        return Task(name, *outcomes, _read_start(name, core, states), _read_grid(core, states))


def _warn_of_wrappers(name: str, env: Any) -> None:
    while isinstance(env, gymnasium.Wrapper):
        if not isinstance(env, HARMLESS_WRAPPERS):
            warnings.warn(f"The lesson reads {name}'s table, so it ignores {type(env).__name__}.", stacklevel=4)
        env = env.env


def _keys(entries: Any) -> list[Any]:
    return sorted(entries) if isinstance(entries, Mapping) else list(range(len(entries)))


def _read_table(name: str, table: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    where = "P"
    try:
        places = {state: place for place, state in enumerate(_keys(table))}
        actions = max((_keys(table[state]) for state in places), key=len, default=[])
        width = max((len(table[s][a]) for s in places for a in _keys(table[s])), default=0)
        if len(places) > MOST_STATES or len(places) * len(actions) * width > MOST_OUTCOMES:
            raise UsageError(
                f"{name} is too large to solve exactly: {len(places):,} states × {len(actions):,} actions × {width:,} "
                f"outcomes. Make it smaller; the most is {MOST_STATES:,} states, and {MOST_OUTCOMES:,} in all."
            )
        if not width:
            raise ValueError("it is empty")
        cells = np.zeros((len(places), len(actions), width, 4))
        for state, place in places.items():
            if not any(len(table[state][action]) for action in _keys(table[state])):
                cells[place, :, 0] = 1, place, 0, True  # a final state, which needs no outcomes
                continue
            for column, action in enumerate(actions):
                where = f"P[{state!r}][{action!r}]"
                outcomes = _read_outcomes(table[state][action], places, place)
                cells[place, column, : len(outcomes)] = outcomes
    except UsageError:
        raise
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        reason = "it is missing" if isinstance(error, LookupError) else error
        raise UsageError(f"{name}'s {where} is malformed: {reason}. {TABLE_RULE}.") from error
    probability, next_state, reward, terminated = np.moveaxis(cells, -1, 0)
    return probability / probability.sum(-1, keepdims=True), next_state.astype(int), reward, terminated.astype(bool)


def _read_outcomes(entries: Any, places: dict[Any, int], here: int) -> list[tuple[float, int, float, bool]]:
    outcomes = []
    for probability, next_state, reward, terminated in entries:
        if not terminated and next_state not in places:
            raise ValueError(f"it leads to {next_state!r}, which is not a state")
        if not math.isfinite(reward):
            raise ValueError(f"it pays {reward}")
        outcomes.append((float(probability), places.get(next_state, here), float(reward), bool(terminated)))
    if not is_distribution(np.array([outcome[0] for outcome in outcomes])):
        raise ValueError("its probabilities must be 0 or more, and sum to 1")
    return outcomes


def is_distribution(probabilities: np.ndarray) -> bool:
    """Whether each row is one."""
    return bool((probabilities >= 0).all() and (abs(probabilities.sum(axis=-1) - 1) <= TOLERANCE).all())


def _read_start(name: str, core: Any, states: int) -> np.ndarray:
    if not hasattr(core, "initial_state_distrib"):
        raise UsageError(f"{name} has no start distribution: {START_RULE}.")
    try:
        start = np.array(core.initial_state_distrib, float)
    except (TypeError, ValueError):
        start = np.empty(0)
    if start.shape != (states,) or not is_distribution(start):
        raise UsageError(f"{name}'s start distribution is not {states:,} numbers that sum to 1: {START_RULE}.")
    return start / start.sum()


def _read_grid(core: Any, states: int) -> tuple[int, int] | None:
    """CliffWalking has a `shape`, and FrozenLake a map called `desc`."""
    for shape in getattr(core, "shape", None), getattr(getattr(core, "desc", None), "shape", None):
        if isinstance(shape, tuple) and len(shape) == 2 and math.prod(shape) == states:
            return shape
    return None
