"""REINFORCE (Williams, 1992): the policy gradient weighted by the returns of whole episodes."""

import numpy as np

from plaudit import maths
from plaudit.algorithms.base import CRITIC_SETTINGS, State
from plaudit.algorithms.policy_gradient import PolicyGradient
from plaudit.core.arrays import Array, Key
from plaudit.core.schedules import Linear
from plaudit.core.settings import setting
from plaudit.core.spaces import Spaces
from plaudit.experience.batch import Batch
from plaudit.experience.kinds import Episodes


class MonteCarlo(PolicyGradient):
    """A policy gradient that waits for episodes to end."""

    longest_episode: int | None = setting(
        None,
        "An episode that outlasts this is an error. By default it is the environment's time limit, or 10,000.",
        at_least=1,
        at_most=10_000_000,
    )

    def experience(self) -> Episodes:
        return Episodes(self.longest_episode)


class Reinforce(MonteCarlo):
    """Φ = G_t. Unbiased, and noisy. With no critic, a time limit simply ends the sum."""

    name = "reinforce"
    metrics = ("entropy",)
    withheld = (*CRITIC_SETTINGS, "vf_coef")

    n_envs = 4
    learning_rate = Linear(1e-3)

    def init_critic(self, spaces: Spaces, rng: np.random.Generator) -> None:
        return None

    def weights(self, state: State, batch: Batch, key: Key) -> tuple[Array, None]:
        return maths.returns(batch.reward, batch.terminated, batch.truncated, self.gamma), None


class ReinforceBaseline(MonteCarlo):
    """Φ = G_t − v(s_t). The baseline does not depend on the action, so it removes noise and adds no bias."""

    name = "reinforce-baseline"

    n_envs = 4
    learning_rate = Linear(2e-3)
    critic_learning_rate = Linear(5e-3)

    def weights(self, state: State, batch: Batch, key: Key) -> tuple[Array, Array]:
        next_values = self.value(state, batch.next_observation)  # counts only where a time limit struck
        returns = maths.returns(batch.reward, batch.terminated, batch.truncated, self.gamma, next_values)
        return returns - self.value(state, batch.observation), returns
