"""Turns a JAX function into an ONNX model, by tracing it and translating each primitive in turn.

So export has no forward pass of its own that could differ from the one that was trained.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from plaudit.core.errors import UsageError
from plaudit.export.builder import BATCH, Builder, Tensor, UnsupportedError, Value, is_symbolic, onnx
from plaudit.export.primitives import RULES

# Those of ONNX 1.12. The library's default is its newest, which runtimes in the field reject.
IR_VERSION = 8
OPSET = 17

# Primitives that only call a function, each with the parameter that holds it.
CALLS = {
    "jit": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "remat2": "jaxpr",
}


def to_onnx(
    function: Callable[..., Any],
    inputs: Mapping[str, jax.ShapeDtypeStruct],
    output_names: Sequence[str],
    metadata: Mapping[str, str],
    output_dtypes: Mapping[str, Any] | None = None,
) -> Any:
    """The `onnx.ModelProto` that computes `function(*inputs.values())`, for any batch size.

    The shapes in `inputs` leave out the batch axis, which comes first in every argument and result.
    `output_names` name the leaves of the result. `output_dtypes` casts some, as to the int64 that JAX lacks.
    """
    arguments = [Tensor(name, (BATCH, *spec.shape), np.dtype(spec.dtype)) for name, spec in inputs.items()]
    jaxpr = jax.make_jaxpr(function)(*(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in arguments))
    builder = Builder(arguments[0])
    traced = [builder.cast(x, aval.dtype) for x, aval in zip(arguments, jaxpr.in_avals, strict=True)]

    outputs = []
    for name, result in zip(output_names, _translate(builder, jaxpr, traced), strict=True):
        if result.shape[:1] != (BATCH,):
            raise UsageError(f"The output {name} has the shape {result.shape}. Put the batch axis first.")
        dtype = (output_dtypes or {}).get(name, result.dtype)
        outputs.append(builder.op("Identity", builder.cast(result, dtype), name=name))

    graph = onnx.helper.make_graph(
        builder.nodes, "policy", _describe(arguments), _describe(outputs), builder.initialisers
    )
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    model = onnx.helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets, producer_name="plaudit")
    onnx.helper.set_model_props(model, dict(metadata))
    onnx.checker.check_model(model, full_check=True)
    return model


def _translate(builder: Builder, function: Any, arguments: Sequence[Value]) -> list[Value]:
    jaxpr, constants = getattr(function, "jaxpr", function), getattr(function, "consts", ())
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

    def read(variable: Any) -> Value:
        value = variable.val if isinstance(variable, Literal) else values[variable]
        return value if isinstance(value, Tensor) else np.asarray(value, variable.aval.dtype)

    for equation in _needed(jaxpr):
        results = _apply(builder, equation, [read(variable) for variable in equation.invars])
        values.update(zip(equation.outvars, results, strict=True))
    return [read(variable) for variable in jaxpr.outvars]


def _needed(jaxpr: Any) -> list[Any]:
    """The equations on which the results depend."""
    wanted, needed = set(map(id, jaxpr.outvars)), []
    for equation in reversed(jaxpr.eqns):
        if not wanted.isdisjoint(map(id, equation.outvars)):
            wanted.update(map(id, equation.invars))
            needed.append(equation)
    return needed[::-1]


def _apply(builder: Builder, equation: Any, operands: list[Value]) -> Sequence[Value]:
    primitive, parameters = equation.primitive, equation.params
    if primitive.name in CALLS:
        return _translate(builder, parameters[CALLS[primitive.name]], operands)

    def each(result: Any) -> Sequence[Any]:
        return result if primitive.multiple_results else [result]

    avals = [variable.aval for variable in equation.outvars]
    sizes = [*jax.tree.leaves(parameters), *(length for aval in avals for length in aval.shape)]
    try:
        if any(jax.dtypes.issubdtype(aval.dtype, jax.dtypes.extended) for aval in avals):
            raise UnsupportedError("on random keys")
        if not any(isinstance(x, Tensor) for x in operands) and not any(map(is_symbolic, sizes)):
            return each(primitive.bind(*operands, **parameters))
        if primitive.name not in RULES:
            raise UnsupportedError("on its input")
        results = each(RULES[primitive.name](builder, avals[0].shape, *operands, **parameters))
    except UnsupportedError as reason:
        raise UsageError(
            f"The network uses JAX's operation '{primitive.name}' {reason}, which plaudit cannot write as "
            "ONNX. Express that step with other operations, or deploy the policy with plaudit.load."
        ) from None
    # Rules may compute in a wider dtype, and need not track shapes through broadcasting.
    casts = [builder.cast(result, aval.dtype) for result, aval in zip(results, avals, strict=True)]
    return [
        Tensor(x.name, aval.shape, x.dtype) if isinstance(x, Tensor) else x
        for x, aval in zip(casts, avals, strict=True)
    ]


def _describe(tensors: Sequence[Tensor]) -> list[Any]:
    return [
        onnx.helper.make_tensor_value_info(
            x.name,
            onnx.helper.np_dtype_to_tensor_dtype(x.dtype),
            [str(length) if is_symbolic(length) else int(length) for length in x.shape],
        )
        for x in tensors
    ]
