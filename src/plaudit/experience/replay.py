"""The replay: a ring of raw transitions, [rows, N, ...], sampled as windows of consecutive steps.

One window serves every need: it holds the frames to stack, the burn-in, the sequence to learn from and the
n steps after it. Observations are normalised as they are sampled, with the statistics of the moment.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from plaudit import maths
from plaudit.core.arrays import Array, Key
from plaudit.core.errors import UsageError
from plaudit.core.records import Observation, Transition
from plaudit.core.spaces import Spaces
from plaudit.experience.batch import Batch, Viewers
from plaudit.experience.kinds import Replay

USUAL_CAPACITY, USUAL_BYTES = 1_000_000, 2 * 2**30


def blank_transitions(spaces: Spaces, shape: tuple[int, ...], with_valid: bool) -> Transition:
    """Padding: zeros that are not valid. Being views of one element, they take no memory."""

    def filled(tail: tuple[int, ...], dtype: Any, value: int = 0) -> Array:
        return np.broadcast_to(np.array(value, dtype), [*shape, *tail])

    observation = Observation(
        tuple(filled(part.shape, part.stored_dtype) for part in spaces.observation.parts),
        filled((spaces.mask_size,), bool, 1) if spaces.masked else None,
    )
    action = tuple(filled((part.size,), np.int32 if part.is_discrete else np.float32) for part in spaces.action.parts)
    flags = filled((), bool), filled((), bool, 1), filled((), bool) if with_valid else None
    return Transition(observation, action, filled((), np.float32), observation, *flags)


def bytes_per_transition(spaces: Spaces, with_valid: bool = False) -> int:
    return sum(leaf.nbytes for leaf in jax.tree.leaves(blank_transitions(spaces, (), with_valid)))


@dataclass(frozen=True)
class ReplayRing:
    """The layout of a replay. The arrays themselves are passed in and out."""

    plan: Replay
    spaces: Spaces
    n_envs: int
    frame_stack: int
    has_fillers: bool

    def __post_init__(self) -> None:
        if self.rows < self.window:
            raise UsageError(
                f"buffer_size is too small: a sample spans {self.window} steps of each of {self.n_envs} "
                f"environments. Make it at least {self.window * self.n_envs}."
            )

    @cached_property
    def rows(self) -> int:
        """A multiple of `train_freq`, so that no write has to wrap round."""
        capacity = self.plan.capacity or min(USUAL_CAPACITY, USUAL_BYTES // self.transition_bytes)
        return math.ceil(capacity / (self.n_envs * self.plan.train_freq)) * self.plan.train_freq

    @property
    def transition_bytes(self) -> int:
        return bytes_per_transition(self.spaces, self.has_fillers)

    @property
    def lead(self) -> int:
        return self.frame_stack - 1 + self.plan.burn_in

    @property
    def window(self) -> int:
        return self.lead + self.plan.sequence_length + self.plan.n_steps - 1

    @property
    def first_learning_iteration(self) -> int:
        rows = max(math.ceil(self.plan.learning_starts / self.n_envs), self.window)
        return math.ceil(rows / self.plan.train_freq) - 1

    def empty(self) -> Transition:
        return blank_transitions(self.spaces, (self.rows, self.n_envs), self.has_fillers)

    def add(self, ring: Transition, steps: Transition, iteration: Array) -> Transition:
        row = iteration % (self.rows // self.plan.train_freq) * self.plan.train_freq
        return jax.tree.map(lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, row, 0), ring, steps)

    def windows(self, ring: Transition, iteration: Array, key: Key) -> Transition:
        """Random windows, [window, batch, ...], none of which runs from the newest row into the oldest."""
        blocks, freq = self.rows // self.plan.train_freq, self.plan.train_freq
        filled = jnp.minimum(iteration + 1, blocks) * freq
        oldest = (iteration + 1) % blocks * freq - filled
        count = math.ceil(self.plan.batch_size / self.plan.sequence_length)
        # A window's place among the rows and environments is one number.
        places = jax.random.randint(key, (count,), 0, (filled - self.window + 1) * self.n_envs, jnp.int32)
        index = (oldest + np.arange(self.window, dtype=np.int32)[:, None]) * self.n_envs + places
        index %= self.rows * self.n_envs
        return jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:])[index], ring)

    def batch(self, windows: Transition, viewers: Viewers, gamma: Array, reward_scale: Array) -> Batch:
        observation, next_observation, _ = viewers.view(windows, viewers.blank(windows.reward.shape[1]))
        ahead = slice(self.lead, None)
        reward, discount, last = maths.n_step_rewards(
            windows.reward[ahead],
            windows.terminated[ahead],
            windows.truncated[ahead],
            gamma,
            self.plan.n_steps,
        )

        def at_start(array: Array) -> Array:
            return array[self.lead : self.lead + self.plan.sequence_length]

        def at_end(array: Array) -> Array:
            return at_start(array) if self.plan.n_steps == 1 else array[self.lead + last, np.arange(last.shape[1])]

        observation, action, valid = jax.tree.map(at_start, (observation, windows.action, windows.valid))
        next_observation, terminated, truncated = jax.tree.map(
            at_end, (next_observation, windows.terminated, windows.truncated)
        )
        return Batch(
            observation,
            action,
            reward / reward_scale,
            next_observation,
            discount,
            terminated,
            truncated,
            valid,
            None,
            reward_scale,
        )
