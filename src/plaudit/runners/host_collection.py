"""Collects an iteration's steps from host environments. It can pause between any two steps."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import jax
import numpy as np

from plaudit.core.protocols import HostEnvs
from plaudit.core.records import Observation, Parts, Transition
from plaudit.experience.replay import blank_transitions
from plaudit.policies.actions import require_finite
from plaudit.policies.layers import Memory
from plaudit.policies.networks import forget
from plaudit.policies.policy import Policy
from plaudit.policies.tape import Tape, UnrecordableError
from plaudit.runners.learner import Briefing, Learner

Decision: TypeAlias = tuple[Parts, Parts, Memory]  # an action in the policy's units and in the environment's

SHORTEST_PADDING, PADDING_GROWTH = 32, 4  # episodes are padded to one of few lengths, as each is compiled
TAPE_FROM_STEPS = 4  # in fewer, a tape does not repay loading the weights


class Collector:
    def __init__(self, envs: HostEnvs, learner: Learner, memory: Memory) -> None:
        self.envs, self._learner = envs, learner
        self._with_valid = envs.has_fillers or learner.whole_episodes
        self._first_memory = memory
        leaves, self._structure = jax.tree.flatten(self.blank(1))
        self._row_type = np.dtype([("", leaf.dtype, leaf.shape[1:]) for leaf in leaves])
        self._tape: Tape | None = None
        self._may_record = learner.horizon >= TAPE_FROM_STEPS
        self.restart()

    def restart(self) -> None:
        """Forget the episodes under way. The next `collect` resets the environments."""
        self.observation: Observation | None = None
        self.memory = self._first_memory
        # Each row is a Transition's arrays, joined. Bytes stack fast, and the garbage collector ignores them.
        self.rows: list[bytes] = []

    def collect(self, briefing: Briefing, deadline: float) -> Transition | None:
        """The iteration's steps, or None if the deadline came first."""
        rows, envs = self.rows, self.envs
        decide = self._acting(briefing)
        observation, memory = self.observation or envs.reset(), self.memory
        active, everyone = self._active(), b"\1" * envs.n_envs * self._with_valid
        for noise in zip(*(part[len(rows) :] for part in briefing.noise), strict=True):
            action, for_envs, memory = decide(observation, memory, noise)
            require_finite(action)
            following, (next_parts, next_mask), reward, terminated, truncated, valid = envs.step(for_envs, active)
            parts, mask = observation
            if mask is not None:
                parts, next_parts = (*parts, mask), (*next_parts, next_mask)
            flags = terminated, truncated, everyone if valid is None else valid
            rows.append(b"".join((*parts, *action, reward, *next_parts, *flags)))
            observation = following
            if memory:
                memory = forget(memory, terminated | truncated)
            if active is not None:
                active = ~(terminated | truncated)
                if not active.any():
                    break
            if time.perf_counter() > deadline and len(rows) < self._learner.horizon:
                self.observation, self.memory = observation, memory
                return None

        steps = self.stacked()
        self.observation, self.memory, self.rows = observation, memory, []
        if active is None:
            return steps
        self.restart()
        return self._padded(steps)

    def stacked(self) -> Transition:
        """The rows so far, [T, N, ...]."""
        return self._unpacked(b"".join(self.rows))

    def unstack(self, steps: Transition) -> None:
        leaves = jax.tree.leaves(steps)
        self.rows = [b"".join(leaf[t].tobytes() for leaf in leaves) for t in range(len(steps.reward))]

    def blank(self, length: int) -> Transition:
        return blank_transitions(self.envs.spaces, (length, self.envs.n_envs), self._with_valid)

    def _acting(self, briefing: Briefing) -> Callable[[Observation, Memory, Parts], Decision]:
        policy = briefing.policy
        may_record, self._may_record = self._may_record, False
        if may_record and policy.suits_numpy(self.envs.n_envs) and policy.actor.codec.fits_32_bits:
            observation, noise = jax.tree.map(lambda array: array[0], (self.blank(1).observation, briefing.noise))
            with suppress(UnrecordableError):
                self._tape = Tape(_decide, policy, observation, self._first_memory, noise)
        if self._tape is None or briefing.blind:
            return partial(_decide, policy, blind=True if briefing.blind else None)
        self._tape.load(policy)
        run = self._tape.run

        def decide(observation: Observation, memory: Memory, noise: Parts) -> Decision:
            parts, mask = observation
            return run(parts + memory + noise if mask is None else (*parts, mask, *memory, *noise))

        return decide

    def _active(self) -> np.ndarray | None:
        """Whose episode is still going, where each environment plays just one."""
        if not self._learner.whole_episodes:
            return None
        return ~self._unpacked(self.rows[-1]).done[0] if self.rows else np.ones(self.envs.n_envs, bool)

    def _unpacked(self, rows: bytes) -> Transition:
        table = np.frombuffer(rows, self._row_type)
        return jax.tree.unflatten(self._structure, [table[name].copy() for name in self._row_type.names or ()])

    def _padded(self, steps: Transition) -> Transition:
        length = SHORTEST_PADDING
        while length < len(steps.reward):
            length *= PADDING_GROWTH
        padding = self.blank(min(length, self._learner.horizon) - len(steps.reward))
        return jax.tree.map(lambda real, blank: np.concatenate([real, blank]), steps, padding)


def _decide(policy: Policy, observation: Observation, memory: Memory, noise: Parts, blind: Any = None) -> Decision:
    action, memory = policy.acting(len(noise[0]))(observation, memory, noise, blind)
    return action, policy.actor.codec.to_env(action), memory
