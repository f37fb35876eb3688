"""What a search may vary: the built-in ranges, and a user's own."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from plaudit.algorithms import A2C, TRPO, Algorithm
from plaudit.algorithms.off_policy import OffPolicy
from plaudit.algorithms.policy_gradient import PolicyGradient
from plaudit.core.errors import UsageError, suggest
from plaudit.core.schedules import Linear
from plaudit.core.settings import Declaration, refuse_unknown, to_json
from plaudit.policies.architecture import CODE_SETTINGS
from plaudit.training.plan import Plan

RANGE = re.compile(r"(?P<low>.+?)\.\.(?P<high>[^:]+)(?::(?P<scale>.*))?")


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    scale: str = "linear"  # or log; or horizon, which is even in log(1 − x), as suits a discount

    def __str__(self) -> str:
        return f"{self.low!r}..{self.high!r}" + f":{self.scale}" * (self.scale != "linear")

    def distribution(self, optuna: Any) -> Any:
        if self.scale == "horizon":
            return optuna.distributions.FloatDistribution(1 - self.high, 1 - self.low, log=True)
        kinds = optuna.distributions
        kind = kinds.IntDistribution if isinstance(self.low, int) else kinds.FloatDistribution
        return kind(self.low, self.high, log=self.scale == "log")

    def setting(self, drawn: float, untuned: Any) -> Any:
        """A draw as the setting's value: short enough to read, and on the same schedule as the untuned one."""
        if isinstance(self.low, int):
            return drawn
        rounded = float(f"{drawn:.3g}")
        value = min(max(round(1 - rounded, 12) if self.scale == "horizon" else rounded, self.low), self.high)
        if isinstance(untuned, Linear) and untuned.start:
            return str(Linear(value, float(f"{value * untuned.end / untuned.start:.3g}")))
        return value


@dataclass(frozen=True)
class Choice:
    values: tuple[Any, ...]

    def __str__(self) -> str:
        return "/".join(str(to_json(value)) for value in self.values)

    def distribution(self, optuna: Any) -> Any:
        return optuna.distributions.CategoricalDistribution(range(len(self.values)))

    def setting(self, drawn: int, untuned: Any) -> Any:
        return to_json(self.values[drawn])


Space: TypeAlias = dict[str, Range | Choice]

# Floats only, so that all trials share one compiled program, and each costs about the same time.
BUILT_IN: dict[type[Algorithm], Space] = {
    Algorithm: {
        "learning_rate": Range(5e-5, 5e-3, "log"),
        "critic_learning_rate": Range(1e-4, 1e-2, "log"),
        "gamma": Range(0.9, 0.999, "horizon"),
        "gae_lambda": Range(0.7, 0.99, "horizon"),
        "trace_decay": Range(0.5, 0.99, "horizon"),
        "ent_coef": Range(1e-5, 5e-2, "log"),
        "log_std_init": Range(-2.0, 0.5),
        "clip_range": Range(0.1, 0.4),
        "adaptive_kl": Range(0.003, 0.05, "log"),
        "beta": Range(0.3, 10.0, "log"),
    },
    PolicyGradient: {"learning_rate": Range(2e-5, 1e-2, "log")},
    A2C: {"gae_lambda": Range(0.8, 1.0)},
    TRPO: {"learning_rate": Range(1e-4, 1e-2, "log"), "target_kl": Range(0.002, 0.05, "log")},
    OffPolicy: {
        "learning_rate": Range(1e-4, 5e-3, "log"),
        "tau": Range(0.002, 0.1, "log"),
        "ent_coef": Range(1e-3, 0.5, "log"),
        "ent_coef_init": Range(1e-3, 0.3, "log"),
        "noise_std": Range(0.05, 0.5),
        "target_policy_noise": Range(0.05, 0.4),
    },
}


def space_for(plan: Plan, fixed: Collection[str], search: Mapping[str, Any], only: Collection[str] | None) -> Space:
    """The built-in ranges, but for the settings that the user has fixed; then the user's own."""
    declared = {name: each for name, each in plan.algorithm.declarations().items() if name not in CODE_SETTINGS}
    own = {_keyword(name): ranges for name, ranges in search.items()}
    refuse_unknown(own, declared, plan.algorithm.name)
    if both := [name for name in own if name in fixed]:
        raise UsageError(f"{both[0]} is both given a value and searched. Leave one out.")
    space = {name: ranges for name, ranges in _built_in(plan).items() if name not in fixed}
    space |= {name: _read(declared[name], ranges) for name, ranges in own.items()}
    wanted = [_keyword(name) for name in only or space]
    for name in wanted:
        if name not in space:
            advice = "Give its range with search." if name in declared else suggest(name, space)
            raise UsageError(f"only names {name!r}, which has no range. {advice}")
    if not wanted:
        raise UsageError(
            "Every setting that has a range is fixed, so there is nothing to search. Free one, or add one."
        )
    return {name: ranges for name, ranges in space.items() if name in wanted}


def _built_in(plan: Plan) -> Space:
    algorithm = plan.algorithm
    space: Space = {}
    for family, ranges in BUILT_IN.items():
        space |= ranges if isinstance(algorithm, family) else {}
    values, idle = algorithm.values(), set(algorithm.inert(plan.source.spaces))
    if values.get("adaptive_kl"):
        idle.add("beta")  # only its first value
    # What is off or automatic stays so; but a critic's rate of None only means that it is the actor's.
    usable = {name for name, value in values.items() if isinstance(value, float | Linear)}
    usable |= values.keys() & {"critic_learning_rate"}
    return {name: ranges for name, ranges in space.items() if name in usable - idle}


def _read(declared: Declaration, given: Any) -> Range | Choice:
    """A range, as `LOW..HIGH[:SCALE]` or a tuple; or choices, as `A/B/C` or a list."""
    if isinstance(given, str):
        match = RANGE.fullmatch(given.strip())
        given = tuple(filter(None, match.groups())) if match else given.split("/")
    if isinstance(given, list) and len(given) > 1:
        return Choice(tuple(dict.fromkeys(map(declared.check, given))))
    if not isinstance(given, tuple) or len(given) not in (2, 3):
        raise UsageError(
            f"The search for {declared.name} must be a range, such as 0.1..0.4 or 1e-5..1e-2:log, or choices, such "
            f"as 32/64/128; in Python, a tuple (low, high) or a list. Got {given!r}."
        )
    low, high, scale = declared.check(given[0]), declared.check(given[1]), (*given, "linear")[2]
    if not type(low) is type(high) in (int, float) or low >= high:
        raise UsageError(f"The range of {declared.name} must rise from one number to another; got {low} to {high}.")
    if not {"linear": True, "log": low > 0, "horizon": isinstance(high, float) and high < 1}.get(scale):
        raise UsageError(
            f"{declared.name} cannot have the scale {scale!r} from {low} to {high}. A scale is linear, log (for "
            "numbers above 0) or horizon (for numbers below 1)."
        )
    return Range(low, high, scale)


def _keyword(name: str) -> str:
    return name.strip().lower().replace("-", "_")
