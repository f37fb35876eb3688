"""Says in plain words what the numbers show, and what they cannot."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from plaudit.studies.pages.wording import count, listing, number
from plaudit.studies.reports.grid import Grid
from plaudit.studies.reports.runs import LoggedRun
from plaudit.studies.reports.standings import MEASURES, Standings, scorable
from plaudit.studies.reports.statistics import Estimate

FEW_SEEDS, ADVISED_SEEDS = 5, 10  # under the first, bootstrap intervals are far too narrow
UNEQUAL_STEPS = 1.25  # runs overshoot their total a little, and by different amounts


class Verdict(NamedTuple):
    headline: str
    lead: list[str]
    cautions: list[str]


def judge(grid: Grid, standings: Standings, problems: Sequence[str]) -> Verdict:
    headline, lead = _answer(standings)
    if standings.iqm:
        headline = f"So far: {headline}" if standings.is_provisional else headline
        lead.append(f"A run's score is its {MEASURES[standings.measure]}.")
    cautions = [*_about_runs(grid, standings), *_about_fairness(grid, standings)]
    if problems:
        cautions.append(f"{count(len(problems), 'file')} could not be read, and the report does without. {problems[0]}")
    return Verdict(headline, lead, cautions)


def percent(share: float) -> str:
    return f"{share:.0%}"


def span(estimate: Estimate, as_percent: bool = False) -> str:
    if estimate.interval is None:
        return "one seed"
    low, high = estimate.interval
    return f"{100 * low:.0f}–{percent(high)}" if as_percent else f"{number(low)} to {number(high)}"


def _answer(standings: Standings) -> tuple[str, list[str]]:
    if not standings.iqm:
        return "No run has a score yet", ["None has finished an episode and logged it."]
    leader, *others = standings.iqm
    where = listing(standings.envs) if len(standings.envs) < 4 else count(len(standings.envs), "environment")
    if not others:
        if len({variant for variant, _ in standings.scores}) > 1:
            return "No two variants share an environment", ["So they cannot be ranked. Their returns are below."]
        if len(standings.envs) > 1:
            return f"{leader} on {where}", ["There is no other variant to compare it with."]
        score, sample = standings.iqm[leader], count(standings.fewest_seeds(leader), "seed")
        detail = f"That is the interquartile mean of {sample}, with a 95% interval from {span(score)}."
        return f"{leader} scores {number(score.value)} on {where}", [detail] if score.interval else []

    duels = {other: standings.duels[leader, other] for other in others}
    beaten = [other for other, duel in duels.items() if duel.is_clear and duel.probability.value > 0.5]
    rivals = [other for other in others if other not in beaten]
    wins = []
    if beaten:
        chance = duels[beaten[0]].probability
        wins.append(
            f"On {where}, {leader} is clearly ahead of {listing(beaten)}. Run for run, it beats {beaten[0]} "
            f"{percent(chance.value)} of the time (95% interval: {span(chance, True)})."
        )
    if not rivals:
        return f"{leader} {'is the best' if len(others) > 1 else f'beats {others[0]}'}", wins

    seeds = standings.fewest_seeds(leader, *rivals)
    level = [leader, *(other for other in rivals if standings.iqm[other].value == standings.iqm[leader].value)]
    if len(level) > 1 and seeds > 1:
        tie = "They have the same interquartile mean, so look at the curves for which gets there sooner."
        behind = [other for other in rivals if other not in level]
        doubts = [f"With {count(seeds, 'seed')}, their lead over {listing(behind)} could be luck."] if behind else []
        return f"{listing(level)} tie{' for first' * (len(level) <= len(others))}", [tie, *doubts, *wins]
    if seeds < FEW_SEEDS:
        doubt = f"With {count(seeds, 'seed')}, any gap between {listing([leader, *rivals])} could be luck."
        return "Too few seeds to tell which is best", [f"{doubt} Run about {ADVISED_SEEDS} seeds of each.", *wins]
    among = f", with {len(others) + 1} variants in the race" if len(others) > 1 else ""
    doubt = f"Its lead over {listing(rivals)} could be luck: {seeds} seeds are too few to tell{among}."
    return f"{leader} leads, but not clearly", [doubt, *wins]


def _about_runs(grid: Grid, standings: Standings) -> list[str]:
    cautions, runs = [], grid.runs

    def tally(is_meant: Callable[[LoggedRun], bool]) -> str:
        variants = [variant for (variant, _), cell in grid.cells.items() for run in cell if is_meant(run)]
        names = listing(list(dict.fromkeys(variants)))
        return f"{len(variants):,} of {count(len(runs), 'run')}, from {names}" if variants else ""

    if diverged := tally(lambda run: run.diverged):
        cautions.append(f"Diverged: {diverged}. Each scores the lowest return that any run logged on its environment.")
    if behind := tally(lambda run: not run.is_over):
        fate = (
            "Each is scored where it stands, so the result is provisional."
            if standings.is_provisional
            else "They are in the curves but not the scores, which flatters a variant if its runs broke down."
        )
        cautions.append(f"Not finished: {behind}. {fate}")
    evaluated = [run.evaluation is not None for run in runs if run.finished]
    if standings.measure == "training" and any(evaluated) and not all(evaluated):
        cautions.append(
            f"No closing evaluation was made of {count(evaluated.count(False), 'finished run')}, "
            "so every run is scored by its training return."
        )
    eligible = sum(len(scorable(cell, standings.is_provisional)) for cell in grid.cells.values())
    if unscored := eligible - sum(map(len, standings.scores.values())):
        cautions.append(f"Left out for having no {MEASURES[standings.measure]}: {count(unscored, 'run')}.")
    if grid.repeats:
        cautions.append(
            f"Left out for repeating the variant, environment and seed of another: {count(len(grid.repeats), 'run')}, "
            f"such as {grid.repeats[0][2].folder}."
        )
    return cautions


def _about_fairness(grid: Grid, standings: Standings) -> list[str]:
    if not standings.iqm:
        return []
    cautions, seeds = [], standings.fewest_seeds(*standings.iqm)
    if seeds == 1:
        cautions.append("One seed is too few to tell skill from luck, so a score that rests on one has no interval.")
    elif seeds < FEW_SEEDS:
        cautions.append(f"With as few as {seeds} seeds, the intervals are narrower than they should be.")
    if len(standings.iqm) > 1:
        if unranked := [variant for variant in grid.variants if variant not in standings.iqm]:
            cautions.append(f"Not ranked, for lack of a score on some environment: {listing(unranked)}.")
        if unused := [env for env in grid.envs if env not in standings.envs]:
            cautions.append(f"Not in the ranking, since some variants have no score there: {listing(unused)}.")

    def is_unequal(env: str) -> bool:
        cells = [[run.steps for run in grid.cells[variant, env] if not run.diverged] for variant in standings.iqm]
        steps = [max(cell) for cell in cells if cell]
        return bool(steps) and max(steps) > UNEQUAL_STEPS * min(steps)

    if unequal := list(filter(is_unequal, standings.envs)):
        cautions.append(f"The variants took different numbers of steps on {listing(unequal)}, so see the curves too.")
    return cautions
