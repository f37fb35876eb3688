"""The bias and the variance of g = Σ_t γ^t Φ_t ∇log π(a_t|s_t), the gradient that one episode gives.

Bias comes from exact expectations, so that no sampling error can pass for it. Only the variance is sampled.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from plaudit.studies.lessons.episodes import Episodes, horizon_of
from plaudit.studies.lessons.exact import Solution
from plaudit.studies.lessons.weights import Critic, gae_weight, plain_weights

LAMBDAS = 0.0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 0.95, 1.0
ROUNDING = 1e-8  # of ‖∇J‖; a smaller bias is none


@dataclass(frozen=True, eq=False)
class Estimator:
    """Lengths are in units of ‖∇J‖, and variances in its square."""

    weight: str  # "return", "baseline", "td-error", "q", "advantage" or "gae"
    gae_lambda: float | None
    critic: str  # "exact" or "wrong"
    discounted: bool  # whether step t is weighted by γ^t
    bias: float  # ‖E[g] − ∇J‖, exactly
    angle: float  # between E[g] and ∇J, in degrees
    variance: float  # E‖g − E[g]‖², from the episodes
    variance_error: float  # its standard error
    sampled_error: float  # ‖mean of the episodes' g − ∇J‖
    expected: np.ndarray = field(repr=False)  # E[g]
    sampled: np.ndarray = field(repr=False)  # the mean of the episodes' g

    def error(self, episodes: int) -> float:
        """The root mean square distance from ∇J of the mean of this many episodes' gradients."""
        return math.sqrt(self.bias**2 + self.variance / episodes)


def measure_estimators(truth: Solution, critics: Mapping[str, Critic], steps: Episodes) -> Iterator[Estimator]:
    unit = float(np.linalg.norm(truth.gradient))
    weightings = [
        (True, truth.gamma**steps.time, truth.visits),
        (False, 1, truth.undiscounted_visits(horizon_of(truth.gamma))),
    ]

    def distance(gradient: np.ndarray) -> float:
        return float(np.linalg.norm(gradient - truth.gradient)) / unit

    for critic_name, critic in critics.items():
        plain = [(name, None, weight) for name, weight in plain_weights(truth, critic, steps).items()]
        for name, decay, weight in [*plain, *(("gae", x, gae_weight(truth, critic, steps, x)) for x in LAMBDAS)]:
            for discounted, emphasis, visits in weightings:
                expected = truth.expected_gradient(weight.expected, visits)
                sampled, squares = steps.mean_and_spread(emphasis * weight.sampled, expected)
                bias = (
                    (distance(expected), _angle(expected, truth.gradient))
                    if distance(expected) > ROUNDING
                    else (0.0, 0.0)
                )
                variance = float(squares.mean()) / unit**2, float(squares.std()) / math.sqrt(steps.count) / unit**2
                yield Estimator(
                    name, decay, critic_name, discounted, *bias, *variance, distance(sampled), expected, sampled
                )


def _angle(one: np.ndarray, other: np.ndarray) -> float:
    along = np.vdot(one, other) / np.vdot(other, other)
    return math.degrees(math.atan2(np.linalg.norm(one - along * other), along * np.linalg.norm(other)))
