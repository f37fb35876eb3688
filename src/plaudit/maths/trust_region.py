"""The trust-region step (Schulman et al., 2015), for parameters θ held in one vector."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from plaudit.core.arrays import Array


def natural_step(
    gradient: Array,
    kl: Callable[[Array], Array],
    theta: Array,
    max_kl: float,
    damping: float,
    iterations: int,
) -> Array:
    """√(2δ / xᵀFx) · x, where x = F⁻¹g: the step along the natural gradient that costs δ of KL divergence.

    The Fisher matrix F is the Hessian of `kl` at θ, plus `damping` on the diagonal. It is never built:
    conjugate gradient needs only its products with vectors.
    """
    _, hessian_times = jax.linearize(jax.grad(kl), theta)

    def fisher_times(vector: Array) -> Array:
        return hessian_times(vector) + damping * vector

    direction, _ = jax.scipy.sparse.linalg.cg(fisher_times, gradient, maxiter=iterations)
    curvature = direction @ fisher_times(direction)
    return jnp.where(curvature > 0, jnp.sqrt(2 * max_kl / curvature) * direction, 0)


def line_search(
    measure: Callable[[Array], tuple[Array, Array]],
    theta: Array,
    step: Array,
    max_kl: float,
    shrink: float,
    tries: int,
) -> tuple[Array, Array]:
    """Shrink the step until it improves the objective and keeps within the KL limit.

    `measure` gives (objective, KL). Returns the new θ and whether a step was taken; if none was, θ itself.
    """
    before, _ = measure(theta)

    def attempt(search: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        tried = search[0]
        candidate = theta + shrink**tried * step
        objective, kl = measure(candidate)
        accepted = (objective > before) & (kl <= max_kl)
        return tried + 1, jnp.where(accepted, candidate, theta), accepted

    start = jnp.float32(0), theta, jnp.array(False)
    return jax.lax.while_loop(lambda search: ~search[2] & (search[0] < tries), attempt, start)[1:]
