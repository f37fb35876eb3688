"""Deep deterministic policy gradient (Lillicrap et al., 2016)."""

import dataclasses
from typing import Literal, NamedTuple

import jax
import numpy as np

from plaudit.algorithms.base import Metrics, State
from plaudit.algorithms.off_policy import OffPolicy
from plaudit.core.arrays import Array, Key, namespace
from plaudit.core.records import Parts
from plaudit.core.schedules import Scheduled
from plaudit.core.settings import setting
from plaudit.core.spaces import Spaces
from plaudit.experience.batch import Batch
from plaudit.policies.networks import Actor, Inputs, QCritic

OU_CORRELATION = 0.85  # 1 − θ, with the paper's θ = 0.15


class Targets(NamedTuple):
    actor: Actor
    critic: QCritic
    updates: Array  # of the critic, so far


class DDPG(OffPolicy):
    """The critic learns Q(s, a) ← r + γ Q′(s′, μ′(s′)), and the actor μ climbs Q(s, μ(s))."""

    name = "ddpg"
    metrics = ("value_loss", "q")

    n_critics: int = 1
    n_steps = 3
    saturation_coef: float = setting(1e-3, "The weight of a penalty that keeps the actor's tanh alive.", at_least=0)
    noise_std: Scheduled = setting(0.2, "The exploration noise's deviation, in half-ranges.", at_least=0)
    action_noise: Literal["gaussian", "ou"] = setting(
        "gaussian", "Independent noise, or Ornstein-Uhlenbeck noise (noise_correlation 0.85 unless set)."
    )

    def objection(self, spaces: Spaces) -> str | None:
        if any(part.is_discrete for part in spaces.action.parts):
            return f"{self.name} needs continuous actions, and the environment's are {spaces.action}."
        return super().objection(spaces)

    def init(self, spaces: Spaces, rng: np.random.Generator) -> State:
        actor = self.make_actor(spaces, rng, "deterministic")
        critic = self.make_q_critic(spaces, rng, self.n_critics)
        return State(self.trainee(actor), self.trainee(critic), Targets(actor, critic, np.zeros((), np.int32)))

    def update(self, state: State, batch: Batch, key: Key) -> tuple[State, Metrics]:
        targets: Targets = state.extra
        next_values = targets.critic(batch.next_observation, self.next_action(targets, batch, key)).min(0)
        critic, metrics = self.fit_critic(state.critic, batch, next_values)
        state = State(state.actor, critic, targets._replace(updates=targets.updates + 1))
        return self.when_due(state.extra.updates, lambda: self.improve(state, batch), state), metrics

    def next_action(self, targets: Targets, batch: Batch, key: Key) -> Parts:
        return targets.actor(batch.next_observation).mode()

    def improve(self, state: State, batch: Batch) -> State:
        """The actor's step, and then the targets'."""
        critic, targets = state.critic_network, state.extra
        first_critic = dataclasses.replace(critic, heads=critic.heads[:1])

        def loss(actor: Actor) -> Array:
            policy = actor(batch.observation)
            saturation = sum(part.saturation() for part in policy.parts)
            return batch.mean(self.saturation_coef * saturation - first_critic(batch.observation, policy.mode())[0])

        actor = self.descend(state.actor, jax.grad(loss)(state.actor.network), self.learning_rate)
        followed = Targets(
            self.follow(targets.actor, actor.network), self.follow(targets.critic, critic), targets.updates
        )
        return State(actor, state.critic, followed)

    def policy(self, state: State) -> Actor:
        actor = state.actor.network
        xp = namespace(actor.log_std)
        log_std = xp.log(xp.maximum(self.noise_std, 1e-30))
        return dataclasses.replace(actor, log_std=xp.full_like(actor.log_std, log_std))

    def adopt(self, state: State, actor: Actor) -> State:
        return super().adopt(state, actor)._replace(extra=state.extra._replace(actor=actor))

    def value(self, state: State, observation: Inputs) -> Array:
        return state.critic_network(observation, state.actor.network(observation).mode()).min(0)

    def correlation(self) -> float | None:
        is_ou = self.action_noise == "ou" and self.noise_correlation is None
        return OU_CORRELATION if is_ou else self.noise_correlation
