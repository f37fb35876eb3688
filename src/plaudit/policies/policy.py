"""A policy: the whole way from a raw observation to an action that the environment takes."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from plaudit.core.arrays import Array, namespace
from plaudit.core.pytrees import node, static
from plaudit.core.records import Observation, Parts
from plaudit.core.spaces import Spaces
from plaudit.policies.architecture import Architecture
from plaudit.policies.layers import Memory
from plaudit.policies.networks import Actor, forget
from plaudit.policies.reading import read_observation, read_state
from plaudit.policies.senses import Senses

NUMPY_WORK_LIMIT = 4_000_000  # weights times rows; beyond this a compiled call repays its overhead


@node
class Policy:
    """A trained actor, with the observation statistics that it was trained under."""

    senses: Senses
    actor: Actor
    spaces: Spaces = static()
    architecture: Architecture = static()

    def __repr__(self) -> str:
        return f"Policy({self.spaces.observation} -> {self.spaces.action})"

    @property
    def observation_space(self) -> Any:
        return self.spaces.observation.to_gymnasium()

    @property
    def action_space(self) -> Any:
        return self.spaces.action.to_gymnasium()

    def predict(
        self,
        observation: Any,
        state: Memory | None = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, Memory | None]:
        """The action for one raw observation, or for a batch of them, and the state to pass next time.

        The state is None unless the policy is recurrent or stacks frames. Pass None for it, or
        `episode_start=True`, at the start of an episode.
        """
        seen, is_batch = read_observation(self.spaces, observation, action_masks, self.actor.body.sees)
        if seen.mask is None and self.spaces.masked:
            warnings.warn("This policy was trained with action masks: pass action_masks.", stacklevel=2)
        n = len(seen.parts[0])
        memory = read_state(state, self.initial_memory(n))
        if memory and episode_start is not None:
            memory = forget(memory, np.broadcast_to(np.asarray(episode_start, bool).reshape(-1), n))
        noise = None if deterministic else self.numpy_noise(self._rng, n)
        action, memory = self.acting(n)(seen, memory, noise)
        parts = self.actor.codec.to_env(action)
        if not is_batch:
            # As Gymnasium's own samples are: an array, except that a Discrete action is a hashable integer.
            pairs = zip(self.spaces.action.parts, parts, strict=True)
            parts = tuple([rows[0] if part.kind == "discrete" else rows[0, ...] for part, rows in pairs])
        return self.spaces.action.join(parts), memory or None

    def act(
        self, observation: Observation, memory: Memory, noise: Parts | None = None, blind: Any = None
    ) -> tuple[Parts, Memory]:
        """An action in the policy's own units, and the memory after it. Runs in NumPy or in JAX.

        Without noise the action is the likeliest one. Where `blind` is true it is uniformly random.
        """
        parts = self.senses.encode(observation.parts)
        n_frames = len(parts) if self.senses.frame_stack > 1 else 0
        parts, frames = self.senses.stack(parts, memory[:n_frames])
        features, hidden = self.actor.body.step(parts, memory[n_frames:])
        distribution = self.actor.distribution(features, observation.mask)
        if noise is None:
            return distribution.mode(), frames + hidden
        action = distribution.sample(noise)
        if blind is not None:
            pairs = zip(distribution.uniform(noise), action, strict=True)
            action = tuple(namespace(own).where(blind, uniform, own) for uniform, own in pairs)
        return action, frames + hidden

    def acting(self, n: int) -> Callable[..., tuple[Parts, Memory]]:
        """`act` for batches of n in NumPy arrays, run in whichever of NumPy and JAX is faster."""
        return self.act if self.suits_numpy(n) else self._compiled_act

    def suits_numpy(self, n: int) -> bool:
        return n <= self._most_numpy_rows

    def initial_memory(self, n: int) -> Memory:
        """The stacked frames and then the recurrent state, as at the start of n episodes."""
        hidden = [np.zeros((n, size), np.float32) for size in self.actor.body.memory_sizes()]
        return (*self.senses.initial_frames(n), *hidden)

    def numpy_noise(self, rng: np.random.Generator, n: int) -> Parts:
        return tuple(part.numpy_noise(rng, n) for part in self.actor.codec.parts)

    @functools.cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng()

    @functools.cached_property
    def _most_numpy_rows(self) -> int:
        if self.architecture.network is not None or any(self.actor.body.encoders):
            return 0
        return max(1, NUMPY_WORK_LIMIT // sum(leaf.size for leaf in jax.tree.leaves(self.actor)))

    @functools.cached_property
    def _on_device(self) -> "Policy":
        return jax.device_put(self)

    def _compiled_act(self, *arguments: Any) -> tuple[Parts, Memory]:
        action, memory = _jitted_act(self._on_device, *arguments)
        return tuple(map(np.asarray, action)), tuple(map(np.asarray, memory))


_jitted_act: Callable[..., tuple[tuple[Array, ...], Memory]] = jax.jit(Policy.act)
