"""Sorts runs into variants and environments, and names them."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from plaudit.studies.reports.runs import LoggedRun

MOST_SETTINGS_IN_A_NAME = 3  # beyond this, a name has only those needed to tell it from the others

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Grid:
    variants: list[str]
    envs: list[str]
    cells: dict[tuple[str, str], list[LoggedRun]]  # by variant and environment: a run for each seed
    repeats: list[tuple[str, str, LoggedRun]]  # further runs of those seeds, which are no new evidence

    @property
    def runs(self) -> list[LoggedRun]:
        return [run for runs in self.cells.values() for run in runs]

    @cached_property
    def floors(self) -> dict[str, float]:
        """The lowest return that any run has logged on each environment, in training or evaluation."""
        logged: dict[str, list[Any]] = defaultdict(list)
        for (_, env), runs in self.cells.items():
            logged[env] += [run.columns.get(column, []) for run in runs for column in ("return", "eval_return")]
        pooled = {env: np.concatenate(returns) for env, returns in logged.items()}
        return {env: float(np.nanmin(returns)) for env, returns in pooled.items() if np.isfinite(returns).any()}

    def on(self, env: str) -> dict[str, list[LoggedRun]]:
        return {variant: self.cells[variant, env] for variant in self.variants if (variant, env) in self.cells}


def arrange(runs: Sequence[LoggedRun]) -> Grid:
    env_of = _name_envs(runs)
    variant_of = _name_variants(runs, env_of)

    def place(run: LoggedRun) -> tuple[Any, ...]:
        order = (0, run.variant.order) if run.variant else (1, 0)
        return order, variant_of[run], env_of[run], run.seed, not run.finished, -run.steps

    seeds: dict[tuple[str, str], dict[int, LoggedRun]] = defaultdict(dict)
    repeats = []
    for run in sorted(runs, key=place):
        cell = variant_of[run], env_of[run]
        if seeds[cell].setdefault(run.seed, run) is not run:
            repeats.append((*cell, run))
    cells = {cell: list(by_seed.values()) for cell, by_seed in seeds.items()}
    return Grid(list(dict.fromkeys(variant for variant, _ in cells)), sorted(set(env_of.values())), cells, repeats)


def differing_settings(runs: Sequence[LoggedRun]) -> list[str]:
    names = dict.fromkeys(name for run in runs for name in run.settings)
    return [name for name in names if any(run.settings.get(name) != runs[0].settings.get(name) for run in runs)]


def spell(value: Any) -> str:
    """A setting's value as a flag would give it."""
    if isinstance(value, dict):
        return " ".join(f"{key}={spell(value[key])}" for key in sorted(value))
    if isinstance(value, list):
        return ",".join(map(spell, value)) or "none"
    return value if isinstance(value, str) else "none" if value is None else json.dumps(value)


def _group(runs: Iterable[LoggedRun], key: Callable[[LoggedRun], Key]) -> dict[Key, list[LoggedRun]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return groups


def _name_envs(runs: Sequence[LoggedRun]) -> dict[LoggedRun, str]:
    """Other arguments make another environment, unless they are what named variants differ in."""
    names: dict[LoggedRun, str] = {}
    for env, group in _group(runs, lambda run: run.env).items():
        kwargs = {run: spell(run.settings["env_kwargs"] or {}) for run in group}
        uses = {(run.variant and run.variant.name, kwargs[run]) for run in group}
        variants = {variant for variant, _ in uses}
        is_one_env = len(set(kwargs.values())) == 1 or (None not in variants and len(uses) == len(variants))
        names |= {run: env if is_one_env else f"{env} {kwargs[run]}".strip() for run in group}
    return names


def _name_variants(runs: Sequence[LoggedRun], env_of: dict[LoggedRun, str]) -> dict[LoggedRun, str]:
    """The variant's name or else the algorithm's, and the settings in which namesakes differ on one environment.

    Settings that differ only between environments, as presets do, make no new variant.
    """
    names = {}
    for stem, namesakes in _group(runs, lambda run: run.variant.name if run.variant else run.algorithm).items():
        by_env = _group(namesakes, env_of.__getitem__).values()
        rivals = [group for group in by_env if len({(run.variant or run).folder for run in group}) > 1]
        keys = list(dict.fromkeys(key for group in rivals for key in _telling_settings(group)))
        for run in namesakes:
            names[run] = " ".join([stem, *(f"{key}={spell(run.settings.get(key))}" for key in keys)])
    return names


def _telling_settings(runs: Sequence[LoggedRun]) -> list[str]:
    def kinds(keys: list[str]) -> int:
        return len({tuple(spell(run.settings.get(key)) for key in keys) for run in runs})

    differing = differing_settings(runs)
    if len(differing) <= MOST_SETTINGS_IN_A_NAME:
        return differing
    needed: list[str] = []
    for key in differing:
        if kinds([*needed, key]) > kinds(needed):
            needed.append(key)
    return needed
