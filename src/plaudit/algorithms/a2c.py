"""Advantage actor-critic: the synchronous form of Mnih et al. (2016)."""

from plaudit.algorithms.base import State
from plaudit.algorithms.policy_gradient import PolicyGradient
from plaudit.core.arrays import Array, Key
from plaudit.core.schedules import Linear
from plaudit.core.settings import setting
from plaudit.experience.batch import Batch
from plaudit.experience.kinds import Rollouts


class A2C(PolicyGradient):
    """Φ = the advantage over the next n steps, with a bonus for entropy."""

    name = "a2c"

    learning_rate = Linear(4e-4)
    critic_learning_rate = Linear(2e-3)
    optimizer = "rmsprop"
    n_steps: int = setting(5, "Steps of each environment between updates.", at_least=1, at_most=10_000_000)
    gae_lambda: float = setting(1.0, "λ of GAE. 1 is the standard n-step estimator.", at_least=0, at_most=1)

    def experience(self) -> Rollouts:
        return Rollouts(self.n_steps)

    def weights(self, state: State, batch: Batch, key: Key) -> tuple[Array, Array]:
        return self.gae(state, batch, self.gae_lambda)
