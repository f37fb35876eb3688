"""Statistics of a batch in which some rows may be padding. `valid=None` means that none is."""

import jax.numpy as jnp

from plaudit.core.arrays import Array
from plaudit.maths.shapes import alike


def valid_mean(values: Array, valid: Array | None = None) -> Array:
    if valid is None:
        return jnp.mean(values)
    return jnp.where(valid, values, 0).sum() / jnp.maximum(valid.sum(), 1)


def valid_variance(values: Array, valid: Array | None = None) -> Array:
    return valid_mean(jnp.square(values - valid_mean(values, valid)), valid)


def standardize(advantages: Array, valid: Array | None = None) -> Array:
    """(A − mean) / deviation. A lone advantage is left as it is, since centring would erase it."""
    advantages = jnp.asarray(advantages)
    count = advantages.size if valid is None else valid.sum()
    deviation = jnp.sqrt(valid_variance(advantages, valid)) + 1e-8
    return jnp.where(count > 1, (advantages - valid_mean(advantages, valid)) / deviation, advantages)


def explained_variance(values: Array, targets: Array, valid: Array | None = None) -> Array:
    """1 − Var(targets − values) / Var(targets): 1 for a perfect critic, 0 for one no better than a constant.

    Targets that do not vary give 0.
    """
    values, targets = alike(values=values, targets=targets)
    spread = valid_variance(targets, valid)
    return jnp.where(spread > 0, 1 - valid_variance(targets - values, valid) / jnp.maximum(spread, 1e-30), 0)
