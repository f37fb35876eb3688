"""Epochs of shuffled minibatches."""

import math
from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from plaudit.core.arrays import Array, Key, Tree
from plaudit.core.concurrency import dealt

# (carry, minibatch, which of its rows are real or None if all are) -> (carry, what it reports)
MinibatchStep: TypeAlias = Callable[[Tree, Tree, Array | None], tuple[Tree, Tree]]

FEISTEL_ROUNDS = 4


def run_epochs(
    step: MinibatchStep,
    carry: Tree,
    data: Tree,
    valid: Array | None,
    key: Key,
    *,
    epochs: int,
    batch_size: int,
    sequence_length: int = 1,
) -> tuple[Tree, Tree]:
    """Scan `step` over minibatches [sequence_length, sequences, ...] of data that is [T, N, ...].

    An epoch uses each transition once. Where the batch size does not divide the data, the last minibatch is
    padded, so that each transition has the same weight wherever it falls.
    """

    def as_sequences(array: Array) -> Array:
        cut = array.reshape(-1, sequence_length, *array.shape[1:]).swapaxes(0, 1)
        return cut.reshape(sequence_length, -1, *array.shape[2:])

    data, valid = jax.tree.map(as_sequences, dealt((data, valid), None))
    n = jax.tree.leaves(data)[0].shape[1]
    size = min(n, max(1, batch_size // sequence_length))
    padding = -n % size
    orders = jnp.pad(permutations(key, epochs, n), ((0, 0), (0, padding)), constant_values=n)

    def take_step(carry: Tree, chosen: Array) -> tuple[Tree, Tree]:
        minibatch, real = jax.tree.map(lambda array: array.take(chosen, axis=1, mode="clip"), (data, valid))
        if padding:
            real = jnp.broadcast_to(chosen < n, (sequence_length, size)) & (True if real is None else real)
        return step(carry, *dealt((minibatch, real), 1))

    return jax.lax.scan(take_step, carry, orders.reshape(-1, size))


def permutations(key: Key, count: int, n: int) -> Array:
    """Random orders of range(n), [count, n].

    Sorting random numbers takes as long as a small network's whole update. So where n = a · b, an index is
    split into (row, column), and each in turn is shifted by a keyed hash of the other: a Feistel network.
    """
    a = max(divisor for divisor in range(1, math.isqrt(n) + 1) if n % divisor == 0)
    if a < 4:
        return jax.vmap(lambda key: jax.random.permutation(key, n))(jax.random.split(key, count))
    b = n // a
    salts = jax.random.bits(key, (FEISTEL_ROUNDS, 2, count, 1), jnp.uint32)
    row, column = jnp.divmod(jnp.arange(n, dtype=jnp.uint32), np.uint32(b))
    for index in range(FEISTEL_ROUNDS):
        row = (row + _hash(column + salts[index, 0])) % np.uint32(a)
        column = (column + _hash(row + salts[index, 1])) % np.uint32(b)
    return (row * np.uint32(b) + column).astype(jnp.int32)


def _hash(x: Array) -> Array:
    """31 well-mixed bits, so that adding an index to them cannot overflow."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return (x ^ (x >> 16)) >> 1
