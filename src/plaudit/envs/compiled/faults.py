"""Finds a JAX environment's faults inside a compiled program, which cannot raise, and words them outside."""

import jax.numpy as jnp
import numpy as np

from plaudit.core.arrays import Array
from plaudit.core.errors import EnvError
from plaudit.core.masks import starved
from plaudit.core.records import Observation, Transition
from plaudit.core.spaces import Spaces

NO_FAULT = np.zeros(3, np.int32)  # a fault is (1 + the index of its cause, step, copy)
CAUSES = (
    "an observation that is not finite, or is not among its space's choices. Clip it, or end the episode sooner",
    "a reward that is not finite. Clip it, or end the episode sooner",
    "an action mask that allows no action. Allow one, or end the episode",
)


def first_fault(steps: Transition, spaces: Spaces) -> Array:
    """The first fault in [T, N] steps, with its step counted from the first of them."""

    def is_bad(observation: Observation) -> Array:
        bad = jnp.zeros(steps.reward.shape, bool)
        for part, value in zip(spaces.observation.parts, observation.parts, strict=True):
            wrong = (value < part.low) | (value > part.high) if part.is_discrete else ~jnp.isfinite(value)
            bad |= wrong.reshape(*bad.shape, -1).any(-1)
        return bad

    mask = steps.observation.mask
    causes = is_bad(steps.observation) | is_bad(steps.next_observation), ~jnp.isfinite(steps.reward)
    code = jnp.select([*causes, False if mask is None else starved(mask, spaces)], [1, 2, 3], 0)
    # An environment that is handed NaN is not to blame.
    code *= jnp.array([jnp.isfinite(part).all(-1) for part in steps.action]).all(0)
    if steps.valid is not None:
        code *= steps.valid
    step, copy = jnp.unravel_index((code > 0).argmax(), code.shape)
    return jnp.stack([code[step, copy], step, copy]).astype(jnp.int32)


def raise_fault(name: str, fault: np.ndarray, earlier_steps: int) -> None:
    code, step, copy = fault.tolist()
    if code:
        raise EnvError(f"{name} (copy {copy}), at its step {earlier_steps + step + 1}, gave {CAUSES[code - 1]}.")
