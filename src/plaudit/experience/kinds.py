"""The three kinds of experience that an algorithm can ask for."""

from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Rollouts:
    """Each environment takes `n_steps` under the current policy; then comes one update on them."""

    n_steps: int


@dataclass(frozen=True)
class Episodes:
    """Each environment plays one whole episode, so that short ones are not favoured; then comes one update.

    The batch is padded to the longest. `max_steps=None` is the environment's own time limit.
    """

    max_steps: int | None = None


@dataclass(frozen=True)
class Replay:
    """Each environment takes `train_freq` steps; then come `gradient_steps` updates, each on a new sample."""

    capacity: int | None  # in transitions; None chooses by their size
    batch_size: int
    learning_starts: int
    train_freq: int = 1
    gradient_steps: int = 1
    n_steps: int = 1  # of the n-step return
    sequence_length: int = 1  # consecutive transitions to learn from, for recurrent networks
    burn_in: int = 0  # transitions before those, that only warm the memory up


Experience: TypeAlias = Rollouts | Episodes | Replay
