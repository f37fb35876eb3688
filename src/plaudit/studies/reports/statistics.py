"""The statistics of Agarwal et al. (2021), "Deep reinforcement learning at the edge of the statistical precipice".

Scores come in strata: an array of seeds for each environment. Every environment weighs the same, however
many seeds it has, and the bootstrap draws seeds anew within each.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import special

RESAMPLES = 2_000
ALPHA = 0.05  # so intervals are at 95%
ROUNDING = 1e-12  # a share this small is what is left of an exact zero

Strata: TypeAlias = Sequence[np.ndarray]


class Estimate(NamedTuple):
    value: float
    interval: tuple[float, float] | None  # None if some environment has only one seed


def mean(strata: Strata) -> Estimate:
    means = [_resampled(len(stratum), place) @ np.sort(stratum) for place, stratum in enumerate(strata)]
    return _estimate(np.mean(means, axis=0), strata)


def interquartile_mean(strata: Strata) -> Estimate:
    """The mean of the scores without the lowest and the highest quarter, each rounded down to whole runs."""
    scores = np.concatenate([np.sort(stratum) for stratum in strata])
    weights = np.hstack([_resampled(len(stratum), place) for place, stratum in enumerate(strata)]) / len(strata)
    order, cut = np.argsort(scores, kind="stable"), len(scores) // 4 / len(scores)
    kept = np.diff(np.cumsum(weights[:, order], axis=1).clip(cut, 1 - cut), prepend=cut)
    kept[kept < ROUNDING] = 0
    sums = kept @ scores[order]
    sums[np.abs(sums) < ROUNDING * (kept @ np.abs(scores[order]))] = 0
    return _estimate(sums / (1 - 2 * cut), strata)


def probability_of_improvement(ours: Strata, theirs: Strata) -> Estimate:
    """The chance that one of our runs beats one of theirs, on an environment drawn at random. A tie counts half."""
    chances = np.zeros(RESAMPLES + 1)
    for place, (x, y) in enumerate(zip(map(np.sort, ours), map(np.sort, theirs), strict=True)):
        weight_below = np.pad(np.cumsum(_resampled(len(y), len(ours) + place), axis=1), ((0, 0), (1, 0)))
        beaten = weight_below[:, np.searchsorted(y, x, "left")] + weight_below[:, np.searchsorted(y, x, "right")]
        chances += np.einsum("bi,bi->b", _resampled(len(x), place), beaten) / 2
    return _estimate(chances / len(ours), [*ours, *theirs])


def rank_test(ours: Strata, theirs: Strata) -> float:
    """The two-sided p-value of "neither tends to beat the other": Mann and Whitney's test, summed over strata.

    The bootstrap alone is too sure with few seeds. Three that all beat three others give the interval [1, 1],
    though luck splits six runs so cleanly one time in ten.
    """
    lead = variance = log_orders = 0.0
    for x, y in zip(ours, theirs, strict=True):
        n, m = len(x), len(y)
        _, place, ties = np.unique(np.concatenate([x, y]), return_inverse=True, return_counts=True)
        ranks = (np.cumsum(ties) - (ties - 1) / 2)[place] - (n + m + 1) / 2
        lead += ranks[:n].sum() / (n * m)
        variance += np.square(ranks).sum() / ((n + m) * (n + m - 1) * n * m)
        log_orders += math.log(math.comb(n + m, n))
    if variance == 0:
        return 1.0
    half_a_step = min(0.5 / (len(x) * len(y)) for x, y in zip(ours, theirs, strict=True))
    normal = 2 * special.ndtr((half_a_step - abs(lead)) / math.sqrt(variance))
    # Among ties the normal curve can claim less than the chance of the most extreme order.
    return min(1.0, max(float(normal), 2 * math.exp(-log_orders)))


def mean_band(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean of each column of [seeds, points], and Student's interval, kept within the seeds' own range."""
    seeds = np.isfinite(values).sum(axis=0)
    mean, freedom = np.nanmean(values, axis=0), np.maximum(seeds - 1, 1)
    error = np.sqrt(np.nansum(np.square(values - mean), axis=0) / freedom / seeds)
    reach = special.stdtrit(freedom, 1 - ALPHA / 2) * error
    return (
        mean,
        np.maximum(mean - reach, np.nanmin(values, axis=0)),
        np.minimum(mean + reach, np.nanmax(values, axis=0)),
    )


@lru_cache(maxsize=32)
def _resampled(seeds: int, stream: int) -> np.ndarray:
    """Each seed's share of the sample itself, in row 0, and of each resample: [1 + RESAMPLES, seeds]."""
    draws = np.random.default_rng([seeds, stream]).integers(seeds, size=(RESAMPLES, seeds))
    counts = np.bincount((draws + seeds * np.arange(RESAMPLES)[:, None]).ravel(), minlength=draws.size)
    return np.vstack([np.ones(seeds), counts.reshape(draws.shape)]) / seeds


def _estimate(values: np.ndarray, strata: Strata) -> Estimate:
    # Rounding makes ties exact, which sums of weights would otherwise break.
    value, low, high = (float(f"{x:.12g}") for x in [values[0], *np.quantile(values[1:], [ALPHA / 2, 1 - ALPHA / 2])])
    return Estimate(value, (low, high) if min(map(len, strata)) > 1 else None)
