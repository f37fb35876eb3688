"""Proximal policy optimisation (Schulman et al., 2017), in both its forms."""

import jax
import jax.numpy as jnp
import numpy as np

from plaudit import maths
from plaudit.algorithms.base import Metrics, State, Trainee
from plaudit.algorithms.shared_encoder import SharingSurrogate
from plaudit.algorithms.surrogate import Comparison, Evidence, Surrogate
from plaudit.core.arrays import Array, Key
from plaudit.core.pytrees import select
from plaudit.core.schedules import Linear, Scheduled
from plaudit.core.settings import setting
from plaudit.core.spaces import Spaces
from plaudit.experience.batch import Batch
from plaudit.policies.networks import Actor

USUAL_CLIP_RANGE = 0.2  # clip_fraction is measured against this where nothing is clipped
BETA_LIMITS = 1e-6, 1e6  # halved to 0, β could never recover


class PPO(SharingSurrogate):
    """Epochs of minibatch ascent on L^CLIP. To try another loss, override `objective`."""

    name = "ppo"
    metrics = ("kl", "clip_fraction", *Surrogate.metrics)

    learning_rate: Scheduled = Linear(6e-4)  # at a constant rate, a converged policy can still fall apart
    clip_range: Scheduled | None = setting(0.2, "ε: how far the ratio may move and still be paid.", above=0)
    target_kl: float | None = setting(
        None, "Stop fitting the actor once a minibatch's KL divergence passes 1.5 times this.", above=0
    )

    def objective(self, new: Comparison) -> Array:
        """What the actor maximises, before the entropy bonus."""
        if self.clip_range is None:
            return maths.cpi_objective(new.ratio, new.advantages)
        return maths.clip_objective(new.ratio, new.advantages, self.clip_range)

    def fit_actor(self, actor: Trainee, evidence: Evidence, valid: Array | None, key: Key) -> tuple[Trainee, Metrics]:
        limit = USUAL_CLIP_RANGE if self.clip_range is None else self.clip_range

        def step(
            carry: tuple[Trainee, Array], minibatch: Evidence, valid: Array | None
        ) -> tuple[tuple[Trainee, Array], Array]:
            def loss(network: Actor) -> tuple[Array, Comparison]:
                new = minibatch.compare(network, valid)
                return new.critic_loss - (self.objective(new) + self.ent_coef * new.entropy.mean()), new

            actor, stopped = carry
            gradient, new = jax.grad(loss, has_aux=True)(actor.network)
            stepped = self.descend(actor, gradient, self.learning_rate)
            count = new.ratio.size if valid is None else valid.sum()
            sums = jnp.stack([new.kl, jnp.abs(new.ratio - 1) > limit, new.entropy]).sum((1, 2))
            if self.target_kl is not None:
                stopped |= sums[0] > 1.5 * self.target_kl * count
                stepped = select(stopped, actor, stepped)
            return (stepped, stopped), sums

        (fitted, _), sums = self.epochs(step, (actor, jnp.array(False)), evidence, valid, key)
        count = self.n_epochs * (evidence.advantages.size if valid is None else jnp.maximum(valid.sum(), 1))
        return fitted, dict(zip(("kl", "clip_fraction", "entropy"), sums.sum(0) / count, strict=True))


class PPOPenalty(PPO):
    """The same loop on L^CPI − β KL, with β adapted after each update so that the KL stays near a target."""

    name = "ppo-penalty"
    metrics = (*PPO.metrics, "beta")
    withheld = ("clip_range",)

    beta: float = setting(1.0, "β: the weight of the KL penalty, at first or throughout.", at_least=0)
    adaptive_kl: float | None = setting(0.01, "The KL divergence that β adapts to; none keeps β fixed.", above=0)

    def init(self, spaces: Spaces, rng: np.random.Generator) -> State:
        return super().init(spaces, rng)._replace(extra=np.array(self.beta, np.float32))

    def objective(self, new: Comparison) -> Array:
        return maths.penalty_objective(new.ratio, new.advantages, new.kl, self.beta)

    def update(self, state: State, batch: Batch, key: Key) -> tuple[State, Metrics]:
        beta = state.extra
        updated, metrics = PPO.update(self.with_values(beta=beta), state, batch, key)
        kl = batch.mean(state.actor.network(batch.observation).kl(updated.actor.network(batch.observation)))
        if self.adaptive_kl is not None:
            updated = updated._replace(extra=maths.adapt_beta(beta, kl, self.adaptive_kl).clip(*BETA_LIMITS))
        return updated, metrics | {"kl": kl, "beta": beta}
