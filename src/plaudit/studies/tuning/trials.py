"""The record of a search's trials, and Optuna's choice of the next."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from plaudit.core.errors import UsageError, import_extra
from plaudit.storage.json_files import read_json, write_json
from plaudit.storage.versions import damaged
from plaudit.studies.continuity import differences, inheritance
from plaudit.studies.study_folder import require_unused
from plaudit.studies.tuning.pruning import Returns
from plaudit.studies.tuning.spaces import Space
from plaudit.training.plan import Plan

LOGBOOK = "search.json"


@dataclass
class Trial:
    number: int
    drawn: dict[str, Any]  # as Optuna knows the settings
    settings: dict[str, Any]
    hurdles: Returns
    # refused: the settings cannot work together. A trial that failed is tried again when the search is.
    state: Literal["running", "complete", "pruned", "diverged", "refused", "failed"] = "running"
    score: float | None = None  # the mean over its seeds of the closing evaluation
    returns: Returns = field(default_factory=list)
    message: str = ""

    @property
    def merit(self) -> tuple[float, float]:
        """Where scores tie, as at an environment's ceiling, the trial that learnt sooner is better."""
        return -math.inf if self.score is None else self.score, sum(value or 0 for value in self.returns)


class Logbook:
    """search.json. It refuses to mix trials that were not of the same task, seeds and space."""

    def __init__(self, folder: Path, plan: Plan, space: Space) -> None:
        self._path = folder / LOGBOOK
        self._definition = {"untuned": plan.config(), "space": {name: str(ranges) for name, ranges in space.items()}}
        self.trials: list[Trial] = []
        if not self._path.exists():
            require_unused(folder, "search", "trials", "check", "tuned.yaml")
            return
        stored = read_json(self._path)
        try:
            self.trials = [Trial(**trial) for trial in stored["trials"]]
            changes = differences(stored["untuned"], plan.config(), self._path) or self._other_change(stored)
        except (KeyError, TypeError) as error:
            raise damaged(self._path, error) from error
        if changes:
            raise UsageError(f"The search in {folder} has changed: {changes}. Put that back, or choose another folder.")
        self._definition["untuned"] = stored["untuned"]  # which names the release that began the search

    def save(self) -> None:
        write_json(self._path, self._definition | {"trials": [asdict(trial) for trial in self.trials]})

    def _other_change(self, stored: Mapping[str, Any]) -> str:
        old, new = ({"seeds": each["untuned"]["seeds"], **each["space"]} for each in (stored, self._definition))
        changed = [name for name in old | new if old.get(name) != new.get(name)]
        return "; ".join(f"{name} was {old.get(name, 'fixed')} and is now {new.get(name, 'fixed')}" for name in changed)


def inherited_by_search(folder: Path, untuned: Plan) -> dict[str, Any]:
    path = folder / LOGBOOK
    stored = read_json(path).get("untuned") if path.exists() else None
    if not isinstance(stored, dict):
        return {}
    return inheritance(f"The search in {folder}", stored.get("plaudit_version"), stored, untuned.config(), path)


def draw(space: Space, known: Sequence[Trial], seed: int, number: int) -> dict[str, Any]:
    """The next point. It depends on these arguments alone, so no state of Optuna's has to be stored."""
    optuna = import_extra("optuna", "tune")
    distributions = {name: ranges.distribution(optuna) for name, ranges in space.items()}
    sampler_seed = int(np.random.SeedSequence([seed, number]).generate_state(1)[0])
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        sampler = optuna.samplers.TPESampler(seed=sampler_seed)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        # The sampler looks only at the order of the values, so ranks lose nothing, and give every trial a place.
        for rank, trial in enumerate(sorted(known, key=_standing)):
            study.add_trial(optuna.trial.create_trial(params=trial.drawn, distributions=distributions, value=rank))
        return study.ask(distributions).params
    finally:
        optuna.logging.set_verbosity(verbosity)


def _standing(trial: Trial) -> tuple[float, ...]:
    """Complete trials by merit; below them the pruned, by how far they got; and last those with no result."""
    score, learning = trial.merit
    return score, len(trial.returns), learning
