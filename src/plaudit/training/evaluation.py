"""Plays whole episodes with a policy, and says how well it did."""

import math
import os
import warnings
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from plaudit.core import seeds
from plaudit.core.errors import UsageError
from plaudit.core.options import RunOptions
from plaudit.core.protocols import HostEnvs
from plaudit.envs.compiled.source import JaxSource
from plaudit.policies.actions import require_finite
from plaudit.policies.policy import Policy
from plaudit.runners.job import LONGEST_EPISODE
from plaudit.storage.policy_file import read_policy
from plaudit.training.sources import Source, require_fit, source_of

MOST_HOST_ENVS, MOST_JAX_ENVS = 10, 256
LONGEST_ATARI_EPISODE = 27_000  # half an hour of play


class Interrupted(Exception):
    """An evaluation was asked to stop."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    returns: np.ndarray
    lengths: np.ndarray
    capped: int = 0  # episodes that were cut short because they did not end

    def __repr__(self) -> str:
        low, high = self.interval
        n = len(self.returns)
        basis = f"95% interval {low:.5g} to {high:.5g}, {n} episodes" if n > 1 else "1 episode"
        capped = f"; {self.capped} cut short at {self.lengths.max():,} steps" if self.capped else ""
        return f"return {self.mean:.5g} ({basis}{capped})"

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def interval(self) -> tuple[float, float]:
        """Student's 95% interval for the mean. One episode gives no bounds."""
        n = len(self.returns)
        if n == 1:
            return -math.inf, math.inf
        radius = float(self.returns.std(ddof=1)) / math.sqrt(n)
        if radius:
            from scipy.special import stdtrit  # slow to import

            radius *= float(stdtrit(n - 1, 0.975))
        return self.mean - radius, self.mean + radius

    def to_json(self) -> dict[str, Any]:
        return {"returns": self.returns.tolist(), "lengths": self.lengths.tolist(), "capped": self.capped}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Evaluation":
        return cls(np.array(data["returns"], float), np.array(data["lengths"], int), data["capped"])


def evaluate(
    policy: Policy | str | os.PathLike[str],
    env: Any = None,
    episodes: int = 100,
    *,
    deterministic: bool = True,
    seed: int = 0,
    max_steps: int | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
) -> Evaluation:
    """Play episodes on the environment itself, never on a compiled twin.

    Given a run's folder or a policy file, `env` defaults to the environment that it was trained on.
    An episode is cut short at `max_steps`: by default the time limit, or 10,000 if there is none.
    """
    options = RunOptions(seed=seed, eval_episodes=episodes, eval_max_steps=max_steps)
    if not options.eval_episodes:
        raise UsageError("episodes must be at least 1.")
    policy, source = policy_and_source(policy, env, env_kwargs)
    stream = seeds.stream(options.seed, seeds.EVALUATION)
    return play(policy, source, options.eval_episodes, stream, options.eval_max_steps, deterministic=deterministic)


def policy_and_source(policy: Any, env: Any, env_kwargs: Mapping[str, Any] | None) -> tuple[Policy, Source]:
    if isinstance(policy, str | os.PathLike):
        policy, origin = read_policy(policy)
        if env is None:
            env, env_kwargs = origin.env, origin.env_kwargs | dict(env_kwargs or {})
    if not isinstance(policy, Policy):
        raise UsageError(f"A {type(policy).__name__} is not a policy. Pass run.policy, or the path of a saved one.")
    if env is None:
        raise UsageError("It is not known which environment to use. Name it: env=... in Python, or --env.")
    source = source_of(env, env_kwargs, policy.spaces.observation.ignored)
    require_fit(policy.spaces, source)
    return policy, source


def episode_cap(source: Source, max_steps: int | None) -> int:
    return max_steps or source.max_episode_steps or (LONGEST_ATARI_EPISODE if source.is_atari else LONGEST_EPISODE)


def play(
    policy: Policy,
    source: Source,
    episodes: int,
    stream: np.random.SeedSequence,
    max_steps: int | None = None,
    *,
    deterministic: bool = True,
    most_envs: int = MOST_HOST_ENVS,
    should_stop: Callable[[], Any] = bool,
) -> Evaluation:
    """In each round every environment plays one episode, so that short episodes are not favoured."""
    n_envs = source.fixed_n_envs or min(episodes, MOST_JAX_ENVS if isinstance(source, JaxSource) else most_envs)
    cap, rng = episode_cap(source, max_steps), None if deterministic else np.random.default_rng(stream)
    with closing(source.open(n_envs, stream, 0)) as envs:
        rounds = [
            _play_round(policy, envs, min(n_envs, episodes - played), cap, rng, should_stop)
            for played in range(0, episodes, n_envs)
        ]
    returns, lengths, unfinished = map(np.concatenate, zip(*rounds, strict=True))
    capped = int(unfinished.sum())
    if capped and max_steps is None:
        warnings.warn(
            f"{capped} of {episodes} episodes of {source.name} had not ended after {cap:,} steps, so evaluation "
            "capped them there. Add a time limit, or set the cap (eval_max_steps in training, else max_steps).",
            stacklevel=3,
        )
    return Evaluation(returns, lengths, capped)


def _play_round(
    policy: Policy,
    envs: HostEnvs,
    count: int,
    cap: int,
    rng: np.random.Generator | None,
    should_stop: Callable[[], Any],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n = envs.n_envs
    act, to_env = policy.acting(n), policy.actor.codec.to_env
    returns, lengths, active = np.zeros(n), np.zeros(n, int), np.arange(n) < count
    observation, memory = envs.reset(), policy.initial_memory(n)
    for _ in range(cap):
        if should_stop():
            raise Interrupted
        action, memory = act(observation, memory, rng and policy.numpy_noise(rng, n))
        require_finite(action)
        step = envs.step(to_env(action), active)
        observation = step.observation
        returns += step.reward
        lengths += active
        active = active & ~(step.terminated | step.truncated)
        if not active.any():
            break
    return returns[:count], lengths[:count], active[:count]
