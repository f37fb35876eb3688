"""The two conventions to which every environment is brought."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

from plaudit.core.arrays import Array, Key, Tree
from plaudit.core.records import Observation, Parts, Snapshot, Step
from plaudit.core.spaces import Spaces


@runtime_checkable
class JaxEnv(Protocol):
    """One environment as pure JAX functions. plaudit batches it, resets it and applies the time limit."""

    @property
    def observation_space(self) -> Any:
        """A Gymnasium space. Plain attributes serve for all three properties."""

    @property
    def action_space(self) -> Any: ...

    @property
    def max_episode_steps(self) -> int | None: ...

    def reset(self, key: Key) -> tuple[Tree, Tree]:
        """Return (state, observation)."""

    def step(self, state: Tree, action: Tree, key: Key) -> tuple[Tree, Tree, Array, Array]:
        """Return (state, observation, reward, terminated)."""


class HostEnvs(Protocol):
    """N environments stepped from Python. Arrays that they return are the caller's to keep."""

    name: str
    n_envs: int
    spaces: Spaces
    has_fillers: bool  # whether `step` can give rows that are not valid although all were active

    def reset(self) -> Observation:
        """Have every environment at the start of an episode. One that is there already stays."""

    def step(self, actions: Parts, active: np.ndarray | None = None) -> Step:
        """Step with actions that the space contains, [N, ...] a part. Inactive rows are not valid."""

    def snapshot(self) -> Snapshot:
        """What it takes to bring new environments to where these are."""

    def restore(self, snapshot: Snapshot) -> Observation | None:
        """Replay the episodes under way, and return where they stand.

        None means that they could not be reproduced; `reset` then starts new ones.
        """

    def close(self) -> None:
        """Release the environments and processes that plaudit made. Safe to call twice."""
