"""Rules for matrix products, convolutions and pooling.

JAX lets any axis play any part, and ONNX fixes their order. So each rule moves the axes there and back.
"""

import math
from typing import Any

import numpy as np

from plaudit.export.builder import Builder, Shape, UnsupportedError, Value
from plaudit.export.movement import pad


def dot(
    builder: Builder, shape: Shape, left: Value, right: Value, *, dimension_numbers: Any, **parameters: Any
) -> Value:
    (left_summed, right_summed), (left_shared, right_shared) = dimension_numbers
    dtype = parameters["preferred_element_type"] or left.dtype

    def as_matrices(x: Value, shared: Shape, summed: Shape, summed_last: bool) -> Value:
        free = [axis for axis in range(x.ndim) if axis not in (*shared, *summed)]
        rows, columns = (free, summed) if summed_last else (summed, free)
        lengths = [math.prod(x.shape[axis] for axis in group) for group in (*zip(shared), rows, columns)]
        moved = builder.reshape(builder.transpose(x, [*shared, *rows, *columns]), lengths)
        return builder.widen(builder.cast(moved, dtype))

    left = as_matrices(left, left_shared, left_summed, summed_last=True)
    right = as_matrices(right, right_shared, right_summed, summed_last=False)
    return builder.reshape(builder.op("MatMul", left, right, shape=(*left.shape[:-1], right.shape[-1])), shape)


def convolve(builder: Builder, shape: Shape, x: Value, kernel: Value, **parameters: Any) -> Value:
    before, after = zip(*parameters["padding"], strict=True)
    if max(*parameters["lhs_dilation"], parameters["batch_group_count"]) > 1 or min(before + after) < 0:
        raise UnsupportedError("for a transposed convolution")
    input_order, kernel_order, output_order = parameters["dimension_numbers"]
    channels_first = builder.op(
        "Conv",
        builder.transpose(x, input_order),
        builder.transpose(kernel, kernel_order),
        shape=tuple(shape[axis] for axis in output_order),
        strides=parameters["window_strides"],
        pads=before + after,
        dilations=parameters["rhs_dilation"],
        group=parameters["feature_group_count"],
    )
    return builder.transpose(channels_first, np.argsort(output_order).tolist())


def max_pool(builder: Builder, shape: Shape, x: Value, **parameters: Any) -> Value:
    return _pool(builder, shape, x, "MaxPool", -np.inf, **parameters)


def sum_pool(builder: Builder, shape: Shape, x: Value, **parameters: Any) -> Value:
    mean = _pool(builder, shape, x, "AveragePool", 0, **parameters)
    return builder.op("Mul", mean, np.array(math.prod(parameters["window_dimensions"]), x.dtype))


def _pool(builder: Builder, shape: Shape, x: Value, op_type: str, filler: float, **parameters: Any) -> Value:
    window, strides = parameters["window_dimensions"], parameters["window_strides"]
    if x.dtype.kind != "f" or max(*parameters["base_dilation"], *parameters["window_dilation"]) > 1:
        raise UnsupportedError("with dilation, or on integers")
    if np.any(parameters["padding"]):
        padding = [(before, after, 0) for before, after in parameters["padding"]]
        padded = tuple(length + sum(extra) for length, extra in zip(x.shape, padding, strict=True))
        x = pad(builder, padded, x, np.array(filler, x.dtype), padding_config=padding)

    pooled = [axis for axis in range(x.ndim) if max(window[axis], strides[axis]) > 1]
    if not pooled:
        return x
    others = [axis for axis in range(x.ndim) if axis not in pooled]
    n_images = math.prod(x.shape[axis] for axis in others)
    images = builder.op(
        op_type,
        builder.reshape(builder.transpose(x, others + pooled), [n_images, 1, *(x.shape[a] for a in pooled)]),
        shape=(n_images, 1, *(shape[axis] for axis in pooled)),
        kernel_shape=[window[axis] for axis in pooled],
        strides=[strides[axis] for axis in pooled],
    )
    unmerged = builder.reshape(images, [shape[axis] for axis in others + pooled])
    return builder.transpose(unmerged, np.argsort(others + pooled).tolist())
