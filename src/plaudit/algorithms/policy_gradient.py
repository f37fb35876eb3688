"""The policy gradient, E[∇log π(a|s) Φ]. The methods built on it differ only in the weight Φ."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from plaudit import maths
from plaudit.algorithms.base import Algorithm, Metrics, State
from plaudit.core.arrays import Array, Key, Tree
from plaudit.core.schedules import Scheduled
from plaudit.core.settings import setting
from plaudit.core.spaces import Spaces
from plaudit.experience.batch import Batch
from plaudit.policies.networks import Actor


class OnPolicy(Algorithm):
    """A stochastic actor, and a critic V(s), that learn from what that very actor has just done."""

    metrics: ClassVar[tuple[str, ...]] = ("entropy", "value_loss", "explained_variance")

    ent_coef: Scheduled = setting(0.0, "The weight of the entropy bonus.", at_least=0)
    vf_coef: float = setting(
        0.5,
        "The weight of the critic's loss. With Adam, critic_learning_rate has far more effect.",
        at_least=0,
    )
    normalize_advantage: bool = setting(False, "Standardise the advantages of each batch.")
    log_std_init: float = setting(-0.5, "The first log deviation of continuous actions.", at_least=-20, at_most=5)

    def init(self, spaces: Spaces, rng: np.random.Generator) -> State:
        actor = self.make_actor(spaces, rng, log_std=self.log_std_init)
        critic = self.init_critic(spaces, rng)
        return State(self.trainee(actor), None if critic is None else self.trainee(critic))

    def init_critic(self, spaces: Spaces, rng: np.random.Generator) -> Any:
        return self.make_critic(spaces, rng)

    def gae(self, state: State, batch: Batch, gae_lambda: float) -> tuple[Array, Array]:
        """The advantages, and the targets for V that go with them."""
        values, next_values = self.value(state, batch.observation), self.value(state, batch.next_observation)
        advantages = maths.gae(
            batch.reward, values, next_values, batch.terminated, batch.truncated, self.gamma, gae_lambda
        )
        return advantages, advantages + values

    def prepared(self, advantages: Array, batch: Batch) -> Array:
        """Advantages ready for an objective: standardised if that is asked for, and 0 for padding."""
        return batch.weigh(maths.standardize(advantages, batch.valid) if self.normalize_advantage else advantages)


class PolicyGradient(OnPolicy):
    """One gradient step for each batch. A subclass gives `weights`."""

    def weights(self, state: State, batch: Batch, key: Key) -> tuple[Array, Array | None]:
        """Φ for each transition, and what the critic should have said there."""
        raise NotImplementedError

    def estimates(self, critic: Any, batch: Batch) -> Array:
        """What the critic does say."""
        return critic(batch.observation)

    def update(self, state: State, batch: Batch, key: Key) -> tuple[State, Metrics]:
        gradient, metrics = self.gradient(state, batch, key)
        return self.apply(state, gradient), metrics

    def gradient(self, state: State, batch: Batch, key: Key) -> tuple[Tree, Metrics]:
        weights, targets = self.weights(state, batch, key)

        def actor_loss(actor: Actor) -> tuple[Array, Metrics]:
            policy = actor(batch.observation)
            objective = maths.pg_objective(policy.log_prob(batch.action), self.prepared(weights, batch))
            entropy = batch.mean(policy.entropy())
            return -(objective + self.ent_coef * entropy), {"entropy": entropy}

        def critic_loss(critic: Any) -> tuple[Array, Metrics]:
            estimates = self.estimates(critic, batch)
            loss = batch.mean(jnp.square(targets - estimates))
            explained = maths.explained_variance(estimates, targets, batch.valid)
            return self.vf_coef * loss, {"value_loss": loss, "explained_variance": explained}

        actor_gradient, metrics = jax.grad(actor_loss, has_aux=True)(state.actor.network)
        if state.critic is None:
            return (actor_gradient, None), metrics
        critic_gradient, critic_metrics = jax.grad(critic_loss, has_aux=True)(state.critic.network)
        return (actor_gradient, critic_gradient), metrics | critic_metrics

    def apply(self, state: State, gradient: Tree) -> State:
        return state._replace(
            actor=self.descend(state.actor, gradient[0], self.learning_rate),
            critic=state.critic and self.descend(state.critic, gradient[1], self.critic_rate),
        )
