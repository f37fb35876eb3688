import re

import equinox as eqx
import jax
import numpy as np
import pytest
from helpers import weights

from plaudit.policies.convolutions import encode_images
from plaudit.policies.layers import Borrowed
from plaudit.policies.vision import CNN


def channels_first(shape, key):
    layers = [eqx.nn.Lambda(lambda image: image.transpose(2, 0, 1)), eqx.nn.Conv2d(shape[2], 4, 3, 2, 1, key=key)]
    return eqx.nn.Sequential([*layers, eqx.nn.Lambda(jax.nn.relu), eqx.nn.Conv2d(4, 2, 2, key=key)])


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: CNN.init(rng, (13, 16, 3)),
        lambda rng: Borrowed.init(rng, channels_first, (13, 16, 3), sample_axes=3),
    ],
)
def test_the_gradient_is_the_same_and_uses_only_the_fast_layout(make):
    rng = np.random.default_rng(0)
    encoder, images = make(rng), rng.random((5, 13, 16, 3), np.float32)
    ours = jax.jit(jax.grad(lambda encoder: (encode_images(encoder, images) ** 2).sum()))
    plain = jax.jit(jax.grad(lambda encoder: (encoder(images) ** 2).sum()))
    np.testing.assert_allclose(weights(ours(encoder)), weights(plain(encoder)), rtol=1e-4, atol=1e-4)
    layouts = re.findall(r"dim_numbers = (\S.*?\]), window", ours.lower(encoder).as_text())
    assert set(layouts) == {"[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]"}
