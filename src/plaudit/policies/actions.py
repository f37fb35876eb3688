"""From a network's outputs to a distribution, and from the policy's own units to the environment's.

In the policy's units every choice counts from 0 and every bounded range is −1 to 1, so that all spaces are
explored alike.
"""

import functools
import math
from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from plaudit.core.arrays import Array, Key, is_finite, namespace
from plaudit.core.errors import DivergedError
from plaudit.core.records import Parts
from plaudit.core.spaces import Part, Space
from plaudit.policies.distributions import (
    FORBIDDEN,
    Categorical,
    Deterministic,
    Gaussian,
    Joint,
    SquashedGaussian,
)

Family: TypeAlias = Literal["gaussian", "squashed", "deterministic"]  # how continuous actions are drawn

UNBOUNDED = 1e9  # bounds beyond this, such as the largest float, only stand in for infinity
LOWEST_LOG_STD, HIGHEST_LOG_STD = -7.0, 2.0


class Choices:
    """A discrete part. Elements with fewer choices than the widest are padded with forbidden ones."""

    def __init__(self, part: Part, first_output: int, first_mask: int) -> None:
        self.part, self.n_outputs = part, int(part.choices.sum())
        self.outputs = slice(first_output, first_output + self.n_outputs)
        self.mask = slice(first_mask, first_mask + self.n_outputs)
        self.noise_shape = (part.size, int(part.choices.max()))
        self.exists = np.arange(self.noise_shape[1]) < part.choices[:, None]
        self.table = (np.cumsum(self.exists) - 1).reshape(self.noise_shape).astype(np.int32)
        self.is_ragged = not self.exists.all()
        self.fits_32_bits = _fits_int32(part)

    def distribution(self, outputs: Array, log_std: Array, mask: Array | None) -> Categorical:
        logits = outputs[..., self.outputs]
        if mask is not None:
            logits = namespace(logits).where(mask[..., self.mask], logits, FORBIDDEN)
        if self.is_ragged:
            return Categorical(namespace(logits).where(self.exists, logits[..., self.table], FORBIDDEN))
        return Categorical(logits.reshape(logits.shape[:-1] + self.noise_shape))

    def noise(self, key: Key, shape: tuple[int, ...]) -> Array:
        return jax.random.gumbel(key, shape + self.noise_shape, jnp.float32)

    def numpy_noise(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return rng.gumbel(size=(n, *self.noise_shape)).astype(np.float32)

    def to_env(self, action: Array) -> Array:
        return _cast(action.reshape(action.shape[:-1] + self.part.shape) + self.part.low, self.part.dtype)


class Ranges:
    """A Box. An element that lacks a bound keeps its own scale, and starts 1 inside any bound that it has."""

    def __init__(self, part: Part, first_output: int, first_std: int, family: Family) -> None:
        self.part, self.family = part, family
        self.n_outputs = part.size * (2 if family == "squashed" else 1)
        self.means = slice(first_output, first_output + part.size)
        self.spreads = slice(self.means.stop, first_output + self.n_outputs)
        self.stds = slice(first_std, first_std + part.size)
        self.noise_shape = (part.size,)
        self.is_whole = part.dtype.kind != "f"

        low, high = (bound.astype(np.float64).reshape(1, -1) for bound in (part.low, part.high))
        has_low, has_high = low > -UNBOUNDED, high < UNBOUNDED
        self.is_bounded = bool((has_low & has_high).all())
        margin = 0.5 * self.is_whole  # so that rounding gives the ends their share
        first = np.where(has_low, low - margin, np.where(has_high, high - 2, -1))
        last = np.where(has_high, high + margin, first + 2)
        self.centre, self.radius = (
            ((first + last) / 2).astype(np.float32),
            ((last - first) / 2).astype(np.float32),
        )
        self.low, self.high = _float32_within(low, +1), _float32_within(high, -1)
        self.is_unit = bool((self.centre == 0).all() and (self.radius == 1).all())
        self.fits_32_bits = _fits_int32(part) if self.is_whole else bool((self.low <= self.high).all())

    def distribution(self, outputs: Array, log_std: Array, mask: Array | None) -> Any:
        mean = outputs[..., self.means]
        if self.family == "gaussian":
            return Gaussian(mean, log_std[:, self.stds])
        if self.family == "deterministic":
            return Deterministic(mean, log_std[:, self.stds])
        return SquashedGaussian(mean, _soft_limit(outputs[..., self.spreads]))

    def noise(self, key: Key, shape: tuple[int, ...]) -> Array:
        return jax.random.normal(key, shape + self.noise_shape, jnp.float32)

    def numpy_noise(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return rng.standard_normal((n, *self.noise_shape), np.float32)

    def to_env(self, action: Array) -> Array:
        xp, part = namespace(action), self.part
        if not self.is_unit:
            action = action * self.radius + self.centre
        if self.is_whole:
            action = xp.round(action)
        action = xp.minimum(xp.maximum(action, self.low), self.high)
        if len(part.shape) != 1:
            action = action.reshape(action.shape[:-1] + part.shape)
        if part.dtype == np.float32:
            return action
        action = _cast(action, part.dtype)
        # A range narrower than float32's spacing can only be met in the space's own dtype.
        return action.clip(part.low, part.high) if xp is np else action


class ActionCodec:
    """Lays the parts of an action space out along a network's outputs."""

    def __init__(self, space: Space, family: Family) -> None:
        self.space, self.family = space, family
        self.parts: list[Choices | Ranges] = []
        self.n_outputs = self.n_continuous = n_choices = 0
        for part in space.parts:
            if part.is_discrete:
                self.parts.append(Choices(part, self.n_outputs, n_choices))
                n_choices += self.parts[-1].n_outputs
            else:
                self.parts.append(Ranges(part, self.n_outputs, self.n_continuous, family))
                self.n_continuous += part.size
            self.n_outputs += self.parts[-1].n_outputs
        # Whether JAX's types are wide enough for `to_env` to give the values that it does in NumPy.
        self.fits_32_bits = all(part.fits_32_bits for part in self.parts)
        self.n_combinations = math.prod(
            part.noise_shape[1] ** part.noise_shape[0] for part in self.parts if isinstance(part, Choices)
        )

    def unbounded_parts(self) -> list[Part]:
        return [part.part for part in self.parts if isinstance(part, Ranges) and not part.is_bounded]

    def distribution(self, outputs: Array, log_std: Array, mask: Array | None) -> Joint:
        return Joint(tuple([part.distribution(outputs, log_std, mask) for part in self.parts]))

    def noise(self, key: Key, shape: tuple[int, ...]) -> Parts:
        """What `Joint.sample` needs for a batch of this shape."""
        keys = jax.random.split(key, len(self.parts)) if len(self.parts) > 1 else [key]
        return tuple(part.noise(key, shape) for part, key in zip(self.parts, keys, strict=True))

    def to_env(self, action: Parts) -> Parts:
        """Actions that the environment's space contains, in its shapes and dtypes."""
        return tuple([part.to_env(taken) for part, taken in zip(self.parts, action, strict=True)])

    def continuous(self, action: Parts) -> list[Array]:
        return [taken for part, taken in zip(self.parts, action, strict=True) if isinstance(part, Ranges)]

    def combination(self, action: Parts) -> Array:
        """One number for all of an action's discrete choices together."""
        number = jnp.zeros(action[0].shape[:-1], jnp.int32)
        for part, taken in zip(self.parts, action, strict=True):
            if isinstance(part, Choices):
                for choice in jnp.unstack(taken, axis=-1):
                    number = number * part.noise_shape[1] + choice
        return number


@functools.cache
def action_codec(space: Space, family: Family) -> ActionCodec:
    """Equal spaces share one codec, so that JAX sees their networks as having the same structure."""
    return ActionCodec(space, family)


def require_finite(action: Parts) -> None:
    """Weights can be finite and still overflow. An environment must not be handed the result, or blamed for it."""
    for part in action:
        if not is_finite(part):
            raise DivergedError(
                "The policy gave an action that is not finite, so its weights or the observations are too large. "
                "Train with a lower learning_rate, or with normalize_observations."
            )


def _soft_limit(raw: Array) -> Array:
    """A log deviation kept in range without losing its gradient. 0 stays 0."""
    middle, radius = (HIGHEST_LOG_STD + LOWEST_LOG_STD) / 2, (HIGHEST_LOG_STD - LOWEST_LOG_STD) / 2
    return middle + radius * namespace(raw).tanh(raw / radius - math.atanh(middle / radius))


def _cast(array: Array, dtype: np.dtype) -> Array:
    return array.astype(dtype if type(array) is np.ndarray else jax.dtypes.canonicalize_dtype(dtype))


def _fits_int32(part: Part) -> bool:
    return bool((np.abs(np.array([part.low, part.high], np.float64)) < 2**31).all())


def _float32_within(bound: np.ndarray, inward: int) -> np.ndarray:
    """The nearest float32 that is not outside the bound."""
    largest = np.finfo(np.float32).max
    rounded = bound.clip(-largest, largest).astype(np.float32)
    outside = ((rounded - bound) * inward < 0) | (np.abs(bound) > 2**53)
    return np.where(outside, np.nextafter(rounded, np.float32(inward * largest)), rounded)
