"""What a run shows its caller, as it goes and when it is over."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import jax
import numpy as np

from plaudit.algorithms import Algorithm
from plaudit.policies.networks import Inputs
from plaudit.policies.policy import Policy
from plaudit.policies.reading import read_observation
from plaudit.runners.learner import Knowledge, Learner
from plaudit.training.evaluation import Evaluation

Row: TypeAlias = dict[str, float | None]


@dataclass(frozen=True)
class Progress:
    """One row of metrics, as a callback gets it. A callback that returns True stops the run."""

    seed: int
    steps: int
    total_steps: int
    seconds: float
    episode_return: float | None  # the mean over the episodes that ended since the last row
    metrics: Mapping[str, float | None]
    _policy: Callable[[], Policy] = field(repr=False)

    @property
    def policy(self) -> Policy:
        """A copy of the policy as it stands. Read it during the callback."""
        return self._policy()


Callback: TypeAlias = Callable[[Progress], bool | None]


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """One seed's result."""

    algorithm: Algorithm  # with every setting as it was resolved
    env: str
    seed: int
    steps: int
    seconds: float
    policy: Policy
    best_policy: Policy
    evaluation: Evaluation | None  # of `policy`
    reached_target: bool
    metrics: list[Row]
    folder: Path | None
    _learner: Learner
    _knowledge: Knowledge

    def __repr__(self) -> str:
        result = f", {self.evaluation}" if self.evaluation else ""
        return f"<Run of {self.algorithm.name} on {self.env}, seed {self.seed}: {self.steps:,} steps{result}>"

    def value(self, observation: Any, action_masks: Any = None) -> Any:
        """The critic's estimate of the discounted return, in the reward's own units.

        One raw observation gives a float, and a batch gives an array. A critic with memory takes each as the
        first of its episode.
        """
        seen, is_batch = read_observation(self.policy.spaces, observation, action_masks)
        viewers = self._learner.viewers(self._knowledge)
        blank = viewers.blank(len(seen.parts[0]))
        parts, _ = viewers.senses.stack(viewers.senses.encode(seen.parts), blank.frames)
        scaled = self._compiled_value(self._knowledge.algorithm, Inputs(parts, seen.mask, blank.actor, blank.critic))
        values = np.asarray(scaled) * self._knowledge.rewards.size()
        return values if is_batch else float(values[0])

    @cached_property
    def _compiled_value(self) -> Callable[..., Any]:
        return jax.jit(self.algorithm.value)
