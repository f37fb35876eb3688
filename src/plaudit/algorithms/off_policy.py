"""What DDPG, TD3 and SAC share: a replay, a critic of actions, and slowly moving targets."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from plaudit.algorithms.action_values import too_many_choices
from plaudit.algorithms.base import Algorithm, Metrics, State, Trainee
from plaudit.core.arrays import Array, Tree
from plaudit.core.errors import UsageError
from plaudit.core.settings import setting
from plaudit.core.spaces import Spaces
from plaudit.experience.batch import Batch
from plaudit.experience.kinds import Replay
from plaudit.policies.actions import action_codec
from plaudit.policies.networks import QCritic


class OffPolicy(Algorithm):
    """Learns Q(s, a) from old transitions, whichever policy took them."""

    n_envs: int = 1
    net_arch = (256, 256)
    activation = "relu"
    layer_norm = True
    ortho_init = False
    learning_rate = 1e-3
    max_grad_norm = None
    buffer_size: int | None = setting(
        None,
        "Transitions in the replay. By default a million, or what fits in 2 GiB.",
        at_least=1,
        at_most=10**9,
    )
    batch_size: int = setting(256, "Transitions in each update.", at_least=1, at_most=10_000_000)
    learning_starts: int = setting(500, "Steps of random actions before the first update.", at_least=0, at_most=10**9)
    train_freq: int = setting(1, "Steps of each environment between rounds of updates.", at_least=1, at_most=10**7)
    gradient_steps: int = setting(1, "Updates in each round; -1 for one a transition.", at_least=-1, at_most=10**7)
    n_steps: int = setting(1, "n of the n-step return.", at_least=1, at_most=100)
    tau: float = setting(0.02, "τ: how far the targets move toward the networks at each update.", above=0, at_most=1)
    n_critics: int = setting(2, "Critics that learn side by side. Targets take the lowest.", at_least=1, at_most=100)
    policy_delay: int = setting(1, "Updates of the critic for each of the actor.", at_least=1, at_most=10**6)
    sequence_length: int = setting(16, "Steps through which a recurrent network's gradient flows.", at_least=1)
    burn_in: int = setting(8, "Steps before each sequence that only warm its memory up.", at_least=0)

    def experience(self) -> Replay:
        if self.gradient_steps == 0:
            raise UsageError("gradient_steps=0 would never learn. Use at least 1, or -1 for one a transition.")
        return Replay(
            self.buffer_size,
            self.batch_size,
            self.learning_starts,
            self.train_freq,
            self.gradient_steps if self.gradient_steps > 0 else self.train_freq * self.n_envs,
            self.n_steps,
            self.sequence_length if self.recurrent else 1,
            self.burn_in if self.recurrent else 0,
        )

    def objection(self, spaces: Spaces) -> str | None:
        for part in action_codec(spaces.action, "gaussian").unbounded_parts():
            return (
                f"{self.name} squashes actions into their range, and {part.name('action')} is unbounded. "
                "Give its Box finite bounds."
            )
        return too_many_choices(self.name, spaces)

    def fit_critic(self, critic: Any, batch: Batch, next_values: Array) -> tuple[Trainee, Metrics]:
        """One step on (Q(s, a) − y)² for each head, where y = r + γ V(s′)."""
        targets = batch.reward + batch.discount * next_values

        def loss(network: QCritic) -> Array:
            return batch.mean(jnp.square(network(batch.observation, batch.action) - targets).mean(0))

        value_loss, gradient = jax.value_and_grad(loss)(critic.network)
        metrics = {"value_loss": value_loss, "q": batch.mean(targets) * batch.reward_scale}
        return self.descend(critic, gradient, self.critic_rate), metrics

    def when_due(self, updates: Array, improve: Callable[[], State], state: State) -> State:
        """`improve()` after every `policy_delay` updates of the critic, and otherwise the state as it is."""
        if self.policy_delay == 1:
            return improve()
        return jax.lax.cond(updates % self.policy_delay == 0, improve, lambda: state)

    def follow(self, target: Tree, network: Tree) -> Tree:
        """θ′ ← τ θ + (1 − τ) θ′."""
        return optax.incremental_update(network, target, self.tau)
