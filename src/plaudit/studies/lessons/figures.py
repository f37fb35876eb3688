"""The lesson's charts."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from plaudit.studies.lessons.advantage_maps import draw_advantages, headings, is_wide
from plaudit.studies.lessons.estimators import LAMBDAS, Estimator
from plaudit.studies.lessons.findings import WEIGHTS, Findings
from plaudit.studies.lessons.update import BATCH_EPISODES, Update
from plaudit.studies.pages.charts import FAINT, RULE, Chart, Panel, Series, set_ticks, short

CRITICS = {"exact": Series(0, "exact critic"), "wrong": Series(1, "wrong critic")}
WEIGHTINGS = {True: Series(0, "with γᵗ"), False: Series(3, "without γᵗ")}
TRUE_GAIN, CPI, CLIP = Series(5, "true gain in return"), Series(1, "L^CPI"), Series(0, "L^CLIP")
BATCH_SIZES = 10, 100, 10_000
BIAS, VARIANCE = "‖E[g] − ∇J‖ / ‖∇J‖", "variance / ‖∇J‖²"

Groups = dict[Series, Sequence[Estimator]]


def weights(findings: Findings) -> Chart:
    return _by_weight("weights", {series: findings.across_weights(critic) for critic, series in CRITICS.items()})


def discounting(findings: Findings) -> Chart:
    return _by_weight(
        "discounting", {series: findings.across_weights("exact", on) for on, series in WEIGHTINGS.items()}
    )


def gae(findings: Findings) -> Chart:
    groups: Groups = {series: findings.across_lambdas(critic) for critic, series in CRITICS.items()}
    panels = [
        Panel("Bias", partial(_draw_gae_bias, groups)),
        Panel("Variance", partial(_draw_gae_variance, groups)),
        Panel("Error of a batch, with the wrong critic", partial(_draw_batch_errors, findings)),
    ]
    return Chart("gae", panels, list(groups))


def advantages(findings: Findings) -> Chart:
    policies = {"Acting at random": findings.poor, "The optimal policy": findings.optimal}
    is_map = headings(findings.poor.task) is not None
    visits = findings.poor.visits if is_map else findings.optimal.visits + 1e-3 * findings.poor.visits
    on_a_map = partial(Panel, height=2.2 if is_wide(findings.poor.task) else 2.9, left=0.05, bottom=0.1)
    panel = on_a_map if is_map else partial(Panel, left=0.5, bottom=0.6)
    return Chart("advantages", [panel(title, partial(draw_advantages, it, visits)) for title, it in policies.items()])


def update(findings: Findings) -> Chart:
    updates = {"With endless data": findings.exact_update, f"From {BATCH_EPISODES} episodes": findings.sampled_update}
    panels = [Panel(title, partial(_draw_gains, line)) for title, line in updates.items()]
    panels += [Panel(f"KL, {title.lower()}", partial(_draw_kl, line), height=2.1) for title, line in updates.items()]
    return Chart("update", panels, [TRUE_GAIN, CPI, CLIP])


CHARTS = weights, gae, discounting, advantages, update


def _by_weight(name: str, groups: Groups) -> Chart:
    panels = [Panel("Bias", partial(_draw_biases, groups)), Panel("Variance", partial(_draw_variances, groups))]
    return Chart(name, panels, list(groups))


def _name_weights(axes: Axes) -> None:
    axes.set_xticks(range(len(WEIGHTS)), [symbol for symbol, _ in WEIGHTS.values()])
    axes.set(xlabel="weight Φ", xlim=(-0.55, len(WEIGHTS) - 0.45))
    axes.grid(False, axis="x")


def _write_values(places: np.ndarray, values: list[float], series: Series, axes: Axes) -> None:
    for point in zip(places, values, strict=True):
        style = {"color": series.color, "gid": series.style["gid"], "ha": "center", "fontsize": 8.5}
        axes.annotate(short(float(f"{point[1]:.2g}")), point, (0, 6), textcoords="offset points", **style)


def _draw_biases(groups: Groups, axes: Axes) -> None:
    for shift, (series, estimators) in zip((-0.2, 0.2), groups.items(), strict=True):
        places, biases = np.arange(len(estimators)) + shift, [estimator.bias for estimator in estimators]
        axes.bar(places, biases, 0.36, **series.style)
        _write_values(places, biases, series, axes)
    axes.set_ylim(0, 1.15 * axes.get_ylim()[1])
    set_ticks(axes.yaxis, BIAS)
    _name_weights(axes)


def _draw_variances(groups: Groups, axes: Axes) -> None:
    for shift, (series, estimators) in zip((-0.2, 0.2), groups.items(), strict=True):
        places, variances = np.arange(len(estimators)) + shift, [estimator.variance for estimator in estimators]
        axes.plot(places, variances, "o", markersize=7, **series.style)
        _write_values(places, variances, series, axes)
    axes.margins(y=0.15)
    _scale_variances(groups, axes)
    _name_weights(axes)


def _scale_variances(groups: Groups, axes: Axes) -> None:
    variances = [estimator.variance for estimators in groups.values() for estimator in estimators]
    is_wide_range = max(variances) > 20 * min(variances) > 1e-9
    set_ticks(axes.yaxis, VARIANCE, log=is_wide_range)
    if not is_wide_range:
        axes.set_ylim(bottom=0)


def _draw_gae_bias(groups: Groups, axes: Axes) -> None:
    for series, estimators in groups.items():
        axes.plot(LAMBDAS, [estimator.bias for estimator in estimators], marker=".", **series.style)
    set_ticks(axes.xaxis, "λ")
    set_ticks(axes.yaxis, BIAS)


def _draw_gae_variance(groups: Groups, axes: Axes) -> None:
    for series, estimators in groups.items():
        variance, error = np.array([(estimator.variance, estimator.variance_error) for estimator in estimators]).T
        axes.plot(LAMBDAS, variance, marker=".", **series.style)
        low = np.maximum(variance - 2 * error, variance / 10)
        axes.fill_between(LAMBDAS, low, variance + 2 * error, alpha=0.15, linewidth=0, **series.style)
    set_ticks(axes.xaxis, "λ")
    _scale_variances(groups, axes)


def _draw_batch_errors(findings: Findings, axes: Axes) -> None:
    style = CRITICS["wrong"].style
    for size in BATCH_SIZES:
        errors = [estimator.error(size) for estimator in findings.across_lambdas("wrong")]
        axes.plot(LAMBDAS, errors, **style)
        axes.plot(LAMBDAS[int(np.argmin(errors))], min(errors), marker="o", **style)
        axes.text(1.025, errors[-1], f"{size:,}\nepisodes", fontsize=8, color=FAINT, va="center")
    axes.margins(y=0.1)
    set_ticks(axes.yaxis, "RMS error / ‖∇J‖", log=min(errors) > 1e-9)
    axes.set(xlim=(-0.03, 1.2), xticks=np.linspace(0, 1, 6), xlabel="λ")


def _draw_gains(line: Update, axes: Axes) -> None:
    for series, gains in [(TRUE_GAIN, line.true_gain), (CPI, line.cpi), (CLIP, line.clip)]:
        axes.plot(line.lengths, gains, **series.style)
    axes.plot(line.lengths[line.peak], line.clip[line.peak], marker="o", **CLIP.style)
    axes.axhline(0, color=FAINT, linewidth=0.8, zorder=1)
    _mark_steps(line, "gain over the old policy", axes)


def _draw_kl(line: Update, axes: Axes) -> None:
    axes.plot(line.lengths, line.kl, color=FAINT)
    axes.plot(line.lengths[line.peak], line.kl[line.peak], marker="o", **CLIP.style)
    _mark_steps(line, "KL divergence", axes)


def _mark_steps(line: Update, label: str, axes: Axes) -> None:
    axes.axvspan(0, line.lengths[line.trusted], color=RULE, alpha=0.7, linewidth=0, zorder=0)
    set_ticks(axes.xaxis, "length of the step, ‖θ − θ_old‖")
    set_ticks(axes.yaxis, label)
