"""One iteration's work apart from stepping the environments, as pure functions that every runner shares."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from plaudit.algorithms.base import Algorithm, State
from plaudit.core.arrays import Array, Key
from plaudit.core.concurrency import dealt
from plaudit.core.pytrees import all_finite
from plaudit.core.records import Parts, Transition
from plaudit.core.spaces import Spaces
from plaudit.experience.batch import Batch, Recollection, Viewers
from plaudit.experience.kinds import Episodes, Replay
from plaudit.experience.replay import ReplayRing
from plaudit.experience.rewards import Meter, RewardScale
from plaudit.policies.policy import Policy
from plaudit.policies.senses import Moments, Senses
from plaudit.runners.tally import count_episodes, count_update


class Knowledge(NamedTuple):
    """What has been learnt."""

    algorithm: State
    moments: tuple[Moments | None, ...]  # of each part of the observation
    rewards: RewardScale

    def is_finite(self) -> Array:
        """Whether the actor, the critic and the statistics are, each in turn."""
        networks = self.algorithm.actor.network, self.algorithm.critic_network
        return jnp.stack([*map(all_finite, networks), self.has_finite_statistics()])

    def has_finite_statistics(self) -> Array:
        return all_finite((self.moments, self.rewards))


class Underway(NamedTuple):
    """What belongs to the episodes under way."""

    recollection: Recollection
    meter: Meter
    noise: Parts  # the last drawn, where exploration noise is correlated


class LearnerState(NamedTuple):
    knowledge: Knowledge
    underway: Underway
    replay: Transition | None


class Briefing(NamedTuple):
    """What it takes to collect an iteration's steps."""

    policy: Policy
    noise: Parts  # [horizon, N, ...]
    blind: Array | None  # whether a replay is still being filled with random actions


class Keys(NamedTuple):
    """An iteration's randomness. It depends on the seed and the iteration alone."""

    noise: Key
    environments: Key
    update: Key

    @classmethod
    def of(cls, key_data: Array, iteration: Array) -> "Keys":
        key = jax.random.wrap_key_data(key_data, impl="threefry2x32")
        return cls(*jax.random.split(jax.random.fold_in(key, iteration), 3))


@dataclass(frozen=True)
class Learner:
    """Everything that is compiled in. Methods take the algorithm again, with its coefficients of the moment."""

    structure: Algorithm
    spaces: Spaces
    horizon: int  # the steps of each environment in an iteration; for whole episodes, the most
    has_fillers: bool

    @functools.cached_property
    def ring(self) -> ReplayRing | None:
        plan, settings = self.structure.experience(), self.structure
        if not isinstance(plan, Replay):
            return None
        return ReplayRing(plan, self.spaces, settings.n_envs, settings.frame_stack, self.has_fillers)

    @functools.cached_property
    def whole_episodes(self) -> bool:
        return isinstance(self.structure.experience(), Episodes)

    def start(self, knowledge: Knowledge) -> LearnerState:
        """The state at the start of new episodes, with the replay as placeholders."""
        n, codec = self.structure.n_envs, knowledge.algorithm.actor.network.codec
        noise = () if self.structure.correlation() is None else codec.parts
        underway = Underway(
            self.viewers(knowledge).blank(0 if self.ring else n),
            Meter.init(n),
            tuple(np.zeros((n, *part.noise_shape), np.float32) for part in noise),
        )
        return LearnerState(knowledge, underway, self.ring.empty() if self.ring else None)

    def interrupt(self, state: LearnerState, iteration: int) -> LearnerState:
        """A state in host memory, with its episodes cut off as a time limit would cut them."""
        if self.ring and state.replay and iteration:
            newest = (iteration * self.horizon - 1) % self.ring.rows
            state.replay.truncated[newest] = ~state.replay.terminated[newest]
        return self.start(state.knowledge)._replace(replay=state.replay)

    def viewers(self, knowledge: Knowledge) -> Viewers:
        scalings = tuple(moments and moments.scaling() for moments in knowledge.moments)
        senses = Senses(scalings, self.spaces.observation, self.structure.frame_stack)
        critic = knowledge.algorithm.critic_network
        return Viewers(senses, knowledge.algorithm.actor.network.body, critic and critic.body)

    def policy(self, knowledge: Knowledge, algorithm: Algorithm) -> Policy:
        senses = self.viewers(knowledge).senses
        return Policy(senses, algorithm.policy(knowledge.algorithm), self.spaces, algorithm.architecture())

    def brief(
        self, state: LearnerState, algorithm: Algorithm, keys: Keys, iteration: Array
    ) -> tuple[LearnerState, Briefing]:
        policy = self.policy(state.knowledge, algorithm)
        noise = policy.actor.codec.noise(keys.noise, (self.horizon, algorithm.n_envs))
        if (correlation := algorithm.correlation()) is not None:
            last, noise = jax.lax.scan(functools.partial(self._correlate, correlation), state.underway.noise, noise)
            state = state._replace(underway=state.underway._replace(noise=last))
        blind = self.ring and iteration <= self.ring.first_learning_iteration
        return state, Briefing(policy, noise, blind)

    def learn(
        self,
        state: LearnerState,
        steps: Transition,
        algorithm: Any,
        keys: Keys,
        iteration: Array,
        latest: Knowledge | None = None,
    ) -> tuple[LearnerState, Array]:
        """Learn from an iteration's steps. Also returns what to add to the tally.

        An asynchronous runner passes `latest`: the gradient is taken at `state`, and applied to that.
        """
        known, underway, replay = state
        base = latest or known
        rewards = jnp.sign(steps.reward) if algorithm.clip_rewards else steps.reward
        meter, readings = underway.meter.follow(steps, rewards, algorithm.gamma)
        episodes = count_episodes(steps, readings)
        steps = steps._replace(reward=rewards)
        scale = base.rewards.update(readings.discounted, steps.valid) if algorithm.normalize_rewards else base.rewards

        # The observation statistics stay as they were during collection until the update is over.
        viewers, recollection = self.viewers(known), underway.recollection
        if self.ring and replay:
            replay = dealt(self.ring.add(replay, dealt(steps, None), iteration), None)
            learnt, updates = self._replay(self.ring, known, replay, algorithm, scale.size(), keys.update, iteration)
        else:
            observation, next_observation, recollection = viewers.view(steps, recollection)
            batch = Batch(
                observation,
                steps.action,
                rewards / scale.size(),
                next_observation,
                algorithm.gamma * ~steps.terminated,
                steps.terminated,
                steps.truncated,
                steps.valid,
                readings.episode_length - 1,
                scale.size(),
            )
            if latest is None:
                learnt, metrics = algorithm.update(known.algorithm, batch, keys.update)
            else:
                gradient, metrics = algorithm.gradient(known.algorithm, batch, keys.update)
                learnt = algorithm.apply(latest.algorithm, gradient)
            updates = count_update(algorithm, metrics)

        pairs = zip(base.moments, steps.observation.parts, strict=True)
        moments = tuple(old and old.update(part, steps.valid) for old, part in pairs)
        underway = underway._replace(recollection=recollection, meter=meter)
        state = LearnerState(Knowledge(_like(known.algorithm, learnt), moments, scale), underway, replay)
        return state, jnp.concatenate([episodes, updates])

    def _replay(
        self,
        ring: ReplayRing,
        known: Knowledge,
        replay: Any,
        algorithm: Algorithm,
        reward_scale: Array,
        key: Key,
        iteration: Array,
    ) -> tuple[State, Array]:
        def update(index: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
            state, sums = carry
            sample_key, update_key = jax.random.split(jax.random.fold_in(key, index))
            windows = dealt(ring.windows(replay, iteration, sample_key), 1)
            batch = ring.batch(windows, self.viewers(known._replace(algorithm=state)), algorithm.gamma, reward_scale)
            learnt, metrics = algorithm.update(state, batch, update_key)
            return _like(state, learnt), sums + count_update(algorithm, metrics)

        count = jnp.where(iteration >= ring.first_learning_iteration, ring.plan.gradient_steps, 0)
        return jax.lax.fori_loop(
            0, count, update, (known.algorithm, jnp.zeros(1 + len(algorithm.metrics), jnp.float32))
        )

    def _correlate(self, correlation: Array, last: Parts, fresh: Parts) -> tuple[Parts, Parts]:
        noise = tuple(
            new if part.is_discrete else correlation * old + jnp.sqrt(1 - correlation**2) * new
            for part, old, new in zip(self.spaces.action.parts, last, fresh, strict=True)
        )
        return noise, noise


def _like(old: State, new: State) -> State:
    """The new state in the old one's dtypes, which a user's `jax_enable_x64` would otherwise widen."""
    return jax.tree.map(lambda before, after: jnp.asarray(after, before.dtype), old, new)
