"""The lesson's words, for its page and for the terminal."""

from plaudit.studies.lessons import figures
from plaudit.studies.lessons.advantage_maps import MOST_COLUMNS, headings
from plaudit.studies.lessons.episodes import horizon_of
from plaudit.studies.lessons.estimators import Estimator
from plaudit.studies.lessons.findings import WEIGHTS, Findings
from plaudit.studies.lessons.update import BATCH_EPISODES, GAE_LAMBDA, TRUSTED_ERROR, Update
from plaudit.studies.pages.markup import Html, bullets, folded, page, section, table, tag, with_remark
from plaudit.studies.pages.wording import count, number, printable

ROUGH = 0.2  # a variance whose standard error is a larger share of it earns a warning


def render(findings: Findings) -> bytes:
    parts = _weights, _gae, _discounting, _advantages, _update, _method
    return page(
        f"plaudit explain · {findings.studied.task.name}",
        "Why policy gradient methods differ",
        [_setting(findings), "The task is small enough to solve, so every estimate below is held against the truth."],
        *(part(findings) for part in parts),
    )


def summary(findings: Findings) -> str:
    lines = [_setting(findings), "", f"{'':14}{'exact critic':>20}{'wrong critic':>20}"]
    lines.append(f"{'weight':14}" + f"{'bias':>10}{'variance':>10}" * 2)
    for pair in zip(
        *([*findings.across_weights(c), *findings.across_lambdas(c)[2::2]] for c in figures.CRITICS), strict=True
    ):
        name = pair[0].weight if pair[0].gae_lambda is None else f"gae {pair[0].gae_lambda:g}"
        lines.append(f"{name:14}" + "".join(f"{number(each.bias):>10}{number(each.variance):>10}" for each in pair))
    lines += ["Of one episode's gradient, in units of the true gradient's length (squared, for variance).", ""]
    lines += [_cost_of_no_discount(findings), _largest_advantages(findings), _promise(findings.exact_update)]
    return "\n".join(map(printable, [*lines, *_roughness(findings)]))


def _setting(findings: Findings) -> str:
    studied = findings.studied
    states, actions = studied.task.shape
    which = "the given policy"
    if findings.epsilon is not None:
        which = f"the policy studied, which is optimal but for {100 * findings.epsilon:g}% random actions"
    return (
        f"{studied.task.name} has {count(states, 'state')} and {count(actions, 'action')}. With gamma = "
        f"{studied.gamma:g}, the return J is {number(findings.poor.expected_return)} for acting at random, "
        f"{number(findings.optimal.expected_return)} at best, and {number(studied.expected_return)} for {which}."
    )


def _cost_of_no_discount(findings: Findings, factor: str = "gamma^t") -> str:
    without = findings.estimator("advantage", discounted=False)
    return (
        f"Without {factor}, even an exact critic has a bias of {number(without.bias)}, "
        f"and the mean gradient is {without.angle:.1f} degrees off."
    )


def _largest_advantages(findings: Findings) -> str:
    reachable = findings.poor.visits > 0
    poor, optimal = (number(each.advantages[reachable].max()) for each in (findings.poor, findings.optimal))
    return f"The largest advantage is {poor} when acting at random, and {optimal} under the optimal policy."


def _promise(line: Update) -> str:
    return (
        f"Along the gradient, L^CPI is within {TRUSTED_ERROR:.0%} of the true gain "
        f"{'all the way' if line.trusted == len(line.kl) - 1 else 'up'} to a KL divergence of "
        f"{number(line.kl[line.trusted])}. At {number(line.kl[-1])} it promises {number(line.cpi[-1])}, and the policy "
        f"gains {number(line.true_gain[-1])}."
    )


def _roughness(findings: Findings) -> list[str]:
    is_rough = any(
        each.variance_error > ROUGH * each.variance > 1e-9 for each in findings.estimators if each.discounted
    )
    return ["Some variances rest on rare episodes, and are rough. Ask for more episodes."] * is_rough


def _numbers(findings: Findings, estimators: list[Estimator]) -> Html:
    def row(each: Estimator) -> list[str]:
        name = WEIGHTS[each.weight][0] if each.gae_lambda is None else f"λ = {each.gae_lambda:g}"
        variance = with_remark(number(each.variance), f"± {number(each.variance_error)}")
        errors = number(each.error(findings.episodes)), number(each.sampled_error)
        return [name, each.critic, number(each.bias), f"{each.angle:.1f}°", variance, *errors]

    header = ["Weight", "Critic", "Bias", "Angle", "Variance", "Error, predicted", "Error, seen"]
    check = (
        f"The last two columns are a check. The mean of the {findings.episodes:,} sampled gradients misses ∇J even "
        "where there is no bias, and should miss by about √(bias² + variance / episodes)."
    )
    return folded("The numbers", tag("p", check), table(header, map(row, estimators)))


def _weights(findings: Findings) -> Html:
    exact, wrong = findings.across_weights("exact"), findings.across_weights("wrong")
    noisiest, *_, calmest = sorted(exact, key=lambda each: -each.variance)
    return section(
        "1. A critic trades variance for bias",
        tag(
            "p",
            "One episode estimates the gradient as g = Σ γᵗ Φ ∇log π(a|s), and methods differ in the weight Φ: "
            f"{'; '.join(f'{symbol}, {meaning}' for symbol, meaning in WEIGHTS.values())}.",
        ),
        tag(
            "p",
            f"With an exact critic none is biased, but the variance runs from {number(noisiest.variance)} for "
            f"{WEIGHTS[noisiest.weight][0]} down to {number(calmest.variance)} for {WEIGHTS[calmest.weight][0]}. That "
            "is how many episodes it takes for the noise to be as small as the gradient. A wrong critic biases the "
            "weights that rely on it for what follows an action. As a baseline it can only change the variance.",
        ),
        figures.weights(findings).html(),
        _numbers(findings, exact + wrong),
    )


def _gae(findings: Findings) -> Html:
    few, *_, many = figures.BATCH_SIZES
    text = (
        "GAE runs from the TD error at λ = 0 to the return less a baseline at λ = 1. More episodes average away "
        f"variance but not bias, so the best λ (the dots) depends on the batch: here it is "
        f"{findings.best_lambda(few).gae_lambda:g} for {few} episodes, and {findings.best_lambda(many).gae_lambda:g} "
        f"for {many:,}."
    )
    estimators = findings.across_lambdas("exact") + findings.across_lambdas("wrong")
    return section("2. λ sets the trade", tag("p", text), figures.gae(findings).html(), _numbers(findings, estimators))


def _discounting(findings: Findings) -> Html:
    text = (
        "The theorem weighs step t by γᵗ, and implementations usually leave that out, so that late states count "
        f"as much as early ones. {_cost_of_no_discount(findings, 'γᵗ')} Part of that bias is only length, which a "
        "learning rate absorbs. With a row of logits for each state the direction still leads uphill; with "
        "shared weights it need not."
    )
    estimators = findings.across_weights("exact", False) + findings.across_weights("wrong", False)
    chart = figures.discounting(findings).html()
    return section("3. What leaving out γᵗ costs", tag("p", text), chart, _numbers(findings, estimators))


def _advantages(findings: Findings) -> Html:
    key = (
        f"Shown are up to {MOST_COLUMNS} states, those that the optimal policy visits most."
        if headings(findings.poor.task) is None
        else "Each triangle is the action that heads its way. A dot marks the start; no action is taken in a dark cell."
    )
    text = (
        "A(s, a) = Q(s, a) − V(s) says how much better an action is than the policy's habit. Blue actions are made "
        f"likelier, and red ones rarer. {_largest_advantages(findings)} No blue is left there, which is what optimal "
        f"means. {key}"
    )
    return section(
        "4. Learning ends when no advantage is positive", tag("p", text), figures.advantages(findings).html()
    )


def _update(findings: Findings) -> Html:
    sampled = findings.sampled_update
    exact = (
        "L^CPI = E[r(θ) A] scores a new policy on the states that the old one visited. It has the true return's "
        f"slope at the start, and drifts as the new policy goes elsewhere. {_promise(findings.exact_update)} "
        "Shading marks where it is that close."
    )
    batch = (
        f"A real update has only a batch, and climbs its noise too. From {BATCH_EPISODES} episodes, with "
        f"GAE at λ = {GAE_LAMBDA} and an exact critic, L^CPI ends by promising {number(sampled.cpi[-1])} for a true "
        f"gain of {number(sampled.true_gain[-1])}. L^CLIP pays nothing for moving a ratio more than "
        f"{findings.clip_range:g} from 1, and peaks (the dot) at a KL divergence of {number(sampled.kl[sampled.peak])}."
    )
    chart = figures.update(findings).html()
    return section("5. The surrogate is a guide only nearby", tag("p", exact), tag("p", batch), chart)


def _method(findings: Findings) -> Html:
    notes = [
        "The policy is a softmax over a table of logits. Values, gradients and biases are solved for in float64, "
        "so a bias of 0 is exact.",
        f"Variances come from {findings.episodes:,} episodes, with Φ computed by the functions of plaudit.maths that "
        "training uses. Bands are two standard errors.",
        *_roughness(findings),
        f"The wrong critic is the exact one plus fixed random errors, of {findings.critic_error:g} times the standard "
        "deviation of Q.",
        f"The task has no time limit here. Sampling stops at step {horizon_of(findings.studied.gamma):,}, where γᵗ is "
        f"a millionth; that cut {count(findings.cut_episodes, 'episode')}, and exact values stand in for the rest. "
        "Without γᵗ, the sum runs to the same step.",
    ]
    return section("How this was worked out", bullets(notes))
