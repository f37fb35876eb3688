"""Collects the nodes of an ONNX graph whose shapes may depend on a free batch size."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import jax
import numpy as np

from plaudit.core.errors import import_extra

onnx = import_extra("onnx", "onnx")

(BATCH,) = jax.export.symbolic_shape("batch")

Shape: TypeAlias = tuple[Any, ...]  # each length is an int, or an expression in BATCH


@dataclass(frozen=True)
class Tensor:
    """A value that the graph computes."""

    name: str
    shape: Shape
    dtype: np.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)


Value: TypeAlias = Tensor | np.ndarray  # an array is known while exporting, as weights are


class UnsupportedError(Exception):
    """A use of a primitive that has no translation. The message completes "It uses the operation X ..."."""


class Builder:
    """A growing graph. Methods that only move values about fold constants, and skip what changes nothing."""

    def __init__(self, first_input: Tensor) -> None:
        self.nodes: list[Any] = []
        self.initialisers: list[Any] = []
        self._first_input = first_input
        self._numbers = itertools.count()

    def op(
        self,
        op_type: str,
        *inputs: Value,
        shape: Shape | None = None,
        dtype: Any = None,
        name: str | None = None,
        **attributes: Any,
    ) -> Tensor:
        """Add a node. Its shape and dtype are those of its first input, unless they are given."""
        name = name or f"{op_type}_{next(self._numbers)}"
        self.nodes.append(onnx.helper.make_node(op_type, list(map(self._name, inputs)), [name], **attributes))
        return Tensor(
            name,
            inputs[0].shape if shape is None else tuple(shape),
            inputs[0].dtype if dtype is None else np.dtype(dtype),
        )

    def lengths(self, lengths: Sequence[Any]) -> Value:
        """Lengths or positions along axes, as an int64 vector."""
        terms = [divmod(length, BATCH) if is_symbolic(length) else (0, length) for length in lengths]
        if any(is_symbolic(term) for pair in terms for term in pair):
            raise UnsupportedError(f"with sizes {tuple(lengths)} that are not linear in the batch size")
        factors, offsets = np.array(terms, np.int64).reshape(-1, 2).T
        if not factors.any():
            return offsets
        return self.op("Add", self.op("Mul", factors, self._batch_size), offsets)

    def cast(self, x: Value, dtype: Any) -> Value:
        if x.dtype == dtype:
            return x
        if isinstance(x, np.ndarray):
            return x.astype(dtype)
        return self.op("Cast", x, dtype=dtype, to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def widen(self, x: Value) -> Value:
        """Runtimes lack most arithmetic on bools and on short or unsigned integers, so use longer ones."""
        if x.dtype.kind in "biu" and x.dtype.itemsize < 4:
            return self.cast(x, np.int32)
        return self.cast(x, np.int64) if x.dtype.kind == "u" else x

    def reshape(self, x: Value, shape: Sequence[Any]) -> Value:
        shape = tuple(shape)
        if x.shape == shape:
            return x
        if isinstance(x, np.ndarray):
            return x.reshape(shape)
        if sum(map(is_symbolic, shape)) == 1 and 0 not in shape:  # a constant target optimises better
            target = self.lengths([-1 if is_symbolic(length) else length for length in shape])
            return self.op("Reshape", x, target, shape=shape)
        return self.op("Reshape", x, self.lengths(shape), shape=shape, allowzero=1)

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        order = [int(axis) for axis in order]
        if order == sorted(order):
            return x
        if isinstance(x, np.ndarray):
            return x.transpose(order)
        return self.op("Transpose", x, shape=tuple(x.shape[axis] for axis in order), perm=order)

    def expand(self, x: Value, shape: Shape) -> Value:
        return x if x.shape == shape else self.op("Expand", x, self.lengths(shape), shape=shape)

    @cached_property
    def _batch_size(self) -> Tensor:
        return self.op("Shape", self._first_input, shape=(1,), dtype=np.int64, end=1)

    def _name(self, value: Value) -> str:
        if isinstance(value, Tensor):
            return value.name
        name = f"constant_{next(self._numbers)}"
        self.initialisers.append(onnx.numpy_helper.from_array(value, name))
        return name


def is_symbolic(length: Any) -> bool:
    return jax.export.is_symbolic_dim(length)
