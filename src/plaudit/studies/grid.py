"""A study's grid: a plan for each variant on each environment, all checked before anything starts."""

import dataclasses
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from plaudit.algorithms import ALGORITHMS, Algorithm, fold_name
from plaudit.core.errors import UsageError, suggest
from plaudit.core.options import RunOptions
from plaudit.core.settings import to_json
from plaudit.studies.execution.tasks import with_options
from plaudit.training.api import settings_in
from plaudit.training.plan import Plan, algorithm_class, resolve
from plaudit.training.sources import source_of

# Presets give each algorithm a number of steps of its own, which would not be a fair comparison.
STUDY_DEFAULTS = {"steps": RunOptions.steps, "seeds": 5}
A3C_WORKERS = 2


@dataclass(frozen=True)
class CellPlan(Plan):
    env_name: str = ""  # the study's name for the environment, by which a report groups runs

    def config(self, seed: int | None = None) -> dict[str, Any]:
        return super().config(seed) | {"env_name": self.env_name}


class Cell(NamedTuple):
    variant: str
    env: str
    plan: Plan
    replan: Callable[[Mapping[str, Any]], Plan] | None = None  # with other settings beneath the user's own

    @property
    def subject(self) -> str:
        return f"{self.variant} on {self.env}"


@dataclass(frozen=True)
class Grid:
    """Settings by name. Each layer outranks the one before: shared, an environment's, a variant's, overrides."""

    shared: dict[str, Any]
    envs: dict[str, dict[str, Any]]
    variants: dict[str, dict[str, Any]]
    overrides: dict[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, variants: Any, envs: Any, shared: Mapping[str, Any]) -> "Grid":
        """From one, a list, or a mapping of names to either the things themselves or their settings."""
        return cls(dict(shared), _named(envs, "env", shared), _named(variants, "algorithm", shared))

    def cells(self, only: str | list[str] | None = None) -> list[Cell]:
        """Environment by environment, so that variants can be compared early on, and share their programs."""
        only = [only] if isinstance(only, str) else only or list(self.variants)
        for name in only:
            if name not in self.variants:
                raise UsageError(f"The study has no variant {name!r}. {suggest(name, self.variants)}")
        return [self._cell(variant, env) for env in self.envs for variant in self.variants if variant in only]

    def _cell(self, variant: str, env: str) -> Cell:
        below, above = self.shared | self.envs[env], self.variants[variant] | self.overrides

        def plan_over(defaults: Mapping[str, Any]) -> Plan:
            return plan_of({**STUDY_DEFAULTS, **defaults}, {"env": env} | below, above, env)

        try:
            if "env" in self.shared | above:
                raise UsageError("env belongs only in an entry of envs, so that all variants meet the same ones.")
            # As in [envs.CartPole-v1] or [variants.ppo], a name can say what is meant.
            if fold_name(variant) in ALGORITHMS:
                below["algorithm"] = variant
            return Cell(variant, env, plan_over({}), plan_over)
        except UsageError as error:
            raise UsageError(f"{variant} on {env}: {error}") from error.__cause__


def plan_of(defaults: Mapping[str, Any], below: Mapping[str, Any], above: Mapping[str, Any], env_name: str) -> Plan:
    """The plan of a worker that has one core. A `config` file comes before `below`, and an object's keywords after."""
    given = {**below, **above}
    if "algorithm" not in given:
        raise UsageError("It is not said which algorithm to use. Give algorithm among its settings.")
    if misplaced := sorted(given.keys() & {"out", "quiet", "callback", "jobs", "cluster"}):
        raise UsageError(f"{misplaced[0]} cannot be set for a run that is one of many. Leave it out.")
    algorithm, env, config = given["algorithm"], given["env"], given.get("config")
    if not isinstance(config, str | os.PathLike | None):
        raise UsageError(f"config must be the path of a file; got {config!r}.")
    from_file = _without(settings_in(config, algorithm, env), "seed", "seeds")  # a run's config.json has its own
    ours = "algorithm", "env", "config"
    plan = resolve(algorithm, env, {**defaults, **from_file, **_without(below, *ours)}, _without(above, *ours))
    plan.job.learner()  # refuses seeds, or settings of the experience, that cannot work
    if plan.source.copy() is None:
        raise UsageError(f"{plan.source.name} is one object, and each run needs its own. Pass a factory.")
    if plan.options.n_workers is None:
        plan = with_options(plan, n_workers=A3C_WORKERS if plan.algorithm.asynchronous else 0)
    fields = {field.name: getattr(plan, field.name) for field in dataclasses.fields(plan)}
    return CellPlan(**fields, env_name=env_name)


def name_of_env(env: Any, shared: Mapping[str, Any]) -> str:
    return source_of(
        env, shared.get("env_kwargs"), RunOptions(ignore_keys=shared.get("ignore_keys", ())).ignore_keys
    ).name


def _name_of_algorithm(algorithm: Any) -> str:
    given = algorithm.given if isinstance(algorithm, Algorithm) else {}
    return " ".join([algorithm_class(algorithm).name, *(f"{name}={to_json(value)}" for name, value in given.items())])


def _named(things: Any, key: str, shared: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    noun = "environment" if key == "env" else "variant"
    if isinstance(things, Mapping):
        pairs = list(things.items())
    else:
        listed = things if isinstance(things, list | tuple) else [] if things is None else [things]
        pairs = [(name_of_env(each, shared) if key == "env" else _name_of_algorithm(each), each) for each in listed]
    if not pairs:
        raise UsageError(f"A study needs at least one {noun}.")
    named: dict[str, dict[str, Any]] = {}
    for name, thing in pairs:
        if not isinstance(name, str) or not name.strip():
            raise UsageError(f"The name of each {noun} must be some text; got {name!r}.")
        if name in named:
            raise UsageError(f"More than one {noun} is called {name!r}. Give each once, or name them in a mapping.")
        named[name] = dict(thing) if isinstance(thing, Mapping) else {key: thing}
    return named


def _without(settings: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in names}
