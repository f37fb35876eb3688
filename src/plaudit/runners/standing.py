"""Where a collector stands, as plain data, and a collector that can be brought back there."""

from typing import NamedTuple, Protocol

from plaudit.core.errors import EnvError
from plaudit.core.records import Snapshot, Transition
from plaudit.policies.layers import Memory
from plaudit.runners.host_collection import Collector
from plaudit.runners.learner import Briefing


class Standing(NamedTuple):
    envs: Snapshot
    rows: Transition  # of the iteration under way
    memory: Memory
    started: bool  # whether episodes are under way


class Collecting(Protocol):
    """What a learner needs of its collector, on this machine or on a cluster."""

    def collect(self, briefing: Briefing, deadline: float) -> Transition | None:
        """The iteration's steps, or None if the deadline came first."""

    def blank(self, length: int) -> Transition:
        """Padding, shaped as so many steps."""

    def standing(self) -> Standing | None:
        """None if the environments have failed."""

    def resume(self, standing: Standing) -> bool:
        """Replay the episodes under way. False means that they differed, and that new ones will start."""


class ResumableCollector(Collector):
    _is_between_steps = True

    def collect(self, briefing: Briefing, deadline: float) -> Transition | None:
        self._is_between_steps = False
        steps = super().collect(briefing, deadline)
        self._is_between_steps = True
        return steps

    def standing(self) -> Standing | None:
        if not self._is_between_steps:
            return None
        try:
            return Standing(self.envs.snapshot(), self.stacked(), self.memory, self.observation is not None)
        except EnvError:
            return None  # what has been learnt is still worth saving

    def resume(self, standing: Standing) -> bool:
        self.restart()
        observation = self.envs.restore(standing.envs)
        if observation is not None:
            self.unstack(standing.rows)
            self.observation, self.memory = observation if standing.started else None, standing.memory
        return observation is not None
