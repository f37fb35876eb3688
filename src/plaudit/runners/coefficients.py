"""Splits an algorithm into its structure, which is compiled in, and its float settings, which are passed in."""

import numpy as np

from plaudit.algorithms.base import Algorithm
from plaudit.core.arrays import Array
from plaudit.core.schedules import Linear


def _schedules(algorithm: Algorithm) -> dict[str, Linear]:
    return {
        name: value if isinstance(value, Linear) else Linear(value, value)
        for name, value in algorithm.values().items()
        if isinstance(value, float | Linear)
    }


def structure_of(algorithm: Algorithm) -> Algorithm:
    """The algorithm with its coefficients blanked. Algorithms with equal structures share their programs."""
    return algorithm.with_values(**dict.fromkeys(_schedules(algorithm), 0.0))


def coefficients_of(algorithm: Algorithm) -> np.ndarray:
    """Each coefficient's first value, and its change over the run: [coefficients, 2]."""
    return np.array([(line.start, line.end - line.start) for line in _schedules(algorithm).values()], np.float32)


def with_coefficients(structure: Algorithm, coefficients: Array, progress: Array) -> Algorithm:
    """The algorithm as it stands when this share of the run is done."""
    values = coefficients[:, 0] + progress * coefficients[:, 1]
    return structure.with_values(**dict(zip(_schedules(structure), values, strict=True)))


def scheduled_values(algorithm: Algorithm, progress: float) -> dict[str, float]:
    """The settings that change, as they stand."""
    lines = {name: line for name, line in _schedules(algorithm).items() if line.start != line.end}
    return {name: line.start + min(progress, 1) * (line.end - line.start) for name, line in lines.items()}
