"""report.html: the answer first, and then the evidence."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from plaudit.studies.pages.markup import MOST_SERIES, Html, bullets, folded, page, section, table, tag, with_remark
from plaudit.studies.pages.wording import count, listing, number
from plaudit.studies.reports.figures import Figures
from plaudit.studies.reports.grid import Grid, differing_settings, spell
from plaudit.studies.reports.standings import Standings
from plaudit.studies.reports.statistics import RESAMPLES
from plaudit.studies.reports.verdict import Verdict, percent, span

NOTHING = "–"
MOST_LISTED = 200  # runs that are unfinished or unreadable


def render(grid: Grid, standings: Standings, verdict: Verdict, figures: Figures, problems: Sequence[str]) -> bytes:
    sizes = count(len(grid.runs), "run"), count(len(grid.variants), "variant"), count(len(grid.envs), "environment")
    return page(
        " · ".join(["plaudit report", *sizes]),
        verdict.headline,
        verdict.lead,
        *([section("Bear in mind", bullets(verdict.cautions, class_="cautions"))] if verdict.cautions else []),
        *_ranking(standings, figures),
        *_curves(figures),
        *_returns(grid, standings),
        *_pairs(standings),
        *_settings(grid),
        *_diagnostics(figures),
        *_missing(grid, problems),
    )


def _ranking(standings: Standings, figures: Figures) -> Iterator[Html]:
    if not figures.ranking.panels:
        return
    scale = "On each environment, scores are normalised so that the worst of these runs has 0 and the best 1. "
    method = (
        "The interquartile mean drops the best and the worst quarter of the runs and averages the rest. "
        f"{scale if len(standings.envs) > 1 else ''}Bars are 95% intervals from {RESAMPLES:,} bootstrap resamples "
        "of the seeds within each environment."
    )
    leader = next(iter(standings.iqm))
    rows = []
    for variant, score in standings.iqm.items():
        chance = NOTHING if variant == leader else _duel(standings, leader, variant)
        rows.append([variant, with_remark(number(score.value), span(score)), chance])
    numbers = table(["Variant", "Interquartile mean", f"The chance that {leader} beats it"], rows)
    yield section("Ranking", tag("p", method), figures.ranking.html(), folded("The numbers", numbers))


def _curves(figures: Figures) -> Iterator[Html]:
    method = (
        "The mean over seeds, as far as at least half of them got, with its 95% interval. "
        "Click names to bring out their curves."
    )
    if len(figures.grid.variants) > MOST_SERIES:
        method += f" Only the best {MOST_SERIES} variants are drawn; the tables have the rest."
    clock = (
        "Seconds count from a run's first row of metrics, which leaves out compiling. Seeds that trained together "
        "share a clock, and runs that shared a machine slowed each other, so compare only runs that were made alike."
    )
    views = [
        ("Learning, by steps", method, figures.by_steps),
        ("Learning, by time", clock, figures.by_time),
        ("Evaluations, by steps", "Evaluations play the deterministic policy.", figures.evaluations),
    ]
    views = [view for view in views if view[2].panels]
    if views and len(figures.grid.envs) == 1:  # side by side, or each would leave half of the page empty
        chart = replace(views[0][2], panels=[replace(chart.panels[0], title=title) for title, _, chart in views])
        views = [(f"Curves on {figures.grid.envs[0]}", " ".join(text for _, text, _ in views), chart)]
    for title, text, chart in views:
        yield section(title, tag("p", text), chart.html())


def _returns(grid: Grid, standings: Standings) -> Iterator[Html]:
    best: dict[str, float] = {}
    for (_, env), score in standings.by_env.items():
        best[env] = max(score.value, best.get(env, score.value))

    def cell(variant: str, env: str) -> str:
        if (score := standings.by_env.get((variant, env))) is None:
            return NOTHING
        seeds = f" · {len(standings.scores[variant, env])} seeds" if score.interval else ""
        return with_remark(number(score.value), span(score) + seeds, score.value == best[env])

    if best:
        variants = dict.fromkeys([*standings.iqm, *grid.variants])
        rows = [[variant, *(cell(variant, env) for env in grid.envs)] for variant in variants]
        text = "The interquartile mean of the scores, in the reward's own units, and its 95% interval."
        yield section("Returns on each environment", tag("p", text), table(["Variant", *grid.envs], rows))


def _pairs(standings: Standings) -> Iterator[Html]:
    ranked = list(standings.iqm)[:MOST_SERIES]
    if len(ranked) > 2:
        rows = [
            [ours, *(NOTHING if ours == other else _duel(standings, ours, other) for other in ranked)]
            for ours in ranked
        ]
        text = (
            "The chance that a run of the row's variant beats a run of the column's, with its 95% interval. A tie "
            "counts half. Bold marks a clear win: its interval is above 50%, and a rank test that allows for the "
            "number of pairs agrees."
        )
        yield section("Each against each", tag("p", text), table(["", *ranked], rows))


def _duel(standings: Standings, ours: str, other: str) -> Html:
    chance, is_clear = standings.duels[ours, other]
    return with_remark(percent(chance.value), span(chance, True), is_clear and chance.value > 0.5)


def _settings(grid: Grid) -> Iterator[Html]:
    """One table for each set of environments on which the variants differ in the same way."""
    envs_of: dict[Html, list[str]] = defaultdict(list)
    for env in grid.envs:
        cells = grid.on(env)
        rows = []
        for name in differing_settings([run for runs in cells.values() for run in runs]):
            used = [[spell(run.settings[name]) for run in runs if name in run.settings] for runs in cells.values()]
            rows.append([name, *(" / ".join(dict.fromkeys(values)) or NOTHING for values in used)])
        if rows:
            envs_of[table(["Setting", *cells], rows)].append(env)
    if envs_of:
        tables = [folded(listing(envs), body, is_open=not place) for place, (body, envs) in enumerate(envs_of.items())]
        text = "Those not shown are the same for all. A dash means that the algorithm has no such setting."
        yield section("Settings that differ", tag("p", text), *tables)


def _diagnostics(figures: Figures) -> Iterator[Html]:
    charts = [folded(env, chart.html(), is_open=not n) for n, (env, chart) in enumerate(figures.diagnostics.items())]
    text = (
        "Means over seeds. A large KL divergence or clip fraction means long steps. Entropy that collapses early "
        "means too little exploring. Explained variance is 1 for a perfect critic, and 0 for a useless one."
    )
    if charts:
        yield section("Diagnostics", tag("p", text), *charts)


def _missing(grid: Grid, problems: Sequence[str]) -> Iterator[Html]:
    lines = [*problems]
    lines += [
        f"{run.folder}: {'diverged after ' * run.diverged}{run.steps:,} of {run.settings['steps']:,} steps."
        for run in grid.runs
        if not run.finished
    ]
    if len(lines) > MOST_LISTED:
        lines[MOST_LISTED:] = [f"And {len(lines) - MOST_LISTED:,} more."]
    if lines:
        yield section("Unreadable or unfinished", bullets(lines))
