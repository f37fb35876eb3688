"""The convolutional encoder, sized from the image."""

import jax
import jax.numpy as jnp

from plaudit.core.arrays import Array
from plaudit.core.pytrees import node, static
from plaudit.policies.layers import RELU_GAIN, Dense, Rng

# Each layer is (channels, kernel, stride). The first plan is the Atari network of Mnih et al. (2015).
LARGE_PLAN, LARGE_FEATURES, LARGE_FROM_SIDE = ((32, 8, 4), (64, 4, 2), (64, 3, 1)), 512, 36
SMALL_PLAN, SMALL_FEATURES = ((16, 4, 2), (32, 3, 2)), 128
HALVING, MOST_CELLS = (64, 3, 2), 150  # for large pictures, so that the dense layer stays small


@node
class CNN:
    """Images [..., H, W, C], from 0 to 1, to features."""

    filters: tuple[Dense, ...]  # each weight is [kernel · kernel · channels in, channels out]
    last: Dense
    plan: tuple[tuple[int, int, int], ...] = static()

    @classmethod
    def init(cls, rng: Rng, shape: tuple[int, ...]) -> "CNN":
        height, width, channels = shape
        is_large = min(height, width) >= LARGE_FROM_SIDE
        plan = list(LARGE_PLAN if is_large else SMALL_PLAN)
        filters: list[Dense] = []
        while len(filters) < len(plan):
            n_out, kernel, stride = plan[len(filters)]
            filters.append(Dense.init(rng, kernel * kernel * channels, n_out, RELU_GAIN))
            height, width, channels = (height - kernel) // stride + 1, (width - kernel) // stride + 1, n_out
            if len(filters) == len(plan) and height * width > MOST_CELLS and min(height, width) >= HALVING[1]:
                plan.append(HALVING)
        features = LARGE_FEATURES if is_large else SMALL_FEATURES
        return cls(tuple(filters), Dense.init(rng, height * width * channels, features, RELU_GAIN), tuple(plan))

    def __call__(self, images: Array) -> Array:
        x = jnp.reshape(images, (-1, *images.shape[-3:]))
        for layer, (n_out, kernel, stride) in zip(self.filters, self.plan, strict=True):
            weight = layer.weight.reshape(kernel, kernel, -1, n_out)
            x = jax.lax.conv_general_dilated(x, weight, (stride, stride), "VALID", None, None, ("NHWC", "HWIO", "NHWC"))
            x = jax.nn.relu(x + layer.bias)
        return jax.nn.relu(self.last(x.reshape(*images.shape[:-3], self.last.weight.shape[0])))
