"""The layers that networks are made of. All take any leading axes, and at least one.

Weights are drawn in NumPy, so that starting a run compiles nothing. With `rng=None` they are placeholders
that take no memory, for a saved network to be loaded into. Biases are rows, [1, n], which NumPy adds
fastest to a batch of one.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from plaudit.core.arrays import Array, Tree, namespace
from plaudit.core.pytrees import node, static

Rng: TypeAlias = np.random.Generator | None
Memory: TypeAlias = tuple[Array, ...]  # empty for a feed-forward network

RELU_GAIN = math.sqrt(2)


def relu(x: Array) -> Array:
    return np.maximum(x, 0) if type(x) is np.ndarray else jax.nn.relu(x)


def elu(x: Array) -> Array:
    xp = namespace(x)
    return xp.where(x > 0, x, xp.expm1(xp.minimum(x, 0)))


def tanh(x: Array) -> Array:
    return namespace(x).tanh(x)


def sigmoid(x: Array) -> Array:
    return 0.5 * tanh(0.5 * x) + 0.5  # this form cannot overflow


ACTIVATIONS = {"tanh": tanh, "relu": relu, "elu": elu}


def normalize_layer(x: Array) -> Array:
    """Layer normalisation (Ba et al., 2016). It needs no gain of its own: the next layer has one."""
    centred = x - x.mean(-1, keepdims=True)
    return centred * ((centred * centred).mean(-1, keepdims=True) + 1e-5) ** -0.5


@node
class Dense:
    weight: Array  # [in, out]
    bias: Array  # [1, out]

    @classmethod
    def init(cls, rng: Rng, n_in: int, n_out: int, gain: float = 1.0, orthogonal: bool = True) -> "Dense":
        if rng is None:
            return cls(*(np.broadcast_to(np.float32(0), shape) for shape in ((n_in, n_out), (1, n_out))))
        if orthogonal:
            q, r = np.linalg.qr(rng.standard_normal((max(n_in, n_out), min(n_in, n_out))))
            q *= gain * np.sign(np.diag(r))
            weight, bias = q if n_in >= n_out else q.T, np.zeros((1, n_out))
        else:
            bound = min(gain, 1.0) / math.sqrt(n_in)
            weight, bias = rng.uniform(-bound, bound, (n_in, n_out)), rng.uniform(-bound, bound, (1, n_out))
        return cls(weight.astype(np.float32, order="C"), bias.astype(np.float32))

    def __call__(self, x: Array) -> Array:
        return (x.dot(self.weight) if type(x) is np.ndarray else x @ self.weight) + self.bias


@node
class MLP:
    layers: tuple[Dense, ...]
    activation: Callable[[Array], Array] = static()
    layer_norm: bool = static()

    @classmethod
    def init(
        cls,
        rng: Rng,
        sizes: Sequence[int],
        activation: str,
        layer_norm: bool,
        last_gain: float,
        orthogonal: bool,
    ) -> "MLP":
        gains = [RELU_GAIN] * (len(sizes) - 2) + [last_gain]
        layers = (Dense.init(rng, *pair, gain, orthogonal) for pair, gain in zip(pairwise(sizes), gains, strict=True))
        return cls(tuple(layers), ACTIVATIONS[activation], layer_norm)

    def __call__(self, x: Array) -> Array:
        if x.ndim == 3 and len(x) == 1:  # a minibatch. With the extra axis, XLA transposes each layer's gradient
            return self(x[0])[None]
        for layer in self.layers[:-1]:
            x = self.activation(normalize_layer(layer(x)) if self.layer_norm else layer(x))
        return self.layers[-1](x)


@node
class GRU:
    """A gated recurrent unit (Cho et al., 2014). Its memory is (h,)."""

    from_input: Dense
    from_memory: Dense

    @classmethod
    def init(cls, rng: Rng, n_in: int, size: int) -> "GRU":
        return cls(Dense.init(rng, n_in, 3 * size), Dense.init(rng, size, 3 * size))

    def memory_sizes(self) -> tuple[int, ...]:
        return (self.from_memory.weight.shape[0],)

    def __call__(self, x: Array, memory: Memory) -> Memory:
        (h,) = memory
        n = h.shape[-1]
        new, old = self.from_input(x), self.from_memory(h)
        reset = sigmoid(new[..., :n] + old[..., :n])
        keep = sigmoid(new[..., n : 2 * n] + old[..., n : 2 * n] + 1)  # the 1 makes it start out remembering
        return (keep * h + (1 - keep) * tanh(new[..., 2 * n :] + reset * old[..., 2 * n :]),)


@node
class LSTM:
    """Long short-term memory (Hochreiter and Schmidhuber, 1997). Its memory is (h, c)."""

    from_input: Dense
    from_memory: Dense

    @classmethod
    def init(cls, rng: Rng, n_in: int, size: int) -> "LSTM":
        return cls(Dense.init(rng, n_in, 4 * size, 2.0), Dense.init(rng, size, 4 * size))

    def memory_sizes(self) -> tuple[int, ...]:
        return (self.from_memory.weight.shape[0],) * 2

    def __call__(self, x: Array, memory: Memory) -> Memory:
        h, c = memory
        n = h.shape[-1]
        gates = self.from_input(x) + self.from_memory(h)
        write, keep, show, content = (gates[..., i * n : (i + 1) * n] for i in range(4))
        c = sigmoid(keep + 1) * c + sigmoid(write) * tanh(content)  # the 1 makes it start out remembering
        return sigmoid(show) * tanh(c), c


@node
class Borrowed:
    """A user's Equinox module, which takes one sample, made to take batches and to hold only weights."""

    weights: Tree
    structure: Any = static()
    sample_axes: int = static()

    @classmethod
    def init(cls, rng: Rng, factory: Callable[..., Any], *arguments: Any, sample_axes: int = 1) -> "Borrowed":
        import equinox  # only for those who bring a network: it is slow to import

        key = jax.random.key(0 if rng is None else rng.integers(2**31))
        leaves, structure = jax.tree.flatten(factory(*arguments, key=key))
        weights = [np.asarray(leaf) if equinox.is_inexact_array(leaf) else None for leaf in leaves]
        constants = [leaf if weight is None else None for leaf, weight in zip(leaves, weights, strict=True)]
        return cls(weights, _Structure((factory, arguments), structure, constants), sample_axes)

    def __call__(self, x: Array) -> Array:
        module = self.structure.rebuild(self.weights)
        leading = x.shape[: -self.sample_axes]
        outputs = jax.vmap(module)(jnp.reshape(x, (-1, *x.shape[-self.sample_axes :])))
        return outputs.reshape(*leading, math.prod(outputs.shape[1:]))


class _Structure:
    """What a module holds besides its weights. Modules from the same factory and arguments count as alike."""

    def __init__(self, origin: Any, structure: Any, constants: list[Any]) -> None:
        self.origin, self.structure, self.constants = origin, structure, constants

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Structure) and self.origin == other.origin

    def __hash__(self) -> int:
        return hash(self.origin)

    def rebuild(self, weights: list[Any]) -> Any:
        pairs = zip(weights, self.constants, strict=True)
        return self.structure.unflatten([constant if weight is None else weight for weight, constant in pairs])
