"""Policy objectives, in the notation of the PPO paper (Schulman et al., 2017).

`ratio` is r(θ) = π_θ(a|s) / π_old(a|s). Each objective is a mean over samples, to be maximised.
"""

import jax.numpy as jnp

from plaudit.core.arrays import Array
from plaudit.maths.shapes import alike


def pg_objective(log_probs: Array, advantages: Array) -> Array:
    """L^PG = E[log π(a|s) · A]. Its gradient is the policy gradient; A may be any of the weights Φ."""
    log_probs, advantages = alike(log_probs=log_probs, advantages=advantages)
    return jnp.mean(log_probs * advantages)


def cpi_objective(ratio: Array, advantages: Array) -> Array:
    """L^CPI = E[r(θ) A]. It has L^PG's gradient at θ_old, and can be trusted only near there."""
    ratio, advantages = alike(ratio=ratio, advantages=advantages)
    return jnp.mean(ratio * advantages)


def clip_objective(ratio: Array, advantages: Array, clip_range: float) -> Array:
    """L^CLIP = E[min(r A, clip(r, 1−ε, 1+ε) A)]: a bound below L^CPI that pays nothing for moving far."""
    ratio, advantages = alike(ratio=ratio, advantages=advantages)
    clipped = jnp.clip(ratio, 1 - clip_range, 1 + clip_range)
    return jnp.mean(jnp.minimum(ratio * advantages, clipped * advantages))


def penalty_objective(ratio: Array, advantages: Array, kl: Array, beta: float) -> Array:
    """L^KLPEN = L^CPI − β E[KL(π_old(·|s) ‖ π_θ(·|s))]."""
    return cpi_objective(ratio, advantages) - beta * jnp.mean(jnp.asarray(kl))


def adapt_beta(beta: Array, kl: Array, target: float) -> Array:
    """β doubled if the KL divergence is above 1.5 times its target, and halved if below target / 1.5."""
    return beta * jnp.where(kl > 1.5 * target, 2.0, jnp.where(kl < target / 1.5, 0.5, 1.0))
