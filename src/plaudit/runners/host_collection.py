"""Collects an iteration's steps from host environments. It can pause between any two steps."""

import time
from typing import Any

import jax
import numpy as np

from plaudit.core.protocols import HostEnvs
from plaudit.core.records import Observation, Transition
from plaudit.experience.replay import blank_transitions
from plaudit.policies.layers import Memory
from plaudit.policies.networks import forget
from plaudit.runners.learner import Briefing, Learner

SHORTEST_PADDING, PADDING_GROWTH = 32, 4  # episodes are padded to one of few lengths, as each is compiled


class Collector:
    def __init__(self, envs: HostEnvs, learner: Learner, memory: Memory) -> None:
        self.envs, self._learner = envs, learner
        self._with_valid = envs.has_fillers or learner.whole_episodes
        self._first_memory = memory
        self.restart()

    def restart(self) -> None:
        """Forget the episodes under way. The next `collect` resets the environments."""
        self.observation: Observation | None = None
        self.memory = self._first_memory
        self.rows: list[tuple[Any, ...]] = []  # each has the fields of a Transition

    def collect(self, briefing: Briefing, deadline: float) -> Transition | None:
        """The iteration's steps, or None if the deadline came first."""
        policy, rows, envs = briefing.policy, self.rows, self.envs
        act, to_env = policy.acting(envs.n_envs), policy.actor.codec.to_env
        blind = True if briefing.blind else None
        observation, memory = self.observation or envs.reset(), self.memory
        active = self._active()
        for noise in zip(*(part[len(rows) :] for part in briefing.noise), strict=True):
            action, memory = act(observation, memory, noise, blind)
            following, next_observation, reward, terminated, truncated, valid = envs.step(to_env(action), active)
            rows.append((observation, action, reward, next_observation, terminated, truncated, valid))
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
        if not self.rows:
            return self.blank(0)
        observations, actions, rewards, next_observations, terminated, truncated, valid = zip(*self.rows, strict=True)
        everyone = np.ones(self.envs.n_envs, bool)
        return Transition(
            _stack_observations(observations),
            tuple(map(np.array, zip(*actions, strict=True))),
            np.array(rewards),
            _stack_observations(next_observations),
            np.array(terminated),
            np.array(truncated),
            np.array([everyone if row is None else row for row in valid]) if self._with_valid else None,
        )

    def unstack(self, steps: Transition) -> None:
        self.rows = [jax.tree.map(lambda array, t=t: array[t], steps) for t in range(len(steps.reward))]

    def blank(self, length: int) -> Transition:
        return blank_transitions(self.envs.spaces, (length, self.envs.n_envs), self._with_valid)

    def _active(self) -> np.ndarray | None:
        """Whose episode is still going, where each environment plays just one."""
        if not self._learner.whole_episodes:
            return None
        return ~Transition(*self.rows[-1]).done if self.rows else np.ones(self.envs.n_envs, bool)

    def _padded(self, steps: Transition) -> Transition:
        length = SHORTEST_PADDING
        while length < len(steps.reward):
            length *= PADDING_GROWTH
        padding = self.blank(min(length, self._learner.horizon) - len(steps.reward))
        return jax.tree.map(lambda real, blank: np.concatenate([real, blank]), steps, padding)


def _stack_observations(observations: tuple[Observation, ...]) -> Observation:
    parts, masks = zip(*observations, strict=True)
    return Observation(tuple(map(np.array, zip(*parts, strict=True))), None if masks[0] is None else np.array(masks))
