"""A whole new algorithm in one file. It gets the runners, many seeds, memory, checkpoints and export."""

import jax
import jax.numpy as jnp

import plaudit
from plaudit import maths


class AdvantageWeighted(plaudit.Algorithm):
    """Imitates its own actions, each in proportion to exp(A / temperature)."""

    metrics = ("value_loss",)

    learning_rate = 1e-3  # a new default for an inherited setting
    temperature: float = plaudit.setting(1.0, "Lower makes the policy greedier.", above=0)

    def experience(self):
        return plaudit.Rollouts(n_steps=16)

    def init(self, spaces, rng):
        return plaudit.State(self.trainee(self.make_actor(spaces, rng)), self.trainee(self.make_critic(spaces, rng)))

    def update(self, state, batch, key):
        values, next_values = self.value(state, batch.observation), self.value(state, batch.next_observation)
        advantages = maths.gae(batch.reward, values, next_values, batch.terminated, batch.truncated, self.gamma, 0.9)
        weights = jnp.exp(maths.standardize(advantages, batch.valid) / self.temperature).clip(max=20)

        def actor_loss(actor):
            return -batch.mean(weights * actor(batch.observation).log_prob(batch.action))

        def critic_loss(critic):
            return batch.mean((critic(batch.observation) - (values + advantages)) ** 2)

        value_loss, critic_gradient = jax.value_and_grad(critic_loss)(state.critic.network)
        actor = self.descend(state.actor, jax.grad(actor_loss)(state.actor.network), self.learning_rate)
        critic = self.descend(state.critic, critic_gradient, self.critic_rate)
        return plaudit.State(actor, critic), {"value_loss": value_loss}


if __name__ == "__main__":
    for run in plaudit.train(AdvantageWeighted, "CartPole-v1", seeds=2):
        print(run.evaluation)
