"""One-step actor-critic (Sutton and Barto, 2018, sections 13.5 and 13.6): an update after every step."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from plaudit import maths
from plaudit.algorithms.base import Metrics, State
from plaudit.algorithms.policy_gradient import PolicyGradient
from plaudit.core.arrays import Array, Key, Tree, where_rows
from plaudit.core.schedules import Linear
from plaudit.core.settings import setting
from plaudit.core.spaces import Spaces
from plaudit.experience.batch import Batch
from plaudit.experience.kinds import Rollouts


class OneStepAC(PolicyGradient):
    """Φ = δ = R + γ v(s′) − v(s).

    With eligibility traces each environment keeps z ← γλ z + ∇log π(a|s), and likewise for ∇v(s), and the
    step is δ z: today's surprise is credited to the recent past too.
    """

    name = "one-step-ac"
    withheld = ("normalize_advantage",)

    learning_rate = Linear(3e-4)
    critic_learning_rate = Linear(2e-3)
    trace_decay: float | None = setting(None, "λ of the eligibility traces; none for no traces.", at_least=0, at_most=1)
    discount_gradient: bool = setting(False, "Weigh step t by γ^t, as the textbook's theorem does.")

    def experience(self) -> Rollouts:
        return Rollouts(1)

    def init(self, spaces: Spaces, rng: np.random.Generator) -> State:
        state = super().init(spaces, rng)
        if self.trace_decay is None:
            return state
        traces = jax.tree.map(lambda leaf: np.zeros((self.n_envs, *leaf.shape), leaf.dtype), _networks(state))
        return state._replace(extra=traces)

    def weights(self, state: State, batch: Batch, key: Key) -> tuple[Array, Array]:
        deltas, targets = self.td_errors(state, batch)
        return self.emphasis(batch) * deltas, targets

    def td_errors(self, state: State, batch: Batch) -> tuple[Array, Array]:
        values, next_values = self.value(state, batch.observation), self.value(state, batch.next_observation)
        deltas = maths.td_errors(batch.reward, values, next_values, batch.terminated, self.gamma)
        return deltas, deltas + values

    def emphasis(self, batch: Batch) -> Array:
        return self.gamma**batch.elapsed if self.discount_gradient else jnp.ones_like(batch.reward)

    def update(self, state: State, batch: Batch, key: Key) -> tuple[State, Metrics]:
        if self.trace_decay is None:
            return super().update(state, batch, key)

        def eligibility(networks: Any, step: Tree) -> Array:
            """For one environment: the sum whose gradient is γ^t ∇log π(a|s) and ∇v(s)."""
            observation, action, emphasis = jax.tree.map(lambda leaf: leaf[:, None], step)
            actor, critic = networks
            return (emphasis * actor(observation).log_prob(action) + 2 * self.vf_coef * critic(observation)).sum()

        def entropy_of(networks: Any) -> Array:
            return batch.mean(networks[0](batch.observation).entropy())

        step = batch.observation, batch.action, self.emphasis(batch)
        fresh = jax.vmap(jax.grad(eligibility), in_axes=(None, 1))(_networks(state), step)
        decay = self.gamma * self.trace_decay
        traces = jax.tree.map(lambda old, new: decay * old + new, state.extra, fresh)

        deltas, targets = self.td_errors(state, batch)
        entropy, bonus = jax.value_and_grad(entropy_of)(_networks(state))
        credit = batch.weigh(deltas)[0] / self.n_envs
        gradient = jax.tree.map(lambda z, h: -(jnp.tensordot(credit, z, 1) + self.ent_coef * h), traces, bonus)

        traces = jax.tree.map(lambda z: where_rows((batch.terminated | batch.truncated)[0], 0, z), traces)
        return self.apply(state, gradient)._replace(extra=traces), {
            "entropy": entropy,
            "value_loss": batch.mean(jnp.square(deltas)),
            "explained_variance": maths.explained_variance(targets - deltas, targets, batch.valid),
        }


def _networks(state: Any) -> tuple[Any, Any]:
    return state.actor.network, state.critic.network
