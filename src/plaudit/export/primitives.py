"""The table of JAX primitives that can be exported, and the rules for arithmetic and reductions.

A rule is called as `rule(builder, shape of the result, *operands, **the primitive's parameters)`.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from jax import lax

from plaudit.export import layers, movement
from plaudit.export.builder import Builder, Shape, UnsupportedError, Value

Rule: TypeAlias = Callable[..., Any]


def _arithmetic(op_type: str, **attributes: Any) -> Rule:
    return lambda builder, shape, *operands, **_: builder.op(op_type, *map(builder.widen, operands), **attributes)


def _comparison(op_type: str) -> Rule:
    return _arithmetic(op_type, dtype=bool)


def _logic(op_type: str) -> Rule:
    def rule(builder: Builder, shape: Shape, *operands: Value) -> Value:
        if operands[0].dtype != bool:
            raise UnsupportedError("on the bits of integers")
        return builder.op(op_type, *operands)

    return rule


def _formula(formula: Callable[..., Value]) -> Rule:
    """A rule from `formula(op, *operands)`, in which `op` adds a node and takes Python numbers too."""

    def rule(builder: Builder, shape: Shape, *operands: Value, **_: Any) -> Value:
        operands = tuple(map(builder.widen, operands))

        def op(op_type: str, *inputs: Any, **attributes: Any) -> Value:
            values = [np.array(x, operands[0].dtype) if isinstance(x, int | float) else x for x in inputs]
            return builder.op(op_type, *values, **attributes)

        return formula(op, *operands)

    return rule


def _identity(builder: Builder, shape: Shape, x: Value, **_: Any) -> Value:
    return x


def _integer_pow(builder: Builder, shape: Shape, x: Value, *, y: int) -> Value:
    x = builder.widen(x)
    return builder.op("Pow", x, np.array(y, x.dtype))


def _round(builder: Builder, shape: Shape, x: Value, *, rounding_method: lax.RoundingMethod) -> Value:
    if rounding_method == lax.RoundingMethod.TO_NEAREST_EVEN:
        return builder.op("Round", x)
    away = _formula(lambda op, x: op("Mul", op("Sign", x), op("Floor", op("Add", op("Abs", x), 0.5))))
    return away(builder, shape, x)


def _select(builder: Builder, shape: Shape, which: Value, *cases: Value) -> Value:
    result, *others = map(builder.widen, cases)
    for index, case in enumerate(others, start=1):
        chosen = which
        if which.dtype != bool:
            chosen = _comparison("Equal")(builder, shape, which, np.array(index, which.dtype))
        result = builder.op("Where", chosen, case, result, dtype=case.dtype)
    return result


def _reduction(op_type: str) -> Rule:
    def rule(builder: Builder, shape: Shape, x: Value, *, axes: tuple[int, ...], **_: Any) -> Value:
        if not axes:  # which ONNX would take to mean all
            return x
        if op_type == "ReduceSum":
            return builder.op(op_type, builder.widen(x), builder.lengths(axes), keepdims=0)
        return builder.op(op_type, builder.widen(x), axes=list(axes), keepdims=0)

    return rule


def _arg_extreme(op_type: str) -> Rule:
    # Like JAX, ONNX gives the first of equal values.
    return lambda builder, shape, x, *, axes, **_: builder.op(
        op_type, builder.widen(x), dtype=np.int64, axis=axes[0], keepdims=0
    )


def _cumsum(builder: Builder, shape: Shape, x: Value, *, axis: int, reverse: bool) -> Value:
    return builder.op("CumSum", builder.widen(x), np.array(axis, np.int64), reverse=int(reverse))


RULES: dict[str, Rule] = {
    "add": _arithmetic("Add"),
    "sub": _arithmetic("Sub"),
    "mul": _arithmetic("Mul"),
    "div": _arithmetic("Div"),
    "rem": _arithmetic("Mod", fmod=1),
    "neg": _arithmetic("Neg"),
    "abs": _arithmetic("Abs"),
    "sign": _arithmetic("Sign"),
    "max": _arithmetic("Max"),
    "min": _arithmetic("Min"),
    "clamp": _formula(lambda op, low, x, high: op("Min", op("Max", x, low), high)),
    "floor": _arithmetic("Floor"),
    "ceil": _arithmetic("Ceil"),
    "round": _round,
    "pow": _arithmetic("Pow"),
    "integer_pow": _integer_pow,
    "square": _formula(lambda op, x: op("Mul", x, x)),
    "sqrt": _arithmetic("Sqrt"),
    "rsqrt": _formula(lambda op, x: op("Reciprocal", op("Sqrt", x))),
    "exp": _arithmetic("Exp"),
    "expm1": _formula(lambda op, x: op("Sub", op("Exp", x), 1)),
    "log": _arithmetic("Log"),
    "log1p": _formula(lambda op, x: op("Log", op("Add", x, 1))),
    "tanh": _arithmetic("Tanh"),
    "logistic": _arithmetic("Sigmoid"),
    "erf": _arithmetic("Erf"),
    "erfc": _formula(lambda op, x: op("Sub", 1, op("Erf", x))),
    "sin": _arithmetic("Sin"),
    "cos": _arithmetic("Cos"),
    # Comparisons and logic
    "eq": _comparison("Equal"),
    "ne": _formula(lambda op, x, y: op("Not", op("Equal", x, y, dtype=bool))),
    "lt": _comparison("Less"),
    "le": _comparison("LessOrEqual"),
    "gt": _comparison("Greater"),
    "ge": _comparison("GreaterOrEqual"),
    "is_finite": _formula(lambda op, x: op("Less", op("Abs", x), np.inf, dtype=bool)),
    "and": _logic("And"),
    "or": _logic("Or"),
    "xor": _logic("Xor"),
    "not": _logic("Not"),
    "select_n": _select,
    # Reductions
    "reduce_sum": _reduction("ReduceSum"),
    "reduce_prod": _reduction("ReduceProd"),
    "reduce_max": _reduction("ReduceMax"),
    "reduce_min": _reduction("ReduceMin"),
    "reduce_or": _reduction("ReduceMax"),
    "reduce_and": _reduction("ReduceMin"),
    "argmax": _arg_extreme("ArgMax"),
    "argmin": _arg_extreme("ArgMin"),
    "cumsum": _cumsum,
    # Every result is cast to its dtype anyway.
    "convert_element_type": _identity,
    "copy": _identity,
    "stop_gradient": _identity,
    "optimization_barrier": lambda builder, shape, *values: list(values),
    # Moving values about
    "broadcast_in_dim": movement.broadcast,
    "reshape": movement.reshape,
    "squeeze": movement.squeeze,
    "transpose": movement.transpose,
    "concatenate": movement.concatenate,
    "stack": movement.stack,
    "split": movement.split,
    "unstack": movement.unstack,
    "tile": movement.tile,
    "slice": movement.static_slice,
    "dynamic_slice": movement.dynamic_slice,
    "rev": movement.reverse,
    "pad": movement.pad,
    "gather": movement.gather,
    "iota": movement.iota,
    "dim_as_value": movement.length_as_value,
    # Layers
    "dot_general": layers.dot,
    "conv_general_dilated": layers.convolve,
    "reduce_window_max": layers.max_pool,
    "reduce_window_sum": layers.sum_pool,
}
