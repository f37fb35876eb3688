"""Keeps count of the episodes under way, and of how large returns are."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from plaudit.core.arrays import Array, namespace
from plaudit.core.records import Transition
from plaudit.maths.statistics import valid_mean

LARGEST_SCALED_RETURN = 10.0


class Meter(NamedTuple):
    """Running totals for each environment."""

    episode_return: Array
    episode_length: Array
    discounted: Array  # of the rewards learnt from; it runs on through truncation, as values do

    @classmethod
    def init(cls, n: int) -> "Meter":
        return cls(np.zeros(n, np.float32), np.zeros(n, np.int32), np.zeros(n, np.float32))

    def follow(self, steps: Transition, learnt_rewards: Array, gamma: Array) -> tuple["Meter", "Meter"]:
        """The meter after these steps, and its reading at each of them, [T, N]."""

        def tick(meter: Meter, step: tuple[Array, ...]) -> tuple[Meter, Meter]:
            reward, learnt, terminated, done, valid = step
            discounted = gamma * meter.discounted + learnt
            if valid is not None:
                discounted = jnp.where(valid, discounted, meter.discounted)
            reading = Meter(meter.episode_return + reward, meter.episode_length + 1, discounted)
            return Meter(*map(jnp.where, (done, done, terminated), (0, 0, 0), reading)), reading

        return jax.lax.scan(tick, self, (steps.reward, learnt_rewards, steps.terminated, steps.done, steps.valid))


class RewardScale(NamedTuple):
    """The size of the discounted return. Rewards are divided by it, so that values are near 1 in any units.

    It is the root mean square, not the deviation, which is 0 for a constant reward. Nothing is subtracted
    or clipped, since either would change which policy is best.
    """

    count: Array
    mean_square: Array
    peak: Array

    @classmethod
    def init(cls) -> "RewardScale":
        return cls(*(np.zeros((), np.float32) for _ in cls._fields))

    def update(self, discounted: Array, valid: Array | None) -> "RewardScale":
        n = discounted.size if valid is None else valid.sum(dtype=jnp.float32)
        share = n / jnp.maximum(self.count + n, 1)
        mean_square = self.mean_square + share * (valid_mean(jnp.square(discounted), valid) - self.mean_square)
        return RewardScale(self.count + n, mean_square, jnp.maximum(self.peak, jnp.abs(discounted).max()))

    def size(self) -> Array:
        xp = namespace(self.peak)
        # The peak keeps a first, rare reward from being blown up by the long silence before it.
        return xp.where(self.peak > 0, xp.maximum(xp.sqrt(self.mean_square), self.peak / LARGEST_SCALED_RETURN), 1)
