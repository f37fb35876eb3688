"""What a runner is asked to do, and what it offers in return."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from plaudit.algorithms.base import Algorithm
from plaudit.core import seeds
from plaudit.core.errors import DivergedError, EnvError, UsageError
from plaudit.core.protocols import JaxEnv
from plaudit.core.pytrees import fill, named_arrays
from plaudit.core.records import Snapshot
from plaudit.envs.compiled.source import JaxSource
from plaudit.envs.compiled.twins import twin_of
from plaudit.envs.sources import EnvSource
from plaudit.experience.kinds import Episodes, Replay
from plaudit.experience.rewards import RewardScale
from plaudit.policies.networks import Actor
from plaudit.policies.policy import Policy
from plaudit.policies.senses import Moments, initial_moments
from plaudit.runners.coefficients import coefficients_of, structure_of, with_coefficients
from plaudit.runners.learner import Knowledge, Learner
from plaudit.runners.placement import Placement, find_devices

LONGEST_EPISODE = 10_000  # where nothing says how long one can be
INHERITED_COUNT = 100_000  # the weight, in observations, of a starting policy's statistics
SPLIT_FROM_STEPS = 128  # in a smaller iteration the exchange between two cores costs more than it saves
GPU_FROM_ENVS, GPU_FROM_WIDTH = 256, 256


class Runner(Protocol):
    """Advances all of a job's seeds. How often it is called, or saved, changes nothing that it computes."""

    columns: tuple[str, ...]  # the metrics that it reports, beyond the algorithm's

    @property
    def steps(self) -> list[int]:
        """Environment steps taken, for each seed."""

    def advance(self, until: Sequence[int], seconds: float) -> None:
        """Work toward each seed's step count, but return after about this long."""

    def take_metrics(self, index: int) -> dict[str, float | None]:
        """A seed's means since this was last called."""

    def knowledge(self, index: int) -> Knowledge:
        """A copy of what a seed has learnt."""

    def snapshot(self) -> Snapshot | None:
        """Everything needed to go on; None if a fault has spoilt it. It is stale after the next `advance`."""

    def restore(self, snapshot: Snapshot) -> bool:
        """Go on from a snapshot. False means that new episodes had to be started."""

    def close(self) -> None: ...


@dataclass(frozen=True, eq=False)
class Job:
    algorithm: Algorithm
    source: EnvSource | JaxSource
    seeds: tuple[int, ...]
    total_steps: int
    n_workers: int | None = None
    step_timeout: float = 300
    device: str | None = None
    start_from: Policy | None = None
    allows_twin: bool = True
    client: Any = None  # of the Dask cluster on which to collect

    @functools.cached_property
    def coefficients(self) -> np.ndarray:
        return coefficients_of(self.algorithm)

    @property
    def twin(self) -> JaxEnv | None:
        """The compiled twin to train on, in place of Gymnasium's environment."""
        source = self.source
        may = self.allows_twin and not self.algorithm.asynchronous
        return twin_of(source.id) if may and source.id and not source.env_kwargs else None

    @property
    def horizon(self) -> int:
        plan = self.algorithm.experience()
        if isinstance(plan, Episodes):
            return plan.max_steps or self.source.max_episode_steps or LONGEST_EPISODE
        return plan.train_freq if isinstance(plan, Replay) else plan.n_steps

    def learner(self, has_fillers: bool = False) -> Learner:
        return Learner(structure_of(self.algorithm), self.source.spaces, self.horizon, has_fillers)

    def algorithm_at(self, steps: int) -> Algorithm:
        progress = np.float32(min(1, steps / self.total_steps))
        return with_coefficients(structure_of(self.algorithm), self.coefficients, progress)

    def first_knowledge(self, seed: int) -> Knowledge:
        spaces = self.source.spaces
        state = self.algorithm_at(0).init(spaces, np.random.default_rng(seeds.stream(seed, seeds.WEIGHTS)))
        moments = initial_moments(spaces.observation, self.algorithm.normalize_observations)
        if self.start_from is not None:
            state = self.algorithm.adopt(state, self._inherited_actor(self.start_from.actor, state.actor.network))
            moments = tuple(
                scaling and Moments(np.array(INHERITED_COUNT, np.float32), scaling.mean, (1 / scaling.gain) ** 2)
                for scaling in self.start_from.senses.scalings
            )
        return Knowledge(state, moments, RewardScale.init())

    def _inherited_actor(self, saved: Actor, fresh: Actor) -> Actor:
        if fresh.codec.n_continuous and saved.codec.family != fresh.codec.family:
            raise UsageError(
                f"The policy to start from is {saved.codec.family}, and {self.algorithm.name} trains a "
                f"{fresh.codec.family} one. Use the algorithm that trained it, or one of its kind."
            )
        return fill(fresh, named_arrays(saved))

    def placement(self, n_seeds: int) -> Placement:
        algorithm = self.algorithm
        has_images = any(part.is_image for part in self.source.spaces.observation.parts)
        is_wide = isinstance(algorithm.experience(), Replay) and max(algorithm.net_arch, default=0) >= GPU_FROM_WIDTH
        devices = find_devices(self.device, has_images or is_wide or algorithm.n_envs * n_seeds >= GPU_FROM_ENVS)
        # Convolutions are large enough for XLA to spread over the cores by itself.
        split = algorithm.independent_parts and algorithm.n_envs * self.horizon >= SPLIT_FROM_STEPS and not has_images
        return Placement.choose(devices, n_seeds, split)

    def check_finite(self, finite: Sequence[bool], seed: int, steps: int) -> None:
        """Raise unless `Knowledge.is_finite` was all true."""
        if all(finite):
            return
        algorithm = self.algorithm
        if not finite[2]:
            cause = "Observations or rewards are too large to square in float32. Scale them down"
        else:
            broken = " and ".join(name for name, fine in zip(("actor", "critic"), finite, strict=False) if not fine)
            names = ("normalize_observations", "normalize_rewards", "max_grad_norm")
            unset = "".join(f", or set {name}" for name in names if not getattr(algorithm, name))
            cause = (
                f"The weights of the {broken} are not finite. Lower learning_rate ({algorithm.learning_rate}){unset}"
            )
        raise self.divergence(f"{cause}.", seed, steps)

    def divergence(self, cause: object, seed: int, steps: int) -> DivergedError:
        return DivergedError(f"{self.algorithm.name} diverged by step {steps:,} with seed {seed}. {cause}", seed)

    def endless_episode(self) -> EnvError:
        return EnvError(
            f"An episode of {self.source.name} had not ended after {self.horizon:,} steps, and "
            f"{self.algorithm.name} learns only from whole episodes. Add a time limit "
            "(gymnasium.wrappers.TimeLimit), raise longest_episode, or use an algorithm that needs none, such as a2c."
        )
