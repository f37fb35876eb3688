"""Random actions, for trying an environment out."""

import numpy as np

from plaudit.core.records import Observation, Parts
from plaudit.core.spaces import Spaces


def random_actions(spaces: Spaces, observation: Observation, generator: np.random.Generator) -> Parts:
    """One action for each row, inside the space and allowed by the row's mask."""
    n_envs = len(observation.parts[0])
    scores = 1 + generator.random((n_envs, spaces.mask_size))
    if observation.mask is not None:
        scores *= observation.mask
    actions, start = [], 0
    for part in spaces.action.parts:
        if part.is_discrete:
            picks = []
            for count in part.choices:
                picks.append(scores[:, start : start + count].argmax(axis=1))
                start += count
            values = part.low + np.stack(picks, axis=1).reshape(n_envs, *part.shape)
        else:
            low, high = part.low.astype(float), part.high.astype(float)
            low = np.where(np.isfinite(low), low, np.minimum(high, 1) - 2)
            high = np.where(np.isfinite(high), high, np.maximum(low, -1) + 2)
            weight = generator.random((n_envs, *part.shape))
            values = (1 - weight) * low + weight * high
        actions.append(values.astype(part.dtype).clip(part.low, part.high))
    return tuple(actions)
