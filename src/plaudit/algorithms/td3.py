"""Twin delayed DDPG (Fujimoto et al., 2018)."""

import jax
import jax.numpy as jnp

from plaudit.algorithms.ddpg import DDPG, Targets
from plaudit.core.arrays import Key
from plaudit.core.records import Parts
from plaudit.core.settings import setting
from plaudit.experience.batch import Batch


class TD3(DDPG):
    """DDPG with three guards against an actor that exploits its critic's mistakes."""

    name = "td3"

    n_critics = 2  # 1. The target takes the lower of two critics.
    policy_delay = 2  # 2. The actor and the targets wait for the critic to settle.
    target_policy_noise: float = setting(0.2, "The deviation of the noise on the target's action.", at_least=0)
    target_noise_clip: float = setting(0.5, "The limit on that noise.", at_least=0)

    def next_action(self, targets: Targets, batch: Batch, key: Key) -> Parts:
        """3. The target's action is blurred, so that a narrow peak in Q counts for little."""
        limit = self.target_noise_clip
        return jax.tree.map(
            lambda action, noise: jnp.clip(action + jnp.clip(self.target_policy_noise * noise, -limit, limit), -1, 1),
            super().next_action(targets, batch, key),
            targets.actor.codec.noise(key, batch.reward.shape),
        )
