"""Q actor-critic: the policy gradient weighted by a critic of actions, which SARSA learns."""

import jax
import jax.numpy as jnp
import numpy as np

from plaudit.algorithms.action_values import state_value, too_many_choices
from plaudit.algorithms.base import State
from plaudit.algorithms.policy_gradient import PolicyGradient
from plaudit.core.arrays import Array, Key, where_rows
from plaudit.core.schedules import Linear
from plaudit.core.settings import setting
from plaudit.core.spaces import Spaces
from plaudit.experience.batch import Batch
from plaudit.experience.kinds import Rollouts
from plaudit.policies.networks import Inputs, QCritic


class QAC(PolicyGradient):
    """Φ = Q(s, a), or Q(s, a) − V(s). The critic's target is r + γ Q(s′, a′)."""

    name = "q-ac"

    gamma = 0.95  # with no baseline, the gradient's noise grows with Q, and Q with the horizon
    learning_rate = Linear(1e-4)
    critic_learning_rate = Linear(3e-3)
    n_steps: int = setting(2, "Steps of each environment between updates.", at_least=1, at_most=10_000_000)
    advantage: bool = setting(False, "Weigh by Q − V, where V(s) = E[Q(s, a)], and not by Q.")

    def experience(self) -> Rollouts:
        return Rollouts(self.n_steps)

    def objection(self, spaces: Spaces) -> str | None:
        return too_many_choices(self.name, spaces)

    def init_critic(self, spaces: Spaces, rng: np.random.Generator) -> QCritic:
        return self.make_q_critic(spaces, rng)

    def estimates(self, critic: QCritic, batch: Batch) -> Array:
        return critic(batch.observation, batch.action)[0]

    def weights(self, state: State, batch: Batch, key: Key) -> tuple[Array, Array]:
        actor, critic = state.actor.network, state.critic_network
        # a′ is the action taken next. Where the batch or the episode stops first, it is the one that would be.
        drawn = actor(batch.next_observation).sample(actor.codec.noise(key, batch.reward.shape))
        stops = batch.truncated.at[-1].set(True)
        next_action = jax.tree.map(lambda new, old: where_rows(stops, new, jnp.roll(old, -1, 0)), drawn, batch.action)
        targets = batch.reward + batch.discount * critic(batch.next_observation, next_action)[0]

        q = self.estimates(critic, batch)
        return (q - self.value(state, batch.observation) if self.advantage else q), targets

    def value(self, state: State, observation: Inputs) -> Array:
        return state_value(state.actor.network, state.critic_network, observation)
