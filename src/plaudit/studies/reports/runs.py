"""Finds run folders, and reads what each has logged so far."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from plaudit.core.errors import FileError
from plaudit.storage.atomic import reading
from plaudit.storage.metrics_file import read_metrics
from plaudit.storage.run_folder import RunFolder
from plaudit.storage.versions import damaged

LAST_EPISODES = 100  # the PPO paper scores a run by this many
LEARNING_OPTIONS = "steps", "target", "start_from", "ignore_keys", "env_kwargs"  # those that change what is learnt
MALFORMED = KeyError, TypeError, ValueError, OverflowError, RecursionError


class Variant(NamedTuple):
    """What a variant.json says of the runs beneath it."""

    name: str
    order: int
    folder: Path


@dataclass(frozen=True, eq=False)
class LoggedRun:
    """One seed. A value that is missing or not finite is NaN."""

    folder: Path
    variant: Variant | None
    algorithm: str
    env: str
    seed: int
    settings: dict[str, Any]
    columns: dict[str, np.ndarray]
    diverged: bool = False

    def last(self, column: str) -> float | None:
        values = self.columns.get(column, np.empty(0))
        return float(values[-1]) if len(values) and np.isfinite(values[-1]) else None

    @cached_property
    def steps(self) -> int:
        return int(self.last("steps") or 0)

    @cached_property
    def finished(self) -> bool:
        target, evaluation = self.settings["target"], self.last("eval_return")
        is_on_target = target is not None and evaluation is not None and evaluation >= float(f"{target:.6g}")
        return self.steps >= self.settings["steps"] or is_on_target

    @property
    def is_over(self) -> bool:
        return self.finished or self.diverged

    @property
    def evaluation(self) -> float | None:
        """The closing one."""
        return self.last("eval_return") if self.finished else None

    @cached_property
    def training_return(self) -> float | None:
        """The mean over the fewest last rows that hold 100 episodes."""
        if not {"episodes", "return"} <= self.columns.keys():
            return None
        episodes, returns = self.columns["episodes"][::-1], self.columns["return"][::-1]
        episodes = np.where((episodes > 0) & np.isfinite(returns), episodes, 0)
        episodes[np.cumsum(episodes) - episodes >= LAST_EPISODES] = 0
        return float(np.average(np.nan_to_num(returns), weights=episodes)) if episodes.any() else None


def find_runs(roots: Sequence[Path]) -> tuple[list[LoggedRun], list[str]]:
    """The runs at any depth, and a sentence on each file that cannot be read."""
    runs: list[LoggedRun] = []
    problems: list[str] = []

    @cache
    def variant_above(path: Path) -> Variant | None:
        try:
            if os.path.exists(path / "variant.json"):
                return _read_variant(path / "variant.json")
        except FileError as error:
            problems.append(str(error))
        return None if path == path.parent else variant_above(path.parent)

    for folder in _candidates(roots, problems):
        try:
            runs += _read_runs(folder, variant_above(Path(os.path.abspath(folder.path))))
        except FileError as error:
            # Other programs have files of these names too, but not both and not beside a policy.
            if sum(map(os.path.exists, [folder.config, folder.metrics, folder.policy, folder.checkpoint])) > 1:
                problems.append(str(error))
    return runs, problems


def _candidates(roots: Sequence[Path], problems: list[str]) -> Iterator[RunFolder]:
    def note(error: OSError) -> None:
        problems.append(f"Cannot read {error.filename}: {error.strerror}.")

    seen = set()
    for root in roots:
        for path, folders, files in os.walk(root, onerror=note, followlinks=True):
            real = os.path.realpath(path)
            folders[:] = [] if real in seen else sorted(folders)
            if real not in seen and {"config.json", "metrics.csv"}.intersection(files):
                yield RunFolder(os.path.join(os.curdir, path))  # so that a folder called ~ is not taken for home
            seen.add(real)


def _read_runs(folder: RunFolder, variant: Variant | None) -> list[LoggedRun]:
    config = folder.read_config()
    try:
        options, seeds = config["run"], [int(seed) for seed in config["seeds"]]
        algorithm, env = str(config["algorithm"]), str(config["env_name"])
        settings = {"algorithm": algorithm, **config["settings"], **{key: options.get(key) for key in LEARNING_OPTIONS}}
        settings["steps"] = int(settings["steps"])
        settings["target"] = None if settings["target"] is None else float(settings["target"])
        settings["env_kwargs"] = dict(settings["env_kwargs"] or {}) or None
        if algorithm == "a3c":  # elsewhere workers change only the speed
            settings["n_workers"] = options.get("n_workers")
        if options.get("seeds") is None:
            (seed,) = seeds
            logged = _read_columns(folder.metrics), os.path.exists(folder.diverged)
            return [LoggedRun(folder.path, variant, algorithm, env, seed, settings, *logged)]
    except (*MALFORMED, AttributeError) as error:
        raise damaged(folder.config, repr(error)) from error
    # The seeds of a larger run are found in their own folders, once they have begun.
    waiting = {seed: path for seed in seeds if not os.path.exists(path := folder.seed_folder(seed).path)}
    return [LoggedRun(path, variant, algorithm, env, seed, settings, {}) for seed, path in waiting.items()]


def _read_columns(path: Path) -> dict[str, np.ndarray]:
    rows = read_metrics(path) if os.path.exists(path) else []
    if not rows:
        return {}
    try:
        values = np.array([[row[name] for name in rows[0]] for row in rows], float)
    except MALFORMED as error:
        raise damaged(path, "a row is cut short, or holds too large a number") from error
    columns = dict(zip(rows[0], np.where(np.isfinite(values), values, np.nan).T, strict=True))
    if "steps" not in columns or not (np.diff(columns["steps"], prepend=-1) > 0).all():
        raise damaged(path, "it has no column of steps that rise")
    return columns


def _read_variant(path: Path) -> Variant:
    with reading(path):
        text = path.read_text(encoding="utf-8-sig")
    try:
        facts = json.loads(text)
        return Variant(str(facts["name"]), int(facts.get("order", 0)), path.parent)
    except MALFORMED as error:
        raise damaged(path, 'it should read {"name": "...", "order": 0}') from error
