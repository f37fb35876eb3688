"""Soft actor-critic (Haarnoja et al., 2018), for continuous, discrete and mixed actions."""

import math
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from plaudit.algorithms.action_values import state_value
from plaudit.algorithms.base import Metrics, State, Trainee
from plaudit.algorithms.off_policy import OffPolicy
from plaudit.core.arrays import Array, Key
from plaudit.core.records import Parts
from plaudit.core.settings import setting
from plaudit.core.spaces import Spaces
from plaudit.experience.batch import Batch
from plaudit.policies.distributions import Categorical, Joint
from plaudit.policies.networks import Actor, Inputs, QCritic

DISCRETE_ENTROPY_SHARE = 0.6  # of a uniform choice's entropy


class Softness(NamedTuple):
    target: QCritic
    log_alpha: Trainee
    updates: Array | None  # of the critic, counted where the actor's are delayed


class SAC(OffPolicy):
    """Maximises reward plus α times entropy, through the soft value V(s) = E[min Q(s, a)] + α H(π(·|s)).

    The critics learn Q ← r + γ V′(s′), the actor climbs V(s), and α moves so that H meets a target.
    """

    name = "sac"
    metrics = ("value_loss", "q", "entropy", "ent_coef")

    ent_coef: float | Literal["auto"] = setting(
        "auto", "α, the temperature, in the reward's own units; auto learns it.", at_least=0
    )
    ent_coef_init: float = setting(0.01, "A learnt α's first value, against the scaled reward.", above=0)
    ent_coef_learning_rate: float = setting(3e-3, "The step size of log α.", above=0)
    target_entropy: float | Literal["auto"] = setting(
        "auto", "What a learnt α aims for. auto is −1 a continuous element, plus 60% of the choices' most."
    )

    def init(self, spaces: Spaces, rng: np.random.Generator) -> State:
        actor, critic = self.make_actor(spaces, rng, "squashed"), self.make_q_critic(spaces, rng, self.n_critics)
        log_alpha = self.trainee(np.array(math.log(self.ent_coef_init), np.float32))
        updates = np.zeros((), np.int32) if self.policy_delay > 1 else None
        return State(self.trainee(actor), self.trainee(critic), Softness(critic, log_alpha, updates))

    def update(self, state: State, batch: Batch, key: Key) -> tuple[State, Metrics]:
        target, log_alpha, updates = state.extra
        alpha = jnp.exp(log_alpha.network) if isinstance(self.ent_coef, str) else self.ent_coef / batch.reward_scale
        noise, next_noise = zip(*state.actor.network.codec.noise(key, (2, *batch.reward.shape)), strict=True)

        next_values, next_policy = _soft_value(state.actor.network, target, batch.next_observation, alpha, next_noise)
        critic, metrics = self.fit_critic(state.critic, batch, next_values)
        updates = None if updates is None else updates + 1
        state = State(state.actor, critic, Softness(self.follow(target, critic.network), log_alpha, updates))

        metrics |= {"entropy": batch.mean(_entropy(next_policy, next_noise)), "ent_coef": alpha * batch.reward_scale}
        return self.when_due(updates, lambda: self.improve(state, batch, alpha, noise), state), metrics

    def improve(self, state: State, batch: Batch, alpha: Array, noise: Parts) -> State:
        """The actor's step, and α's."""

        def loss(actor: Actor) -> tuple[Array, Joint]:
            values, policy = _soft_value(actor, state.critic_network, batch.observation, alpha, noise)
            return -batch.mean(values), policy

        gradient, policy = jax.grad(loss, has_aux=True)(state.actor.network)
        actor, log_alpha = self.descend(state.actor, gradient, self.learning_rate), state.extra.log_alpha
        if isinstance(self.ent_coef, str):
            excess = batch.mean(_entropy(policy, noise)) - batch.mean(self._target_entropy(policy))
            log_alpha = self.descend(log_alpha, excess, self.ent_coef_learning_rate)
        return State(actor, state.critic, state.extra._replace(log_alpha=log_alpha))

    def value(self, state: State, observation: Inputs) -> Array:
        return state_value(state.actor.network, state.critic_network, observation)

    def inert(self, spaces: Spaces) -> dict[str, str]:
        names = () if self.ent_coef == "auto" else ("ent_coef_init", "ent_coef_learning_rate", "target_entropy")
        return super().inert(spaces) | dict.fromkeys(names, "ent_coef is fixed")

    def _target_entropy(self, policy: Joint) -> Array:
        if not isinstance(self.target_entropy, str):
            return self.target_entropy
        return sum(
            DISCRETE_ENTROPY_SHARE * part.evened().entropy() if isinstance(part, Categorical) else -part.mean.shape[-1]
            for part in policy.parts
        )


def _soft_value(actor: Actor, critic: QCritic, observation: Inputs, alpha: Array, noise: Parts) -> tuple[Array, Joint]:
    policy = actor(observation)
    return critic.expected(observation, policy, policy.sample(noise)) + alpha * _entropy(policy, noise), policy


def _entropy(policy: Joint, noise: Parts) -> Array:
    """Exact for the discrete parts, and −log π of the sampled action for the continuous ones."""
    return sum(
        part.entropy() if isinstance(part, Categorical) else -part.log_prob_of_sample(draw)
        for part, draw in zip(policy.parts, noise, strict=True)
    )
