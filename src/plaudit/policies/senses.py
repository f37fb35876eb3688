"""From raw observations to what networks see: scaled, one-hot encoded and stacked. Nothing here is learnt."""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from plaudit.core.arrays import Array, namespace
from plaudit.core.pytrees import node, static
from plaudit.core.records import Parts
from plaudit.core.spaces import Part, Space
from plaudit.policies.layers import Memory

CLIP = 10.0  # deviations from the mean


class Moments(NamedTuple):
    """The running mean and variance of a vector, each [1, size]."""

    count: Array
    mean: Array
    variance: Array

    @classmethod
    def init(cls, size: int) -> "Moments":
        return cls(np.zeros((), np.float32), np.zeros((1, size), np.float32), np.ones((1, size), np.float32))

    def update(self, samples: Array, valid: Array | None = None) -> "Moments":
        """Merge in a batch (Chan et al., 1979), by differences, which keeps float32 exact enough."""
        samples = samples.reshape(-1, self.mean.size).astype(jnp.float32)
        counted = jnp.ones((len(samples), 1), jnp.float32) if valid is None else valid.reshape(-1, 1)
        n = counted.sum(dtype=jnp.float32)
        mean = samples[:1] + (counted * (samples - samples[:1])).sum(0) / jnp.maximum(n, 1)
        variance = (counted * jnp.square(samples - mean)).sum(0) / jnp.maximum(n, 1)
        share, shift = n / jnp.maximum(self.count + n, 1), mean - self.mean
        merged = (1 - share) * self.variance + share * variance + share * (1 - share) * shift * shift
        return Moments(self.count + n, self.mean + share * shift, merged)

    def scaling(self) -> "Scaling":
        xp = namespace(self.mean)
        # The floor is relative, so that tiny units are scaled up and a constant's rounding error is not.
        floor = 1e-5 * xp.abs(self.mean) + 1e-15
        return Scaling(self.mean, 1 / xp.maximum(xp.sqrt(self.variance), floor))


class Scaling(NamedTuple):
    mean: Array
    gain: Array  # 1 / deviation

    @classmethod
    def blank(cls, size: int) -> "Scaling":
        return cls(*(np.broadcast_to(np.float32(value), (1, size)) for value in (0, 1)))


@node
class Senses:
    """Each part becomes a float32 vector, or an image [..., H, W, C] in its stored dtype."""

    scalings: tuple[Scaling | None, ...]  # None for a part that is not normalised
    space: Space = static()
    frame_stack: int = static()

    def encode(self, parts: Parts) -> Parts:
        pairs = zip(self.space.parts, parts, self.scalings, strict=True)
        return tuple([_encode(part, value, scaling) for part, value, scaling in pairs])

    def stack(self, encoded: Parts, frames: Memory) -> tuple[Parts, Memory]:
        """Join the earlier frames to this one along the last axis. Also returns the frames to keep."""
        if not frames:
            return encoded, frames
        pairs = zip(frames, encoded, strict=True)
        stacked = tuple(namespace(new).concatenate([old, new], axis=-1) for old, new in pairs)
        return stacked, tuple(both[..., new.shape[-1] :] for both, new in zip(stacked, encoded, strict=True))

    def initial_frames(self, n: int) -> Memory:
        if self.frame_stack == 1:
            return ()
        return tuple(
            np.zeros(
                (n, *encoded_shape(part, self.frame_stack - 1)),
                part.stored_dtype if part.is_image else np.float32,
            )
            for part in self.space.parts
        )


def initial_moments(space: Space, normalize: bool) -> tuple[Moments | None, ...]:
    return tuple(Moments.init(part.size) if normalize and is_normalized(part) else None for part in space.parts)


def is_normalized(part: Part) -> bool:
    return not (part.is_discrete or part.is_image)


def encoded_shape(part: Part, frames: int) -> tuple[int, ...]:
    if part.is_image:
        height, width = (part.shape[axis] for axis in part.image_axes)
        return height, width, frames * part.size // (height * width)
    is_one_hot = part.is_discrete and part.kind != "multi_binary"
    return (frames * (int(part.choices.sum()) if is_one_hot else part.size),)


def _encode(part: Part, value: Array, scaling: Scaling | None) -> Array:
    leading = value.shape[: value.ndim - len(part.shape)]
    if part.is_image:
        sides = [len(leading) + axis for axis in part.image_axes]
        channels_last = namespace(value).moveaxis(value, sides, [len(leading), len(leading) + 1])
        return channels_last.reshape(leading + encoded_shape(part, 1))
    if len(part.shape) != 1:
        value = value.reshape((*leading, part.size))
    if scaling is not None:
        return ((value - scaling.mean) * scaling.gain).clip(-CLIP, CLIP)
    if part.kind in ("discrete", "multi_discrete"):
        elements, choices = _one_hot_layout(part)
        value = (value if part.size == 1 else value[..., elements]) == choices
    return value.astype(np.float32)


@functools.cache
def _one_hot_layout(part: Part) -> tuple[np.ndarray, np.ndarray]:
    """For each position of the one-hot vector: the element that it watches, and the value that lights it."""
    elements = np.repeat(np.arange(part.size), part.choices)
    choices = np.concatenate([first + np.arange(n) for first, n in zip(part.low.flat, part.choices, strict=True)])
    return elements.astype(np.int32), choices.astype(np.int32)
