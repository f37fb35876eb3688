"""The records that pass between environments, runners and storage."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from plaudit.core.arrays import Array

Parts: TypeAlias = tuple[Array, ...]  # one array for each of a space's parts, in `Space.parts` order


class Observation(NamedTuple):
    """Raw observations, with any leading axes. Each part has its `Part.stored_dtype`."""

    parts: Parts
    mask: Array | None = None  # bool [..., Spaces.mask_size]: True where an action is allowed


class Step(NamedTuple):
    """What one step of N environments gives. An environment whose episode ended has been reset."""

    observation: Observation  # what to act on next: after a reset, the new episode's first
    next_observation: Observation  # what the action really led to, even at an episode's end
    reward: Array  # float32 [N]
    terminated: Array  # bool [N]
    truncated: Array  # bool [N]; never True together with `terminated`
    # bool [N], or None if all are. A row that is no transition (a paused environment, an autoreset's
    # filler) has reward 0, `terminated` False, `truncated` True and finite observations.
    valid: Array | None = None


class Transition(NamedTuple):
    """Steps as they were collected, time first: [T, N, ...]. The fields mean what `Step`'s do."""

    observation: Observation
    action: Parts  # in the policy's own units: choices count from 0, and ranges are -1 to 1
    reward: Array
    next_observation: Observation
    terminated: Array
    truncated: Array
    valid: Array | None = None

    @property
    def done(self) -> Array:
        return self.terminated | self.truncated


class Ring(NamedTuple):
    """Arrays that are written a row at a time, row `i` at `i % len(array)`, such as a replay."""

    arrays: dict[str, np.ndarray]
    written: int  # rows ever written
    amendments: int = 0  # how often this process has changed a row that it had written before


class Snapshot(NamedTuple):
    """Everything needed to go on, as plain data."""

    arrays: dict[str, np.ndarray]
    facts: dict[str, Any]  # JSON
    rings: dict[str, Ring]
