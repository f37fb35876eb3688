"""Rules for the primitives that move values about without changing them."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from plaudit.export.builder import Builder, Shape, UnsupportedError, Value


def broadcast(builder: Builder, shape: Shape, x: Value, /, *, broadcast_dimensions: Shape, **_: Any) -> Value:
    kept = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return builder.expand(builder.reshape(x, [kept.get(axis, 1) for axis in range(len(shape))]), shape)


def reshape(builder: Builder, shape: Shape, x: Value, *, dimensions: Shape | None, **_: Any) -> Value:
    return builder.reshape(builder.transpose(x, dimensions or ()), shape)


def squeeze(builder: Builder, shape: Shape, x: Value, **_: Any) -> Value:
    return builder.reshape(x, shape)


def transpose(builder: Builder, shape: Shape, x: Value, *, permutation: Shape) -> Value:
    return builder.transpose(x, permutation)


def concatenate(builder: Builder, shape: Shape, *pieces: Value, dimension: int) -> Value:
    return builder.op("Concat", *pieces, axis=dimension)


def stack(builder: Builder, shape: Shape, *pieces: Value, axis: int) -> Value:
    thin = (*shape[:axis], 1, *shape[axis + 1 :])
    return builder.op("Concat", *(builder.reshape(piece, thin) for piece in pieces), axis=axis)


def split(builder: Builder, shape: Shape, x: Value, *, sizes: Shape, axis: int) -> list[Value]:
    return [
        builder.op(
            "Slice",
            x,
            *(builder.lengths([position]) for position in (start, stop, axis)),
            shape=(*x.shape[:axis], stop - start, *x.shape[axis + 1 :]),
        )
        for start, stop in itertools.pairwise(itertools.accumulate(sizes, initial=0))
    ]


def unstack(builder: Builder, shape: Shape, x: Value, *, axis: int) -> list[Value]:
    return [builder.op("Gather", x, np.array(index, np.int64), axis=axis) for index in range(x.shape[axis])]


def tile(builder: Builder, shape: Shape, x: Value, *, reps: Shape) -> Value:
    return builder.op("Tile", x, builder.lengths(reps))


def static_slice(
    builder: Builder,
    shape: Shape,
    x: Value,
    *,
    start_indices: Shape,
    limit_indices: Shape,
    strides: Shape | None,
) -> Value:
    vectors = (start_indices, limit_indices, range(x.ndim), strides or [1] * x.ndim)
    return builder.op("Slice", x, *map(builder.lengths, vectors), shape=shape)


def dynamic_slice(builder: Builder, shape: Shape, x: Value, *starts: Value, slice_sizes: Shape) -> Value:
    vector = builder.op("Concat", *(builder.reshape(start, [1]) for start in starts), axis=0)
    return _window(builder, x, range(x.ndim), vector, slice_sizes)


def reverse(builder: Builder, shape: Shape, x: Value, *, dimensions: Shape) -> Value:
    last, past_the_first = [-1] * len(dimensions), [np.iinfo(np.int64).min] * len(dimensions)
    return builder.op("Slice", x, *map(builder.lengths, (last, past_the_first, dimensions, last)))


def pad(builder: Builder, shape: Shape, x: Value, filler: Value, *, padding_config: Sequence[Shape]) -> Value:
    before, after, between = zip(*padding_config, strict=True)
    if any(between):
        raise UnsupportedError("with padding between elements")
    return builder.op("Pad", builder.widen(x), builder.lengths(before + after), builder.widen(filler), shape=shape)


def gather(
    builder: Builder,
    shape: Shape,
    x: Value,
    indices: Value,
    *,
    dimension_numbers: Any,
    slice_sizes: Shape,
    **_: Any,
) -> Value:
    """Indexing: one window, as in `x[:, 1:3]`, or many elements of one axis, as in `x[..., table]`."""
    axes = dimension_numbers.start_index_map
    if indices.ndim == 1:
        return builder.reshape(_window(builder, x, axes, indices, slice_sizes), shape)

    axis, positions = axes[0], indices.shape[:-1]
    if (
        len(axes) > 1
        or dimension_numbers.operand_batching_dims
        or dimension_numbers.collapsed_slice_dims != axes
        or slice_sizes != (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    ):
        raise UnsupportedError("with indices for several axes at once")
    indices = _clamp(builder, builder.reshape(indices, positions), [x.shape[axis] - 1])
    taken = builder.op("Gather", x, indices, axis=axis, shape=(*x.shape[:axis], *positions, *x.shape[axis + 1 :]))
    # ONNX puts the axes of the indices where the indexed axis was; JAX puts them wherever no other goes.
    others = dimension_numbers.offset_dims
    places = [*others[:axis], *(place for place in range(len(shape)) if place not in others), *others[axis:]]
    return builder.transpose(taken, np.argsort(places).tolist())


def iota(builder: Builder, shape: Shape, /, *, dimension: int, **_: Any) -> Value:
    length = length_as_value(builder, (), dim=shape[dimension])
    counts = builder.op("Range", np.array(0, np.int64), length, np.array(1, np.int64), shape=(shape[dimension],))
    return broadcast(builder, shape, counts, broadcast_dimensions=(dimension,))


def length_as_value(builder: Builder, shape: Shape, *, dim: Any) -> Value:
    return builder.reshape(builder.lengths([dim]), ())


def _window(builder: Builder, x: Value, axes: Sequence[int], starts: Value, sizes: Shape) -> Value:
    """The part of `x` that has the shape `sizes`, and begins at `starts` on `axes` and at 0 on the others."""
    if any(sizes[axis] != x.shape[axis] for axis in range(x.ndim) if axis not in axes):
        x = builder.op("Slice", x, builder.lengths([0] * x.ndim), builder.lengths(sizes), shape=x.shape)
    starts = _clamp(builder, starts, [x.shape[axis] - sizes[axis] for axis in axes])
    stops = builder.op("Add", starts, builder.lengths([sizes[axis] for axis in axes]))
    return builder.op("Slice", x, starts, stops, builder.lengths(axes), shape=sizes)


def _clamp(builder: Builder, indices: Value, largest: Sequence[Any]) -> Value:
    """JAX moves an index that is out of range to the nearest end; ONNX would raise an error."""
    at_least_zero = builder.op("Max", builder.cast(indices, np.int64), np.array(0, np.int64))
    return builder.op("Min", at_least_zero, builder.lengths(largest))
