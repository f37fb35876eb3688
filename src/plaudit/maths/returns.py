"""Returns and advantages.

An episode ends in one of two ways. *Termination* means that nothing follows, so the next value counts as 0.
*Truncation* (a time limit) only stops us watching, so the next value stands in for the rest. Both end a sum
over time. `next_values[t]` is the value of the state that step t really reached, never of a reset's.
"""

import jax
import jax.numpy as jnp

from plaudit.core.arrays import Array
from plaudit.maths.shapes import alike


def returns(
    rewards: Array, terminated: Array, truncated: Array, gamma: float, next_values: Array | None = None
) -> Array:
    """G_t = r_{t+1} + γ r_{t+2} + γ² r_{t+3} + …, to the end of the episode.

    With `next_values`, a sum that is cut short, by truncation or by the end of the arrays, is completed
    with γ V(s_T). Without them it holds only what was seen.
    """
    rewards, terminated, truncated = alike(rewards=rewards, terminated=terminated, truncated=truncated)
    if next_values is not None:
        rewards, next_values = alike(rewards=rewards, next_values=next_values)
        cut_short = truncated.astype(bool).at[-1].set(True) & jnp.logical_not(terminated)
        rewards = rewards + gamma * jnp.where(cut_short, next_values, 0)
    return _sum_ahead(rewards, gamma, jnp.logical_or(terminated, truncated))


def td_errors(rewards: Array, values: Array, next_values: Array, terminated: Array, gamma: float) -> Array:
    """δ_t = r_{t+1} + γ V(s_{t+1}) − V(s_t)."""
    rewards, values, next_values, terminated = alike(
        rewards=rewards, values=values, next_values=next_values, terminated=terminated
    )
    return rewards + gamma * jnp.where(terminated, 0, next_values) - values


def standard_advantage(
    rewards: Array, values: Array, next_values: Array, terminated: Array, truncated: Array, gamma: float
) -> Array:
    """A_t = −V(s_t) + r_{t+1} + … + γ^{T−t−1} r_T + γ^{T−t} V(s_T) (Mnih et al., 2016).

    The horizon T is the end of the episode or of the arrays, whichever comes first.
    """
    rewards, values = alike(rewards=rewards, values=values)
    return returns(rewards, terminated, truncated, gamma, next_values) - values


def gae(
    rewards: Array,
    values: Array,
    next_values: Array,
    terminated: Array,
    truncated: Array,
    gamma: float,
    gae_lambda: float,
) -> Array:
    """A_t = Σ_k (γλ)^k δ_{t+k}: generalised advantage estimation (Schulman et al., 2016).

    λ = 0 gives δ_t, which leans on the critic; λ = 1 gives `standard_advantage`, which is noisier.
    """
    terminated, truncated = alike(terminated=terminated, truncated=truncated)
    deltas = td_errors(rewards, values, next_values, terminated, gamma)
    return _sum_ahead(deltas, gamma * gae_lambda, jnp.logical_or(terminated, truncated))


def n_step_rewards(
    rewards: Array, terminated: Array, truncated: Array, gamma: float, n: int
) -> tuple[Array, Array, Array]:
    """The parts of the n-step target R_t + d_t V(s′_last), for each t that has n steps ahead of it.

    Returns R_t = Σ_{k<m} γ^k r_{t+k+1}, where m is n or less if the episode ends; d_t = γ^m, or 0 after
    termination; and `last`, the index of the step t + m − 1 whose next state completes the target.
    """
    rewards, terminated, truncated = alike(rewards=rewards, terminated=terminated, truncated=truncated)
    length = len(rewards) - n + 1
    total, discount = jnp.zeros_like(rewards[:length], float), jnp.ones_like(rewards[:length], float)
    last = jnp.indices(total.shape)[0] - 1
    going = jnp.ones(total.shape, bool)
    for k in range(n):
        ahead = slice(k, k + length)
        total += jnp.where(going, discount * rewards[ahead], 0)
        discount *= jnp.where(going, jnp.where(terminated[ahead], 0, gamma), 1)
        last += going
        going &= ~jnp.logical_or(terminated[ahead], truncated[ahead])
    return total.astype(jnp.result_type(rewards, 0.0)), discount.astype(jnp.result_type(rewards, 0.0)), last


def _sum_ahead(terms: Array, decay: float, done: Array) -> Array:
    """S_t = terms_t + decay · S_{t+1}, starting afresh wherever an episode ends."""

    def add(ahead: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        term, ends = step
        total = term + decay * jnp.where(ends, 0, ahead)
        return total, total

    terms = terms.astype(jnp.result_type(terms, decay, 0.0))
    return jax.lax.scan(add, jnp.zeros_like(terms[0]), (terms, done), reverse=True)[1]
