import numpy as np
import pytest
from scipy import stats

from plaudit.studies.reports.statistics import (
    interquartile_mean,
    mean,
    mean_band,
    probability_of_improvement,
    rank_test,
)


def strata(*lists):
    return [np.array(scores, float) for scores in lists]


@pytest.mark.parametrize(("envs", "seeds"), [(1, 1), (1, 3), (1, 10), (7, 3), (5, 10)])
def test_the_interquartile_mean_is_scipys_trimmed_mean(envs, seeds):
    scores = np.random.default_rng(0).normal(-3, 2, (envs, seeds))
    estimate = interquartile_mean(list(scores))
    assert estimate.value == pytest.approx(stats.trim_mean(scores, 0.25, axis=None))
    assert (estimate.interval is None) == (seeds == 1)


@pytest.mark.parametrize("seeds", range(5, 30, 2))
def test_a_zero_is_exact(seeds):
    assert interquartile_mean(strata([0] * (seeds - 1) + [1])).interval[0] == 0
    assert interquartile_mean(strata([0] * (seeds - 1) + [-1])).value == 0
    assert interquartile_mean(strata(np.arange(seeds) - seeds // 2)).value == 0


def test_intervals_match_scipys_bootstrap_of_each_environment_apart():
    rng = np.random.default_rng(1)
    x1, x2, y1, y2 = (rng.normal(mean, 1, 12) for mean in (0.5, 3, 0, 3))

    def iqm(*samples, axis):
        return stats.trim_mean(np.concatenate(samples, axis), 0.25, axis=axis)

    def chance(x1, x2, y1, y2, axis):
        return sum((x[..., None] > y[..., None, :]).mean((-1, -2)) for x, y in [(x1, y1), (x2, y2)]) / 2

    def interval(statistic, *samples):
        return stats.bootstrap(samples, statistic, method="percentile", random_state=rng).confidence_interval

    assert interquartile_mean([x1, x2]).interval == pytest.approx(interval(iqm, x1, x2), abs=0.04)
    ours = probability_of_improvement([x1, x2], [y1, y2])
    assert ours.value == pytest.approx(chance(x1, x2, y1, y2, -1))
    assert ours.interval == pytest.approx(interval(chance, x1, x2, y1, y2), abs=0.015)


def test_an_environment_with_more_seeds_weighs_no_more():
    assert interquartile_mean(strata([0] * 10, [1] * 2)) == (0.5, (0.5, 0.5))


def test_a_tie_counts_half():
    assert probability_of_improvement(strata([1, 2]), strata([2, 3])).value == 1 / 8
    assert probability_of_improvement(strata([5] * 3), strata([5] * 7)) == (0.5, (0.5, 0.5))


def test_the_rank_test():
    x, y = strata([1, 4, 4, 6, 9, 11, 12], [0, 1, 2, 2, 4, 5])
    assert rank_test([x], [y]) == pytest.approx(stats.mannwhitneyu(x, y, method="asymptotic").pvalue)
    assert rank_test(strata([9, 9, 9]), strata([1, 1, 1])) == pytest.approx(2 / 20)
    assert rank_test([x, y], [y, x]) == 1
    assert rank_test(strata([2, 2]), strata([2, 2])) == 1


def test_a_band_is_students_interval_within_the_seeds_range():
    values = np.array([[1, 0, 7], [2, 10, np.nan], [3, np.nan, np.nan], [4, np.nan, np.nan], [5, np.nan, np.nan]])
    middle, low, high = mean_band(values)
    assert middle.tolist() == [3, 5, 7]
    assert (low[0], high[0]) == pytest.approx(stats.t.interval(0.95, 4, 3, stats.sem(values[:, 0])))
    assert (low[1:].tolist(), high[1:].tolist()) == ([0, 7], [10, 7])


def test_the_mean_weighs_environments_equally():
    estimate = mean(strata([0, 2], [10, 10, 10, 10]))
    assert estimate == (5.5, (5, 6))
