"""The trust-region step (Schulman et al., 2015), for parameters θ held in one vector."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from plaudit.core.arrays import Array, Tree


def natural_step(
    gradient: Array,
    kl: Callable[[Tree], Array],
    theta: Array,
    max_kl: float,
    damping: float,
    iterations: int,
    policy: Callable[[Array], Tree] = lambda theta: theta,
) -> Array:
    """√(2δ / xᵀFx) · x, where x = F⁻¹g: the step along the natural gradient that costs δ of KL divergence.

    The Fisher matrix F is the Hessian of `kl(policy(θ))` at its least, which is JᵀMJ, where J is the Jacobian of
    `policy` and M the Hessian of `kl`; `damping` is added to its diagonal. It is never built: conjugate gradient
    needs only its products with vectors.
    """
    old, jacobian_times, transpose_times = jax.linearize(lambda theta: jax.vjp(policy, theta), theta, has_aux=True)
    _, hessian_times = jax.linearize(jax.grad(kl), old)

    def fisher_times(vector: Array) -> Array:
        return transpose_times(hessian_times(jacobian_times(vector)))[0] + damping * vector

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
