"""The sums behind a row of metrics. They are one vector, so that a compiled loop carries them cheaply."""

import jax.numpy as jnp
import numpy as np

from plaudit.algorithms.base import Algorithm, Metrics
from plaudit.core.arrays import Array
from plaudit.core.errors import UsageError
from plaudit.core.records import Transition
from plaudit.experience.rewards import Meter

EPISODE_COLUMNS = ("episodes", "return", "length")


def empty_tally(algorithm: Algorithm) -> np.ndarray:
    """Episodes, and the sums of their returns and lengths; then updates, and the sum of each metric."""
    return np.zeros(len(EPISODE_COLUMNS) + 1 + len(algorithm.metrics), np.float32)


def count_episodes(steps: Transition, readings: Meter) -> Array:
    ended = steps.done if steps.valid is None else steps.done & steps.valid
    totals = jnp.stack([ended, readings.episode_return, readings.episode_length], dtype=jnp.float32)
    return jnp.where(ended, totals, 0).sum((1, 2))


def count_update(algorithm: Algorithm, metrics: Metrics) -> Array:
    if set(metrics) != set(algorithm.metrics):
        raise UsageError(
            f"{algorithm.name} reported {sorted(metrics)} but declares {sorted(algorithm.metrics)}. "
            f"Give its class: metrics = {tuple(metrics)}"
        )
    return jnp.array([1, *(jnp.mean(metrics[name]) for name in algorithm.metrics)], jnp.float32)


def means(algorithm: Algorithm, tally: np.ndarray) -> dict[str, float | None]:
    """A row of metrics. A mean of nothing is None."""
    episodes, returns, lengths, updates, *sums = tally.tolist()
    row = {"episodes": round(episodes), "return": None, "length": None} | dict.fromkeys(algorithm.metrics)
    if episodes:
        row |= {"return": returns / episodes, "length": lengths / episodes}
    if updates:
        row |= {name: total / updates for name, total in zip(algorithm.metrics, sums, strict=True)}
    return row
