"""What an algorithm learns from, and how collected transitions become it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from plaudit.core.arrays import Array
from plaudit.core.records import Parts, Transition
from plaudit.maths.statistics import valid_mean
from plaudit.policies.layers import Memory
from plaudit.policies.networks import Body, Inputs, forget
from plaudit.policies.senses import Senses


class Batch(NamedTuple):
    """Transitions ready for the networks, [T, N, ...]. From a replay, each spans n steps."""

    observation: Inputs  # s
    action: Parts  # a
    reward: Array  # r, divided by `reward_scale`
    next_observation: Inputs  # s′: the true one, even where the episode ended
    discount: Array  # what V(s′) is worth: γ (γⁿ from a replay), or 0 after termination
    terminated: Array
    truncated: Array
    valid: Array | None  # False for padding; None if there is none
    elapsed: Array  # t, the steps since the episode began; None from a replay
    reward_scale: Array  # a scalar

    def mean(self, values: Array) -> Array:
        """The mean over real transitions."""
        return valid_mean(values, self.valid)

    def weigh(self, values: Array) -> Array:
        """Values whose plain mean is their mean over real transitions."""
        if self.valid is None:
            return values
        return jnp.where(self.valid, values, 0) * (self.valid.size / jnp.maximum(self.valid.sum(), 1))


class Recollection(NamedTuple):
    """What is remembered, for each of N environments, at the edge between two stretches of steps."""

    frames: Memory
    actor: Memory
    critic: Memory


class Viewers(NamedTuple):
    """Everything that turns raw observations into `Inputs`."""

    senses: Senses
    actor: Body
    critic: Body | None

    def blank(self, n: int) -> Recollection:
        """Nothing remembered, as at the start of an episode."""

        def zeros(body: Body | None) -> Memory:
            return tuple(np.zeros((n, size), np.float32) for size in (body.memory_sizes() if body else ()))

        return Recollection(self.senses.initial_frames(n), zeros(self.actor), zeros(self.critic))

    def view(self, steps: Transition, start: Recollection) -> tuple[Inputs, Inputs, Recollection]:
        """s and s′ for each step, and what is remembered after the last."""
        done = steps.done
        parts, next_parts, frames = self._stack(steps, start.frames)
        actor, next_actor, last_actor = _follow(self.actor, parts, done, start.actor)
        critic, next_critic, last_critic = _follow(self.critic, parts, done, start.critic)
        return (
            Inputs(parts, steps.observation.mask, actor, critic, done),
            Inputs(next_parts, steps.next_observation.mask, next_actor, next_critic),
            Recollection(frames, last_actor, last_critic),
        )

    def _stack(self, steps: Transition, frames: Memory) -> tuple[Parts, Parts, Memory]:
        def push(frames: Memory, step: tuple[Parts, Parts, Array]) -> tuple[Memory, tuple[Parts, Parts]]:
            stacked, frames = self.senses.stack(step[0], frames)
            return forget(frames, step[2]), (stacked, self.senses.stack(step[1], frames)[0])

        both = self.senses.encode(steps.observation.parts), self.senses.encode(steps.next_observation.parts)
        if frames:
            frames, both = jax.lax.scan(push, frames, (*both, steps.done))
        return *both, frames


def _follow(body: Body | None, parts: Parts, done: Array, memory: Memory) -> tuple[Memory, Memory, Memory]:
    """A network's memory before and after each observation, and going into the next stretch."""
    if body is None or not memory:
        return (), (), ()
    _, before, after = body.unroll(parts, done, memory)
    return before, after, forget(tuple(array[-1] for array in after), done[-1])
