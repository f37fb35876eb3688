"""Scores the runs by one measure, ranks the variants, and compares them in pairs."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from plaudit.core.errors import UsageError
from plaudit.studies.pages.markup import MOST_SERIES
from plaudit.studies.reports.grid import Grid
from plaudit.studies.reports.runs import LAST_EPISODES, LoggedRun
from plaudit.studies.reports.statistics import (
    ALPHA,
    Estimate,
    interquartile_mean,
    probability_of_improvement,
    rank_test,
)

MEASURES = {
    "evaluation": "closing evaluation",
    "training": f"mean return of about the last {LAST_EPISODES} training episodes",
}

Scores: TypeAlias = dict[tuple[str, str], np.ndarray]  # by variant and environment, a score for each seed


class Duel(NamedTuple):
    """One variant against another."""

    probability: Estimate  # that the first one's run is the better
    is_clear: bool  # whether the difference is more than luck, allowing for how many pairs there are

    def reversed(self) -> "Duel":
        value, interval = self.probability
        return Duel(Estimate(1 - value, interval and (1 - interval[1], 1 - interval[0])), self.is_clear)


@dataclass(frozen=True)
class Standings:
    measure: str
    is_provisional: bool  # whether unfinished runs are scored
    scores: Scores
    by_env: dict[tuple[str, str], Estimate]  # the IQM of each variant on each environment
    envs: list[str]  # those that the ranking rests on
    iqm: dict[str, Estimate]  # best first; of normalised scores if there are several environments
    duels: dict[tuple[str, str], Duel]  # the leader against all, and the first few against each other

    def fewest_seeds(self, *variants: str) -> int:
        return min(len(self.scores[variant, env]) for variant in variants for env in self.envs)


def rank(grid: Grid, measure: str | None) -> Standings:
    measure, is_provisional = _choose_measure(grid, measure)
    scores = {}
    for cell, runs in grid.cells.items():
        values = [
            # Leaving out a run that diverged would flatter its variant.
            grid.floors.get(cell[1]) if run.diverged else _score(run, measure)
            for run in scorable(runs, is_provisional)
        ]
        if known := [value for value in values if value is not None]:
            scores[cell] = np.array(known)

    variants, envs = _largest_block(grid, scores)
    scaled = _normalised(scores, variants, envs) if len(envs) > 1 else scores
    iqm = {variant: interquartile_mean([scaled[variant, env] for env in envs]) for variant in variants}
    ranked = sorted(variants, key=lambda variant: -iqm[variant].value)

    duels = {}
    pairs = [*itertools.combinations(ranked[:MOST_SERIES], 2), *((ranked[0], other) for other in ranked[MOST_SERIES:])]
    for first, second in pairs:
        ours, theirs = ([scores[variant, env] for env in envs] for variant in (first, second))
        chance = probability_of_improvement(ours, theirs)
        is_apart = chance.interval is not None and not chance.interval[0] <= 0.5 <= chance.interval[1]
        # Among many pairs some differ by luck, and the leader was picked for doing so: hence Bonferroni's divisor.
        duels[first, second] = Duel(chance, is_apart and rank_test(ours, theirs) < ALPHA / math.comb(len(ranked), 2))
        duels[second, first] = duels[first, second].reversed()
    by_env = {cell: interquartile_mean([values]) for cell, values in scores.items()}
    return Standings(measure, is_provisional, scores, by_env, envs, {name: iqm[name] for name in ranked}, duels)


def scorable(runs: list[LoggedRun], is_provisional: bool = False) -> list[LoggedRun]:
    """Those of a cell that are over. Runs that diverge end first, so alone they do not speak for the rest."""
    if is_provisional or all(run.diverged for run in runs):
        return runs
    return [run for run in runs if run.is_over] if any(run.finished for run in runs) else []


def _score(run: LoggedRun, measure: str) -> float | None:
    return run.evaluation if measure == "evaluation" else run.training_return


def _choose_measure(grid: Grid, wanted: str | None) -> tuple[str, bool]:
    """One measure for every run. Unfinished runs count only if there would be no comparison without them."""
    finished = [run for run in grid.runs if run.finished]
    if wanted == "evaluation":
        if all(run.evaluation is None for run in finished):
            raise UsageError("No run has a closing evaluation. Leave measure out, to use the training returns.")
        return wanted, False
    done = {variant for (variant, _), runs in grid.cells.items() if scorable(runs)}
    begun = {
        variant for (variant, _), runs in grid.cells.items() if any(run.training_return is not None for run in runs)
    }
    if len(done) < min(2, len(begun)):
        return "training", True
    return wanted or ("evaluation" if all(run.evaluation is not None for run in finished) else "training"), False


def _largest_block(grid: Grid, scores: Scores) -> tuple[list[str], list[str]]:
    """Variants and environments with no gap among them, since a variant that skips a hard one would look better."""
    covered = {variant: frozenset(env for env in grid.envs if (variant, env) in scores) for variant in grid.variants}
    kinds = list(dict.fromkeys(filter(None, covered.values())))
    if not kinds:
        return [], []
    shared = [*(a & b for a, b in itertools.combinations_with_replacement(kinds, 2)), frozenset.intersection(*kinds)]
    blocks = [
        ([variant for variant in grid.variants if envs <= covered[variant]], sorted(envs))
        for envs in dict.fromkeys(filter(None, shared))
    ]
    return max(blocks, key=lambda block: (len(block[0]) > 1, len(block[0]) * len(block[1]), len(block[0])))


def _normalised(scores: Scores, variants: list[str], envs: list[str]) -> Scores:
    """On each environment the worst of these runs scores 0 and the best 1. If all tie, all score a half."""
    scaled = {}
    for env in envs:
        pooled = np.concatenate([scores[variant, env] for variant in variants])
        for variant in variants:
            above = scores[variant, env] - pooled.min()
            scaled[variant, env] = above / np.ptp(pooled) if np.ptp(pooled) else above + 0.5
    return scaled
