"""The report's charts."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from plaudit.studies.pages.charts import FAINT, RULE, Chart, Panel, Series, set_ticks
from plaudit.studies.pages.markup import MOST_SERIES
from plaudit.studies.pages.wording import number, printable
from plaudit.studies.reports.curves import Curve, curve_of
from plaudit.studies.reports.grid import Grid
from plaudit.studies.reports.standings import Standings
from plaudit.studies.reports.statistics import Estimate
from plaudit.studies.reports.verdict import percent

DIAGNOSTICS = {
    "kl": "KL divergence of an update",
    "clip_fraction": "Clip fraction",
    "entropy": "Entropy",
    "explained_variance": "Explained variance",
    "value_loss": "Value loss",
    "length": "Episode length",
    "beta": "KL penalty β",
    "step_rejected": "Share of steps rejected",
    "staleness": "Staleness",
    "q": "Mean Q target",
    "ent_coef": "Entropy coefficient",
}
NOT_DIAGNOSTICS = {"steps", "seconds", "episodes", "return", "eval_return"}
SOLID: dict[str, Any] = {"linestyle": "-"}  # an edge of no width cannot have dashes
WIDE_RANGE = 100  # positive values that span this factor get a logarithmic axis


@dataclass(frozen=True)
class Figures:
    grid: Grid
    standings: Standings

    @cached_property
    def series(self) -> dict[str, Series]:
        """The variants that are drawn: the best, if there are too many."""
        best = list(dict.fromkeys([*self.standings.iqm, *self.grid.variants]))[:MOST_SERIES]
        drawn = [variant for variant in self.grid.variants if variant in best]
        return {variant: Series(index, variant) for index, variant in enumerate(drawn)}

    def all(self) -> list[Chart]:
        charts = [self.ranking, self.by_steps, self.by_time, self.evaluations, *self.diagnostics.values()]
        return [chart for chart in charts if chart.panels]

    @cached_property
    def ranking(self) -> Chart:
        standings = self.standings
        if len(standings.iqm) < 2:
            return Chart("ranking", [])
        leader, *others = ranked = list(standings.iqm)[:MOST_SERIES]
        scores = [(self.series[variant], standings.iqm[variant]) for variant in ranked]
        chances = [(self.series[other], standings.duels[leader, other].probability) for other in others]
        unit = "return" if len(standings.envs) == 1 else "normalised score"
        panel = partial(Panel, height=0.75 + 0.42 * len(ranked), left=0.2)
        return Chart(
            "ranking",
            [
                panel("Interquartile mean", partial(_draw_scores, scores, unit)),
                panel(f"The chance that {leader} beats…", partial(_draw_chances, chances)),
            ],
        )

    @cached_property
    def by_steps(self) -> Chart:
        return self._for_each_env("return-by-steps", "steps", "return", "training return")

    @cached_property
    def by_time(self) -> Chart:
        return self._for_each_env("return-by-time", "seconds", "return", "training return")

    @cached_property
    def evaluations(self) -> Chart:
        """Empty unless runs were evaluated along the way."""
        chart = self._for_each_env("evaluation-by-steps", "steps", "eval_return", "evaluation return")
        made = (run.columns["eval_return"][:-1] for run in self.grid.runs if "eval_return" in run.columns)
        return chart if any(np.isfinite(values).any() for values in made) else Chart(chart.name, [])

    @cached_property
    def diagnostics(self) -> dict[str, Chart]:
        charts = {}
        for place, env in enumerate(self.grid.envs, 1):
            runs = [run for cell in self.grid.on(env).values() for run in cell]
            # Those of a user's own algorithm too, but not a schedule's values.
            logged = {name for run in runs for name in run.columns.keys() - run.settings.keys()}
            titles = DIAGNOSTICS | {name: name for name in sorted(logged - DIAGNOSTICS.keys() - NOT_DIAGNOSTICS)}
            curves = {title: self._curves(env, "steps", column) for column, title in titles.items()}
            name = f"diagnostics-{place}-{re.sub(r'[^A-Za-z0-9]+', '-', env)[:40]}".strip("-")
            charts[env] = _curve_chart(name, curves, _draw_diagnostic)
        return {env: chart for env, chart in charts.items() if chart.panels}

    def _for_each_env(self, name: str, x: str, y: str, y_label: str) -> Chart:
        curves = {env: self._curves(env, x, y) for env in self.grid.envs}
        return _curve_chart(name, curves, partial(_draw_learning, x, y_label))

    def _curves(self, env: str, x: str, y: str) -> dict[Series, Curve]:
        cells = {series: self.grid.cells.get((variant, env), []) for variant, series in self.series.items()}
        return {series: curve for series, runs in cells.items() if (curve := curve_of(runs, x, y))}


def _curve_chart(name: str, curves: dict[str, dict[Series, Curve]], draw: Callable[..., None]) -> Chart:
    legend = sorted({series for drawn in curves.values() for series in drawn}, key=lambda series: series.index)
    return Chart(name, [Panel(title, partial(draw, title, drawn)) for title, drawn in curves.items() if drawn], legend)


def _draw_means(curves: dict[Series, Curve], axes: Axes) -> None:
    for series, curve in curves.items():
        axes.plot(curve.x, curve.mean, marker="o" if curve.x[0] == curve.x[-1] else "", **series.style)


def _draw_learning(x_label: str, y_label: str, _title: str, curves: dict[Series, Curve], axes: Axes) -> None:
    _draw_means(curves, axes)
    for series, curve in curves.items():
        axes.fill_between(curve.x, curve.low, curve.high, alpha=0.15, linewidth=0, **series.style | SOLID)
    axes.set_xlim(left=0)
    set_ticks(axes.xaxis, x_label)
    set_ticks(axes.yaxis, y_label)


def _draw_diagnostic(title: str, curves: dict[Series, Curve], axes: Axes) -> None:
    _draw_means(curves, axes)
    least, most = min(c.mean.min() for c in curves.values()), max(c.mean.max() for c in curves.values())
    set_ticks(axes.xaxis, "steps")
    set_ticks(axes.yaxis, log=least > 0 and most > WIDE_RANGE * least)
    if title == DIAGNOSTICS["explained_variance"] and least < -1 < most:  # one plunge would flatten the rest
        axes.set_ylim(-1.05, 1.05)


def _draw_scores(scores: list[tuple[Series, Estimate]], unit: str, axes: Axes) -> None:
    _draw_intervals(scores, number, axes)
    axes.margins(x=0.06)
    set_ticks(axes.xaxis, unit)


def _draw_chances(chances: list[tuple[Series, Estimate]], axes: Axes) -> None:
    _draw_intervals(chances, percent, axes, first_row=1)  # level with the scores beside them
    axes.axvline(0.5, color=FAINT, linewidth=0.8, linestyle=":", zorder=1)
    axes.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0%", "25%", "50%", "75%", "100%"])
    axes.set(xlim=(-0.03, 1.03), xlabel="probability of improvement")


def _draw_intervals(
    rows: list[tuple[Series, Estimate]], spell: Callable[[float], str], axes: Axes, first_row: int = 0
) -> None:
    """Each name sits above its interval, where it has the panel's whole width."""
    for row, (series, estimate) in enumerate(rows, first_row):
        axes.axhspan(row - 0.62, row + 0.28, color=RULE, alpha=0.4, linewidth=0)
        if estimate.interval:
            axes.plot(estimate.interval, [row, row], color=series.color, alpha=0.4, lw=7, solid_capstyle="round")
        axes.plot(estimate.value, row, "o", color=series.color, markersize=7)
        write = partial(axes.text, y=row - 0.25, transform=axes.get_yaxis_transform())
        write(0.015, s=printable(series.label, 42))
        write(0.985, s=spell(estimate.value), ha="right", weight="bold")
    axes.set(ylim=(first_row + len(rows) - 0.62, -0.65), yticks=[])
    axes.grid(alpha=0.6)
