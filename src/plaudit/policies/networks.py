"""Actors and critics. Each is a body, which encodes and remembers, under one or more heads."""

import dataclasses
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp

from plaudit.core.arrays import Array, Tree, namespace, where_rows
from plaudit.core.pytrees import node, static
from plaudit.core.records import Parts
from plaudit.policies.actions import ActionCodec
from plaudit.policies.convolutions import encode_images
from plaudit.policies.distributions import Joint
from plaudit.policies.layers import Memory


class Inputs(NamedTuple):
    """States as networks see them, with any leading axes."""

    parts: Parts  # from `Senses`
    mask: Array | None = None
    actor_memory: Memory = ()  # what each network remembered before it saw this
    critic_memory: Memory = ()
    # Given, it makes the first axis time: memory is then recomputed from its first row, so that gradients
    # flow back through the steps, and is wiped after each step that ended an episode.
    done: Array | None = None


def forget(memory: Memory, done: Array) -> Memory:
    """Memory with the rows wiped whose episode has ended."""
    return tuple([where_rows(done, 0, array) for array in memory])


@node
class Body:
    """Turns the parts of an observation into one vector of features."""

    encoders: tuple[Any, ...]  # for each part that it sees: an image's network, or None for a vector
    cell: Any  # a GRU, an LSTM or None
    sees: tuple[int, ...] = static()
    brightest: tuple[float | None, ...] = static()  # an image's highest value; None for a vector
    role: Literal["actor_memory", "critic_memory"] = static()

    def __call__(self, inputs: Inputs) -> Array:
        if self.cell is None:
            return self.encode(inputs.parts)
        memory = getattr(inputs, self.role)
        if inputs.done is None:
            return self.step(inputs.parts, memory)[0]
        return self.unroll(inputs.parts, inputs.done, tuple(array[0] for array in memory))[0]

    def features(self, parts: Parts) -> Parts:
        """A vector for each part that it sees."""
        features = []
        for index, encoder, brightest in zip(self.sees, self.encoders, self.brightest, strict=True):
            x = parts[index]
            features.append(x if brightest is None else encode_images(encoder, x.astype(jnp.float32) * (1 / brightest)))
        return tuple(features)

    def encode(self, parts: Parts) -> Array:
        features = self.features(parts)
        return features[0] if len(features) == 1 else namespace(features[0]).concatenate(features, axis=-1)

    def step(self, parts: Parts, memory: Memory) -> tuple[Array, Memory]:
        """The features, and the memory after this observation."""
        x = self.encode(parts)
        if self.cell is None:
            return x, memory
        memory = self.cell(x, memory)
        return namespace(x).concatenate([x, memory[0]], axis=-1), memory

    def unroll(self, parts: Parts, done: Array, memory: Memory) -> tuple[Array, Memory, Memory]:
        """`step` through time: the features, and the memory before and after each observation."""

        def remember(before: Memory, step: Tree) -> tuple[Memory, Tree]:
            after = self.cell(step[0], before)
            return forget(after, step[1]), (before, after)

        x = self.encode(parts)
        _, (before, after) = jax.lax.scan(remember, memory, (x, done))
        return jnp.concatenate([x, after[0]], axis=-1), before, after

    def memory_sizes(self) -> tuple[int, ...]:
        return () if self.cell is None else self.cell.memory_sizes()


@node
class Actor:
    """π(·|s)."""

    body: Body
    head: Any
    log_std: Array  # [1, continuous elements]; empty where the head gives it, or no action is continuous
    codec: ActionCodec = static()

    def __call__(self, inputs: Inputs) -> Joint:
        return self.distribution(self.body(inputs), inputs.mask)

    def distribution(self, features: Array, mask: Array | None) -> Joint:
        return self.codec.distribution(self.head(features), self.log_std, mask)


@node
class Critic:
    """V(s)."""

    body: Body
    head: Any

    def __call__(self, inputs: Inputs) -> Array:
        return self.head(self.body(inputs))[..., 0]


@node
class QCritic:
    """Q(s, a), once for each head.

    The continuous parts of an action are inputs. The discrete parts are outputs, one for each combination
    of choices, so that an expectation over them is an exact sum.
    """

    body: Body
    heads: tuple[Any, ...]
    codec: ActionCodec = static()

    def __call__(self, inputs: Inputs, action: Parts) -> Array:
        """[heads, ...]"""
        chosen = jax.nn.one_hot(self.codec.combination(action), self.codec.n_combinations, dtype=jnp.float32)
        return (self.table(inputs, action) * chosen).sum(-1)

    def table(self, inputs: Inputs, action: Parts) -> Array:
        """[heads, ..., combinations]: the action's continuous parts with every combination of choices."""
        x = jnp.concatenate([self.body(inputs), *self.codec.continuous(action)], axis=-1)
        return jnp.stack([head(x) for head in self.heads])

    def expected(self, inputs: Inputs, policy: Joint, action: Parts) -> Array:
        """The lowest head's Q, averaged over the policy's choices, with the action's continuous parts."""
        return (policy.choice_probabilities() * self.table(inputs, action).min(0)).sum(-1)


def features_for(network: Actor, inputs: Inputs) -> Inputs:
    """Inputs for a network `without_encoders`, by way of this one's."""
    return inputs._replace(parts=network.body.features(inputs.parts))


def without_encoders(network: Any) -> Any:
    nothing = (None,) * len(network.body.sees)
    return dataclasses.replace(network, body=dataclasses.replace(network.body, encoders=nothing, brightest=nothing))
