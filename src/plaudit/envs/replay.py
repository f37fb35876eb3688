"""Saves environments by saving how they got where they are.

No environment can be trusted to pickle its state. But an episode has its own seed, so its actions bring a
new environment to the same place; a digest of what it showed and paid then proves that they did.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plaudit.core.errors import EnvError
from plaudit.core.records import Observation, Parts, Snapshot, Step
from plaudit.core.spaces import Spaces

MOST_ACTION_BYTES = 4 * 2**20  # for each copy; an episode that outgrows this cannot be replayed


class Episode(NamedTuple):
    """An episode under way."""

    number: int  # gives its seed
    steps_before: int  # those that this copy took in earlier episodes
    length: int = 0
    digest: str = ""  # of its latest observation and its return so far
    actions: bytes = b""  # step by step, part by part; empty once there are too many


class Replayable(ABC):
    """`HostEnvs`, given environments that can be paused and that keep their episodes' actions."""

    has_fillers = False

    def __init__(self, name: str, n_envs: int, spaces: Spaces) -> None:
        self.name = name
        self.n_envs = n_envs
        self.spaces = spaces
        self._calls = 0  # of `reset` and `step`: no copy can have begun more episodes than this
        self._consistent = False  # not before the first reset, nor after a call that failed half way

    @abstractmethod
    def reset(self) -> Observation: ...

    @abstractmethod
    def step(self, actions: Parts, active: np.ndarray | None = None) -> Step: ...

    @abstractmethod
    def episodes(self) -> list[Episode]:
        """Each copy's episode under way."""

    @abstractmethod
    def rewind(self, episodes: list[Episode]) -> None:
        """Make these the episodes that the next `reset` begins."""

    def snapshot(self) -> Snapshot:
        return _snapshot_of(self.episodes() if self._consistent else [], self._calls)

    def restore(self, snapshot: Snapshot) -> Observation | None:
        calls = snapshot.facts["calls"]
        try:
            observation = self._replay(_saved_episodes(snapshot))
        except EnvError:  # where a replay has strayed, the saved actions may be illegal
            observation = None
        if observation is None:
            self.rewind([Episode(number=calls, steps_before=calls)] * self.n_envs)
        self._calls = calls
        self._consistent = observation is not None
        return observation

    def _replay(self, episodes: list[Episode]) -> Observation | None:
        parts = self.spaces.action.parts
        record = np.dtype([(f"part{index}", part.dtype, part.shape) for index, part in enumerate(parts)])
        if len(episodes) != self.n_envs or any(len(e.actions) != e.length * record.itemsize for e in episodes):
            return None
        histories = [np.frombuffer(episode.actions, record) for episode in episodes]
        lengths = np.array([episode.length for episode in episodes])
        self.rewind(episodes)
        observation = self.reset()
        actions = np.zeros(self.n_envs, record)
        for time in range(lengths.max()):
            active = time < lengths
            for row in np.flatnonzero(active):
                actions[row] = histories[row][time]
            observation = self.step(tuple(actions[name] for name in record.names or ()), active).observation
        return observation if self.episodes() == episodes else None


def part_of(snapshot: Snapshot, copies: slice) -> Snapshot:
    """A snapshot of some of the copies."""
    return _snapshot_of(_saved_episodes(snapshot)[copies], snapshot.facts["calls"])


def joined(parts: Sequence[Snapshot]) -> Snapshot:
    """The inverse of `part_of`. If one part has no episodes to replay, nor has the whole."""
    groups = [_saved_episodes(part) for part in parts]
    episodes = [episode for group in groups for episode in group] if all(groups) else []
    return _snapshot_of(episodes, max(part.facts["calls"] for part in parts))


def without_episodes(snapshot: Snapshot) -> Snapshot:
    """Restoring this starts new episodes, with seeds that have not been used."""
    return _snapshot_of([], snapshot.facts["calls"])


def longest(snapshot: Snapshot) -> int:
    """The steps that restoring takes."""
    return max((episode["length"] for episode in snapshot.facts["episodes"]), default=0)


def _snapshot_of(episodes: list[Episode], calls: int) -> Snapshot:
    actions = np.frombuffer(b"".join(episode.actions for episode in episodes), np.uint8)
    facts = [{**episode._asdict(), "actions": len(episode.actions)} for episode in episodes]
    return Snapshot({"actions": actions}, {"calls": calls, "episodes": facts}, {})


def _saved_episodes(snapshot: Snapshot) -> list[Episode]:
    episodes, start = [], 0
    for facts in snapshot.facts["episodes"]:
        actions = snapshot.arrays["actions"][start : start + facts["actions"]].tobytes()
        episodes.append(Episode(**{**facts, "actions": actions}))
        start += len(actions)
    return episodes
