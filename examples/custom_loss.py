"""A new loss for PPO: a quadratic pull on the ratio, in place of the clip."""

import jax.numpy as jnp

import plaudit


class QuadraticPPO(plaudit.PPO):
    """E[r A − |A| (r − 1)² / 2ε], which peaks where the ratio has moved by ε."""

    stiffness: float = plaudit.setting(1.0, "A factor on the pull.", above=0)

    def objective(self, new):
        pull = jnp.abs(new.advantages) * (new.ratio - 1) ** 2 / (2 * self.clip_range)
        return jnp.mean(new.ratio * new.advantages - self.stiffness * pull)


if __name__ == "__main__":
    print(plaudit.train(QuadraticPPO(stiffness=0.5), "CartPole-v1", steps=40_000).evaluation)
