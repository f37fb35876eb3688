"""Replays a small JAX function as a flat list of NumPy calls, on buffers that are made once.

Between the steps of a fast simulator, a small policy spends more time in Python's own calls and in making arrays
than in arithmetic, and a compiled call costs more still. A tape has none of that: reshaping and slicing become
standing views, and what depends on the weights alone is computed once for all steps.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from plaudit.core.arrays import Tree

Call = Callable[[], Any]

UFUNCS: dict[str, Any] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "exp": np.exp,
    "expm1": np.expm1,
    "tanh": np.tanh,
    "round": np.rint,
    "max": np.maximum,
    "min": np.minimum,
    "eq": np.equal,
    "gt": np.greater,
}
VIEWS: dict[str, Callable[..., np.ndarray]] = {
    "squeeze": lambda x, dimensions: x.squeeze(dimensions),
    "slice": lambda x, start_indices, limit_indices, strides: x[
        tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim))
    ],
    "broadcast_in_dim": lambda x, shape, broadcast_dimensions, **_: np.broadcast_to(
        np.expand_dims(x, tuple(set(range(len(shape))) - set(broadcast_dimensions))), shape
    ),
}
MATRIX_PRODUCT = (((1,), (0,)), ((), ()))


class UnrecordableError(Exception):
    """The function does something that a tape has no call for."""


class Tape:
    """`function(weights, *arguments)` for arrays shaped like these. Each `run` writes over the last one's results."""

    def __init__(self, function: Callable[..., Tree], weights: Tree, *arguments: Tree) -> None:
        traced, shapes = jax.make_jaxpr(function, return_shape=True)(weights, *arguments)
        buffers = [np.empty(shape.shape, shape.dtype) for shape in traced.in_avals]
        count = len(jax.tree.leaves(weights))
        self._weights, self._arguments = buffers[:count], buffers[count:]
        self._once: list[Call] = []
        self._every_time: list[Call] = []
        self._changing = list(self._arguments)
        self._results = jax.tree.unflatten(jax.tree.structure(shapes), self._record(traced, buffers))

    def load(self, weights: Tree) -> None:
        for buffer, value in zip(self._weights, jax.tree.leaves(weights), strict=True):
            buffer[...] = value
        for call in self._once:
            call()

    def run(self, leaves: Sequence[np.ndarray]) -> Tree:
        """The results, from the leaves of the arguments."""
        for index, buffer in enumerate(self._arguments):
            buffer[...] = leaves[index]
        for call in self._every_time:
            call()
        return self._results

    def _record(self, traced: Any, arguments: list[np.ndarray]) -> list[np.ndarray]:
        jaxpr = traced.jaxpr
        values = dict(
            zip([*jaxpr.constvars, *jaxpr.invars], [*map(np.asarray, traced.consts), *arguments], strict=True)
        )

        def read(variables: Any) -> list[np.ndarray]:
            return [_constant(v) if isinstance(v, Literal) else values[v] for v in variables]

        for equation in jaxpr.eqns:
            name, inputs, parameters = equation.primitive.name, read(equation.invars), equation.params
            if name in ("jit", "custom_jvp_call"):
                outputs = self._record(parameters.get("jaxpr") or parameters["call_jaxpr"], inputs)
            elif name in VIEWS:
                outputs = [VIEWS[name](*inputs, **parameters)]
            elif name == "reshape" and inputs[0].flags.c_contiguous:
                outputs = [inputs[0].reshape(parameters["new_sizes"])]
            else:
                outputs = [np.empty(equation.outvars[0].aval.shape, equation.outvars[0].aval.dtype)]
                if any(np.may_share_memory(x, buffer) for x in inputs for buffer in self._changing):
                    self._changing += outputs
                    self._every_time += _calls(name, inputs, outputs[0], parameters)
                else:
                    self._once += _calls(name, inputs, outputs[0], parameters)
            values.update(zip(equation.outvars, outputs, strict=True))
        return read(jaxpr.outvars)


def _constant(literal: Any) -> np.ndarray:
    return np.array(literal.val, literal.aval.dtype)


def _calls(name: str, inputs: list[np.ndarray], out: np.ndarray, parameters: dict[str, Any]) -> list[Call]:
    if name in UFUNCS:
        takes_keyword = name in ("max", "min")  # which is slower, but these two insist
        return [partial(UFUNCS[name], *inputs, out=out) if takes_keyword else partial(UFUNCS[name], *inputs, out)]
    if name == "dot_general" and parameters["dimension_numbers"] == MATRIX_PRODUCT:
        return [partial(inputs[0].dot, inputs[1], out)]
    if name in ("convert_element_type", "reshape"):
        return [partial(out.reshape(inputs[0].shape).__setitem__, ..., inputs[0])]
    if name == "concatenate":
        return [partial(np.concatenate, inputs, parameters["dimension"], out)]
    if name == "argmax":
        return [partial(inputs[0].argmax, *parameters["axes"], out)]
    if name == "select_n" and inputs[0].dtype == bool:
        condition, otherwise, chosen = inputs
        return [partial(out.__setitem__, ..., otherwise), partial(np.copyto, out, chosen, where=condition)]
    raise UnrecordableError(name)
