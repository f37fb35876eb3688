"""Distributions over actions, in the policy's own units.

Sampling takes its noise as an argument, so that all of a rollout's noise can be drawn at once and a sample
can be differentiated. `sample`, `mode` and `uniform` also run on NumPy arrays.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from plaudit.core.arrays import Array, namespace
from plaudit.core.records import Parts

FORBIDDEN = -1e9  # the logit of a masked choice; minus infinity would make gradients NaN
FLAT_FROM = 2.0  # tanh is 0.96 here
LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


def _uniform(noise: Array) -> Array:
    """Normal noise spread almost evenly over −1 to 1, with any correlation in time kept."""
    return namespace(noise).tanh(0.85 * noise)


def _normal_log_prob(noise: Array, log_std: Array) -> Array:
    return (-0.5 * jnp.square(noise) - log_std - LOG_ROOT_TWO_PI).sum(-1)


class Categorical(NamedTuple):
    """Independent choices. Its noise is Gumbel, shaped like the logits; an action is int32 [..., elements]."""

    logits: Array  # [..., elements, choices]

    def sample(self, noise: Array) -> Array:
        return (self.logits + noise).argmax(-1).astype(np.int32)

    def mode(self) -> Array:
        return self.logits.argmax(-1).astype(np.int32)

    def uniform(self, noise: Array) -> Array:
        return self.evened().sample(noise)

    def evened(self) -> "Categorical":
        """Every allowed choice equally likely."""
        return Categorical((self.logits <= FORBIDDEN) * np.float32(FORBIDDEN))

    def log_probs(self) -> Array:
        return jax.nn.log_softmax(self.logits)

    def log_prob(self, action: Array) -> Array:
        chosen = action[..., None] == np.arange(self.logits.shape[-1], dtype=np.int32)
        return jnp.where(chosen, self.log_probs(), 0).sum((-2, -1))

    def entropy(self) -> Array:
        log_probs = self.log_probs()
        return -(jnp.exp(log_probs) * log_probs).sum((-2, -1))

    def kl(self, other: "Categorical") -> Array:
        log_probs = self.log_probs()
        return (jnp.exp(log_probs) * (log_probs - other.log_probs())).sum((-2, -1))


class Gaussian(NamedTuple):
    """Independent normals. The environment gets the action clipped; learning sees it whole."""

    mean: Array  # [..., elements]
    log_std: Array  # broadcasts against the mean

    def sample(self, noise: Array) -> Array:
        return self.mean + namespace(noise).exp(self.log_std) * noise

    def mode(self) -> Array:
        return self.mean

    def uniform(self, noise: Array) -> Array:
        return _uniform(noise)

    def log_prob(self, action: Array) -> Array:
        return _normal_log_prob((action - self.mean) * jnp.exp(-self.log_std), self.log_std)

    def entropy(self) -> Array:
        return jnp.broadcast_to((self.log_std + 0.5 + LOG_ROOT_TWO_PI).sum(-1), self.mean.shape[:-1])

    def kl(self, other: "Gaussian") -> Array:
        log_ratio = self.log_std - other.log_std
        distance = (self.mean - other.mean) * jnp.exp(-other.log_std)
        return (0.5 * (jnp.expm1(2 * log_ratio) + jnp.square(distance)) - log_ratio).sum(-1)


class SquashedGaussian(NamedTuple):
    """a = tanh(u), with u normal (Haarnoja et al., 2018)."""

    mean: Array
    log_std: Array

    def sample(self, noise: Array) -> Array:
        return namespace(noise).tanh(Gaussian(*self).sample(noise))

    def mode(self) -> Array:
        return namespace(self.mean).tanh(self.mean)

    def uniform(self, noise: Array) -> Array:
        return _uniform(noise)

    def log_prob_of_sample(self, noise: Array) -> Array:
        """log π(a) = log N(u) − Σ log(1 − tanh² u), computed from u so that it survives tanh's saturation."""
        u = Gaussian(*self).sample(noise)
        log_slope = 2 * (math.log(2) - u - jax.nn.softplus(-2 * u))
        return _normal_log_prob(noise, self.log_std) - log_slope.sum(-1)


class Deterministic(NamedTuple):
    """One action, tanh(u), which exploration jitters."""

    unsquashed: Array
    log_std: Array

    def sample(self, noise: Array) -> Array:
        return Gaussian(self.mode(), self.log_std).sample(noise).clip(-1, 1)

    def mode(self) -> Array:
        return namespace(self.unsquashed).tanh(self.unsquashed)

    def saturation(self) -> Array:
        """The squared distance by which u has gone into tanh's flat tails, where no gradient can bring it back."""
        return jnp.square(jax.nn.relu(jnp.abs(self.unsquashed) - FLAT_FROM)).sum(-1)

    def uniform(self, noise: Array) -> Array:
        return _uniform(noise)


class Joint(NamedTuple):
    """A policy's distribution: one independent distribution for each part of the action space."""

    parts: tuple[Any, ...]

    def sample(self, noise: Parts) -> Parts:
        return tuple([part.sample(draw) for part, draw in self._with(noise)])

    def mode(self) -> Parts:
        return tuple([part.mode() for part in self.parts])

    def uniform(self, noise: Parts) -> Parts:
        """Any allowed action, regardless of the policy."""
        return tuple([part.uniform(draw) for part, draw in self._with(noise)])

    def log_prob(self, action: Parts) -> Array:
        return sum(part.log_prob(taken) for part, taken in self._with(action))

    def entropy(self) -> Array:
        return sum(part.entropy() for part in self.parts)

    def kl(self, other: "Joint") -> Array:
        """The exact KL(self ‖ other)."""
        return sum(part.kl(theirs) for part, theirs in self._with(other.parts))

    def per_sample(self) -> "Joint":
        """The same, with shared parameters repeated for each sample, so that it can be cut into minibatches."""
        return Joint(tuple(type(part)(*jnp.broadcast_arrays(*part)) for part in self.parts))

    def choice_probabilities(self) -> Array:
        """The probability of each combination of the discrete choices, [..., combinations].

        Combinations are numbered as `ActionCodec.combination` numbers them. With no discrete part there
        is one.
        """
        table = jnp.ones(1, jnp.float32)
        for part in self.parts:
            if isinstance(part, Categorical):
                for element in jnp.unstack(jnp.exp(part.log_probs()), axis=-2):
                    table = table[..., :, None] * element[..., None, :]
                    table = table.reshape(*table.shape[:-2], -1)
        return table

    def _with(self, values: tuple[Any, ...]) -> Iterator[tuple[Any, Any]]:
        return zip(self.parts, values, strict=True)
