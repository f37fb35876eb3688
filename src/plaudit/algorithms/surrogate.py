"""What TRPO and PPO share: they reuse a rollout, by way of the ratio r(θ) = π_θ(a|s) / π_old(a|s)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from plaudit import maths
from plaudit.algorithms.base import Metrics, State, Trainee
from plaudit.algorithms.policy_gradient import OnPolicy
from plaudit.core.arrays import Array, Key, Tree
from plaudit.core.concurrency import side_by_side
from plaudit.core.errors import UsageError
from plaudit.core.records import Parts
from plaudit.core.settings import setting
from plaudit.core.spaces import Spaces
from plaudit.experience.batch import Batch
from plaudit.experience.kinds import Rollouts
from plaudit.experience.minibatches import MinibatchStep, run_epochs
from plaudit.policies.distributions import Joint
from plaudit.policies.networks import Actor, Critic, Inputs


class Comparison(NamedTuple):
    """The new policy against the old, sample by sample. Padding has ratio 1, and 0 for the rest."""

    ratio: Array
    advantages: Array
    kl: Array  # the exact KL(π_old(·|s) ‖ π_θ(·|s))
    entropy: Array
    critic_loss: Array = 0.0  # for the minibatch, where the critic is fitted along with the actor


class Evidence(NamedTuple):
    """What π_old did, and how well it went."""

    observation: Inputs
    action: Parts
    old_policy: Joint
    advantages: Array

    def compare(self, actor: Actor, valid: Array | None) -> Comparison:
        policy = actor(self.observation)
        log_ratio = policy.log_prob(self.action) - self.old_policy.log_prob(self.action)
        measures = log_ratio, self.advantages, self.old_policy.kl(policy), policy.entropy()
        log_ratio, *others = measures if valid is None else (jnp.where(valid, measure, 0) for measure in measures)
        return Comparison(jnp.exp(log_ratio), *others)


def squared_error(values: Array, targets: Array, valid: Array | None) -> Array:
    return jnp.mean(jnp.square(values - targets if valid is None else (values - targets) * valid))


def critic_metrics(value_loss: Array, advantages: Array, targets: Array, valid: Array | None) -> Metrics:
    explained = maths.explained_variance(targets - advantages, targets, valid)
    return {"value_loss": value_loss, "explained_variance": explained}


class Surrogate(OnPolicy):
    """N actors take T steps under θ_old; advantages are computed; then the actor and the critic are fitted."""

    independent_parts = True

    normalize_advantage = True
    n_steps: int = setting(128, "T: steps of each environment between updates.", at_least=1, at_most=10_000_000)
    n_epochs: int = setting(10, "K: passes over each rollout.", at_least=1, at_most=10_000)
    batch_size: int = setting(128, "M: transitions in a minibatch, at most n_envs × n_steps.", at_least=1)
    gae_lambda: float = setting(0.95, "λ of GAE. 1 is the standard n-step estimator.", at_least=0, at_most=1)
    sequence_length: int = setting(16, "Steps through which a recurrent network's gradient flows.", at_least=1)

    def experience(self) -> Rollouts:
        if self.n_steps % self._sequence_length:
            raise UsageError(
                f"With recurrent networks, n_steps ({self.n_steps}) must be a multiple of sequence_length "
                f"({self.sequence_length}). Change either."
            )
        return Rollouts(self.n_steps)

    def inert(self, spaces: Spaces) -> dict[str, str]:
        reasons, size = super().inert(spaces), self.n_envs * self.n_steps
        if self.batch_size > size:
            reasons["batch_size"] = f"it must be at most the rollout's n_envs × n_steps = {size}"
        return reasons

    def update(self, state: State, batch: Batch, key: Key) -> tuple[State, Metrics]:
        advantages, targets = self.gae(state, batch, self.gae_lambda)

        def fit_actor() -> tuple[Trainee, Metrics]:
            return self.fit_actor(state.actor, self.evidence(state, batch, advantages), batch.valid, key)

        (actor, metrics), (critic, value_loss) = side_by_side(
            fit_actor, lambda: self.fit_critic(state.critic, batch, targets, key)
        )
        metrics = metrics | critic_metrics(value_loss, advantages, targets, batch.valid)
        return state._replace(actor=actor, critic=critic), metrics

    def evidence(self, state: State, batch: Batch, advantages: Array) -> Evidence:
        old_policy = state.actor.network(batch.observation).per_sample()
        return Evidence(batch.observation, batch.action, old_policy, self.prepared(advantages, batch))

    def fit_actor(self, actor: Trainee, evidence: Evidence, valid: Array | None, key: Key) -> tuple[Trainee, Metrics]:
        raise NotImplementedError

    def fit_critic(self, critic: Trainee | None, batch: Batch, targets: Array, key: Key) -> tuple[Trainee, Array]:
        def step(critic: Trainee, minibatch: tuple[Inputs, Array], valid: Array | None) -> tuple[Trainee, Array]:
            def loss(network: Critic) -> tuple[Array, Array]:
                squared = squared_error(network(minibatch[0]), minibatch[1], valid)
                return self.vf_coef * squared, squared

            gradient, squared = jax.grad(loss, has_aux=True)(critic.network)
            return self.descend(critic, gradient, self.critic_rate), squared

        fitted, losses = self.epochs(step, critic, (batch.observation, targets), batch.valid, key)
        return fitted, losses.mean()

    def epochs(self, step: MinibatchStep, carry: Tree, data: Tree, valid: Array | None, key: Key) -> tuple[Tree, Tree]:
        """K epochs of `step`, over minibatches of M."""
        sizes = {
            "epochs": self.n_epochs,
            "batch_size": self.batch_size,
            "sequence_length": self._sequence_length,
        }
        return run_epochs(step, carry, data, valid, key, **sizes)

    @property
    def _sequence_length(self) -> int:
        return min(self.sequence_length, self.n_steps) if self.recurrent else 1
