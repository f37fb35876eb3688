"""A seed is spawned into independent streams, so that neither purposes nor neighbouring seeds share one."""

import numpy as np

WEIGHTS, NOISE, ENVIRONMENTS, EVALUATION = range(4)


def stream(seed: int, purpose: int, *branch: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed, spawn_key=(purpose, *branch))


def key_data(sequence: np.random.SeedSequence) -> np.ndarray:
    """The two words of a JAX key."""
    return sequence.generate_state(2, np.uint32)
