"""Keeps convolutions fast inside compiled loops.

XLA's fast CPU convolution needs channels last. It rearranges other layouts itself, but not inside a loop, where
they run about 60 times slower; and every convolution's gradient has another layout. So we rearrange them.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import Literal

from plaudit.core.arrays import Array, Tree


def _call(encoder: Tree, images: Array) -> Array:
    return encoder(images)


@jax.custom_vjp
def encode_images(encoder: Tree, images: Array) -> Array:
    """`encoder(images)`. The gradient is for the encoder's weights alone."""
    return _channels_last(_call, encoder, images)


def _forward(encoder: Tree, images: Array) -> tuple[Array, Tree]:
    return _channels_last(lambda weights: jax.vjp(lambda weights: weights(images), weights), encoder)


def _backward(pull_back: Tree, cotangent: Array) -> tuple[Tree, None]:
    return _channels_last(_call, pull_back, cotangent)[0], None


encode_images.defvjp(_forward, _backward)


def _channels_last(function: Callable[..., Tree], *arguments: Tree) -> Tree:
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    return jax.tree.unflatten(jax.tree.structure(shapes), _evaluate(traced, jax.tree.leaves(arguments)))


def _evaluate(traced: Any, arguments: list[Array]) -> list[Array]:
    jaxpr = traced.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*traced.consts, *arguments], strict=True))

    def read(variables: Any) -> list[Array]:
        return [variable.val if isinstance(variable, Literal) else values[variable] for variable in variables]

    for equation in jaxpr.eqns:
        primitive, inputs, parameters = equation.primitive, read(equation.invars), equation.params
        if primitive is jax.lax.conv_general_dilated_p:
            outputs = [_convolve(*inputs, **parameters)]
        elif inner := parameters.get("call_jaxpr") or (primitive.name == "jit" and parameters["jaxpr"]):
            outputs = _evaluate(inner, inputs)
        else:
            result = primitive.bind(*inputs, **parameters)
            outputs = result if primitive.multiple_results else [result]
        values.update(zip(equation.outvars, outputs, strict=True))
    return read(jaxpr.outvars)


def _convolve(images: Array, kernel: Array, dimension_numbers: Any, **parameters: Any) -> Array:
    """Each of `dimension_numbers` lists the axes of (batch or outputs, channels, *space)."""
    (batch, channel, *space), (outputs, inputs, *window), wanted = dimension_numbers
    n = len(space)
    last = (0, n + 1, *range(1, n + 1))
    layout = jax.lax.ConvDimensionNumbers(last, (n + 1, n, *range(n)), last)
    # The barriers stop XLA from folding the transposes back into the convolution.
    operands = images.transpose(batch, *space, channel), kernel.transpose(*window, inputs, outputs)
    result = jax.lax.conv_general_dilated_p.bind(
        *jax.lax.optimization_barrier(operands), dimension_numbers=layout, **parameters
    )
    return jax.numpy.moveaxis(jax.lax.optimization_barrier(result), last, wanted)
