import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from jax import lax

from plaudit.core.errors import UsageError
from plaudit.export.graph import to_onnx

TABLE = np.array([[5, 0, 0], [2, 3, 1]])


def weights(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


def sample(shape, dtype, generator):
    if dtype == np.float32:
        return (generator.integers(-12, 13, shape) / 4).astype(dtype)  # with ties, zeros and halves
    return (
        generator.integers(0, 2, shape).astype(bool)
        if dtype is bool
        else generator.integers(-99, 99, shape).astype(dtype)
    )


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def assert_exports(function, shape, dtype=np.float32):
    generator = np.random.default_rng(0)
    x = sample((5, *shape), dtype, generator)
    expected = jax.tree.leaves(jax.jit(function)(x))
    names = [f"y{index}" for index in range(len(expected))]
    session = session_of(to_onnx(function, {"x": jax.ShapeDtypeStruct(shape, dtype)}, names, {}))
    for batch in (1, 5):
        for name, actual, wanted in zip(names, session.run(None, {"x": x[:batch]}), expected, strict=True):
            wanted = np.asarray(wanted)[:batch]
            np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=2e-5, strict=True, err_msg=name)


def test_functions_of_floats():
    def function(x):
        positive = jnp.abs(x) + 0.5
        of_any = [
            jnp.tanh,
            jnp.exp,
            jnp.expm1,
            jnp.sin,
            jnp.cos,
            jnp.round,
            lax.round,
            jnp.floor,
            jnp.ceil,
            lax.erf,
        ]
        activations = [
            jax.nn.relu,
            jax.nn.elu,
            jax.nn.gelu,
            jax.nn.silu,
            jax.nn.softplus,
            jax.nn.sigmoid,
            jax.nn.leaky_relu,
        ]
        return (
            [
                f(x)
                for f in (
                    *of_any,
                    *activations,
                    jax.nn.softmax,
                    jax.nn.log_softmax,
                    lax.stop_gradient,
                    jnp.copy,
                )
            ],
            [f(positive) for f in (jnp.log, jnp.log1p, jnp.sqrt, lax.rsqrt, jnp.reciprocal)],
            [jax.nn.gelu(x, approximate=False), x / positive, positive**x, x % 0.75, lax.clamp(-1.0, x, 0.5)],
            [jnp.isfinite(1 / x), jnp.isnan(x / x), x.mean(1), x.std(1), x.prod(1), jnp.nan_to_num(x / x)],
        )

    assert_exports(function, (6,))


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint8, np.int8])
def test_arithmetic(dtype):
    def function(x):
        y = x[:, ::-1]
        return (
            [x + y, x - y, x * y, -x, x**3, jnp.square(x), abs(x), jnp.sign(x), x // 3, x % 3, x / 255],
            [jnp.minimum(x, y), jnp.maximum(x, 1), jnp.clip(x, 0, 2), x.sum(1), x.cumsum(1)],
            [x @ TABLE.reshape(6, 1).astype(dtype), lax.select_n(jnp.argmax(x[:, :3], 1), *x.T[:3])],
        )

    assert_exports(function, (6,), dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint8, np.int8, bool])
def test_comparing_choosing_and_reducing(dtype):
    def function(x):
        y = x[:, ::-1]
        less, same = x < y, x == y
        return (
            [less, same, x != y, x <= y, x > y, x >= y, less & ~same, less | same, less ^ (x > 0)],
            [jnp.where(less, x, y), x.max(1), x.min((1, 2)), x.max(()), less.any(1), (~same).all(2)],
            [x.argmax(1), x.argmin(2), jnp.zeros_like(x).argmax(2)],
            [x.astype(other) for other in (np.float32, np.int32, bool)],
        )

    assert_exports(function, (4, 3), dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, bool])
def test_moving_values(dtype):
    def function(x):
        return (
            [
                x.reshape(x.shape[0], -1),
                x.reshape(-1, 6).reshape(x.shape),
                x.transpose(0, 2, 1),
                x[:, None].squeeze(1),
            ],
            [
                x[..., 0],
                x[:, -1],
                x[:, 1:3],
                x[..., 1::2],
                x[:, 1, 2:],
                x[..., ::-2],
                x[:, :0],
                jnp.roll(x, 2, 2),
            ],
            [x[..., TABLE], x[:, TABLE[1]], jnp.take(x, TABLE, axis=2), x[:, TABLE]],
            [jnp.concatenate([x, x[:, :1]], 1), jnp.stack([x, x[:, ::-1]], -1), jnp.tile(x, (1, 2, 1))],
            [jnp.split(x, [1, 4], 2), jnp.unstack(x, axis=1), jnp.concatenate([x, x])[x.shape[0] :]],
            [jnp.pad(x, ((0, 0), (1, 0), (2, 3)), constant_values=1), lax.dynamic_slice_in_dim(x, 5, 2, 2)],
            [
                jnp.broadcast_to(x[:, :1], x.shape),
                jnp.ones_like(x),
                jnp.arange(x.shape[0]),
                x[:, :0].reshape(x.shape[0], 0),
            ],
        )

    assert_exports(function, (4, 6), dtype)


def test_lookups_by_the_input():
    assert_exports(lambda x: (jax.nn.one_hot(x % 4, 4), jnp.asarray(weights(7, 3))[x % 9 - 2]), (2,), np.int32)


def test_products():
    def function(x):
        return (
            x @ weights(4, 2),
            x @ weights(4),
            x @ x.transpose(0, 2, 1),
            jnp.einsum("bij,kji->bk", x, weights(2, 4, 3)),
            jnp.einsum("bi,bj->bji", x[:, 0], x[..., 0]),
        )

    assert_exports(function, (3, 4))


@pytest.mark.parametrize("layout", [("NHWC", "HWIO", "NHWC"), ("NCHW", "OIHW", "NCHW"), ("NCHW", "HWIO", "NHWC")])
def test_convolutions(layout):
    kernel = weights(*({"H": 3, "W": 2, "I": 2, "O": 4}[axis] for axis in layout[1]))

    def function(x):
        return [
            lax.conv_general_dilated(x, kernel, strides, padding, None, dilation, layout)
            for strides, padding, dilation in [
                ((1, 1), "VALID", (2, 1)),
                ((2, 3), "SAME", None),
                ((2, 1), [(0, 2), (1, 0)], None),
            ]
        ]

    assert_exports(function, tuple({"H": 8, "W": 7, "C": 2}[axis] for axis in layout[0][1:]))


def test_equinox_layers():
    key = jax.random.key(0)
    convolution = eqx.nn.Conv2d(2, 4, 3, padding=1, groups=2, key=key)
    linear, mlp = eqx.nn.Linear(36, 4, key=key), eqx.nn.MLP(4, 4, 4, 1, key=key)
    gru, lstm = eqx.nn.GRUCell(4, 4, key=key), eqx.nn.LSTMCell(4, 4, key=key)

    def network(image):
        maps = convolution(image)
        pooled = eqx.nn.MaxPool2d(3, 2, padding=1)(maps) + eqx.nn.AvgPool2d(2, 2)(maps)
        features = eqx.nn.LayerNorm(4)(linear(pooled.ravel()))
        return (
            jax.checkpoint(lambda x: mlp(x))(features),
            gru(features, -features),
            lstm(features, (features, -features)),
        )

    assert_exports(jax.vmap(network), (2, 6, 6))


def test_the_model_has_names_dtypes_metadata_and_folded_weights():
    def function(x, allowed):
        jnp.sort(x)  # has no translation, but nothing uses it
        scores = x @ jnp.sort(jnp.exp(weights(2, 3)))
        return jnp.where(allowed, scores, -jnp.inf).argmax(1), x, x

    inputs = {"x": jax.ShapeDtypeStruct((2,), np.float32), "mask.0": jax.ShapeDtypeStruct((3,), bool)}
    model = to_onnx(function, inputs, ["a", "b", "c"], {"env": "Maze"}, {"a": np.int64, "b": np.float64})
    assert (model.ir_version, model.opset_import[0].version) == (8, 17)
    assert "Exp" not in {node.op_type for node in model.graph.node}

    session = session_of(model)
    assert session.get_modelmeta().custom_metadata_map == {"env": "Maze"}
    assert [output.shape for output in session.get_outputs()] == [["batch"], ["batch", 2], ["batch", 2]]
    results = session.run(None, {"x": np.ones((2, 2), np.float32), "mask.0": np.tri(2, 3, 1, dtype=bool)})
    assert [result.dtype for result in results] == [np.int64, np.float64, np.float32]
    assert results[0].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (jnp.sort, "'sort'"),
        (lambda x: x.astype(int) & 1, "'and' on the bits"),
        (lambda x: x + jax.random.normal(jax.random.key(0), x.shape), "random"),
        (lambda x: lax.scan(lambda total, column: (total + column, None), x[:, 0], x.T)[0], "'scan'"),
        (lambda x: x.T, "batch axis first"),
    ],
)
def test_what_cannot_be_exported_is_named(function, message):
    with pytest.raises(UsageError, match=message):
        to_onnx(function, {"x": jax.ShapeDtypeStruct((3,), np.float32)}, ["y"], {})
