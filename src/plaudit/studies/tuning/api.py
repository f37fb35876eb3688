"""`tune`."""

import textwrap
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from plaudit.algorithms import Algorithm
from plaudit.core.errors import PlauditError, UsageError, import_extra
from plaudit.core.settings import to_json
from plaudit.storage.atomic import PathLike, atomic_write
from plaudit.storage.run_folder import lock_folder
from plaudit.studies.comparing import Study, conclude, fill
from plaudit.studies.execution.dispatch import Workers, hire
from plaudit.studies.grid import Cell, name_of_env, plan_of
from plaudit.studies.study_folder import StudyFolder, slug
from plaudit.studies.tuning.options import TuneOptions
from plaudit.studies.tuning.search import Search
from plaudit.studies.tuning.spaces import space_for
from plaudit.studies.tuning.trials import Trial, inherited_by_search
from plaudit.studies.tuning.verdict import verdict_on
from plaudit.training.api import AlgorithmLike
from plaudit.training.plan import Plan

SEEDS_A_TRIAL = 3
CHECK_SEED_SPACING = 100  # the check's seeds start at the next multiple of this
UNTUNED = "untuned"


@dataclass(frozen=True)
class Tuning:
    """What a search found."""

    folder: Path
    file: Path  # for `config=`
    trials: list[Trial]
    winner: Trial
    check: Study  # the winner and the untuned settings, on fresh seeds
    is_better: bool  # whether the check shows that the winner beats the untuned settings
    verdict: str

    @property
    def settings(self) -> dict[str, Any]:
        """The winner's values for the settings that were searched."""
        return self.winner.settings

    @property
    def failures(self) -> list[str]:
        failed = [f"trial {trial.number}: {trial.message}" for trial in self.trials if trial.state == "failed"]
        return failed + self.check.failures

    def __repr__(self) -> str:
        states = ", ".join(f"{count} {state}" for state, count in Counter(trial.state for trial in self.trials).items())
        return "\n".join(
            [
                f"The best of {len(self.trials)} trials ({states}) is trial {self.winner.number}:",
                *(f"  {name}={value}" for name, value in self.settings.items()),
                f"It returned {self.winner.score:.5g} on the seeds that chose it, which flatter it.",
                textwrap.fill(self.verdict, 100),
            ]
        )


def tune(
    algorithm: AlgorithmLike,
    env: Any,
    *,
    out: PathLike | None = None,
    search: Mapping[str, Any] | None = None,
    only: str | list[str] | None = None,
    jobs: int | None = None,
    cluster: Any = None,
    quiet: bool = False,
    **settings: Any,
) -> Tuning:
    """Search for better settings with Optuna, and check the winner against the untuned ones on fresh seeds.

    Called again with the same `out`, it goes on where it stopped, up to `trials` in all.

    Args:
        algorithm: A name or an object, as for `train`.
        env: An id, a factory or a JAX environment.
        out: The search's folder. By default runs/tune-ALGORITHM-ENV.
        search: Ranges to add to the built-in ones, or to put in their place: `(low, high)`, `(low, high, "log")`
            or a list of choices, by the setting's name.
        only: Search just these settings.
        jobs: How many worker processes. By default one for each core.
        cluster: A Dask scheduler's address or a `Client`, whose workers then do the training.
        quiet: Show no progress.
        **settings: The search's `trials` (40), `check_seeds` (10) and `at_once`; and `seeds` (3 a trial), `steps`,
            `config` and whatever else `train` takes. An algorithm's setting that is given here stays fixed.
    """
    import_extra("optuna", "tune")
    options = TuneOptions(**{name: settings.pop(name) for name in TuneOptions.declarations() if name in settings})
    env_name = name_of_env(env, settings)
    defaults = {"seeds": SEEDS_A_TRIAL}

    def plan_with(changes: Mapping[str, Any]) -> Plan:
        return plan_of(defaults, {"algorithm": algorithm, "env": env}, {**settings, **changes}, env_name)

    untuned = plan_with({})
    path = Path("runs", slug(f"tune-{untuned.algorithm.name}-{env_name}")) if out is None else Path(out).expanduser()
    if inherited := inherited_by_search(path, untuned):
        defaults |= inherited
        untuned = plan_with({})
    if untuned.options.target is not None or not untuned.eval_episodes:
        raise UsageError(
            "Trials are judged by an evaluation after all their steps. Leave out target and eval_episodes=0."
        )
    fixed = [*settings, *(algorithm.given if isinstance(algorithm, Algorithm) else ())]
    space = space_for(untuned, fixed, search or {}, [only] if isinstance(only, str) else only)

    with hire(jobs, cluster) as workers, ExitStack() as unlocking:
        unlocking.callback(lock_folder(path, "search").release)
        trials = Search(path, plan_with, space, options).run(workers, quiet)
        winner = max(trials, key=lambda trial: trial.merit)
        if winner.score is None:
            raise PlauditError(f"No trial gave a result. The first {trials[0].state}: {trials[0].message}")
        check, is_better, verdict = _check(path / "check", plan_with, winner, options.check_seeds, workers, quiet)
        _write_settings(path / "tuned.yaml", plan_with(winner.settings), f"Trial {winner.number}. {verdict}")
    return Tuning(path, path / "tuned.yaml", trials, winner, check, is_better, verdict)


def _check(
    path: Path, plan_with: Callable[[Mapping[str, Any]], Plan], winner: Trial, count: int, workers: Workers, quiet: bool
) -> tuple[Study, bool, str]:
    first = (max(plan_with({}).seeds) // CHECK_SEED_SPACING + 1) * CHECK_SEED_SPACING
    variants = {f"trial {winner.number}": winner.settings, UNTUNED: {}}
    plans = {name: plan_with({**changes, "seed": first, "seeds": count}) for name, changes in variants.items()}
    cells = [Cell(name, plan.config()["env_name"], plan) for name, plan in plans.items()]
    with closing(StudyFolder(path)) as folder:
        check = conclude(path, fill(folder, cells, list(variants), workers, quiet))
    if check.failures:
        return check, False, "Runs on fresh seeds failed or diverged, so it is not shown that tuning helped."
    returns = {(row["variant"], row["seed"]): row["return"] for row in check.rows}
    return check, *verdict_on(*([returns[name, seed] for seed in plan.seeds] for name, plan in plans.items()))


def _write_settings(path: Path, plan: Plan, comment: str) -> None:
    """With the preset's values written out, so that the file means the same when presets change."""
    config = plan.config()
    task = {"algorithm": config["algorithm"], "env": config["env"]}
    task |= {name: config["run"][name] for name in ("env_kwargs", "ignore_keys", "start_from", "steps")}
    chosen = {name: to_json(value) for name, value in plan.algorithm.given.items() if not callable(value)}
    document = {name: value for name, value in task.items() if value} | {"preset": False} | chosen
    heading = textwrap.fill(comment, 100, initial_indent="# ", subsequent_indent="# ")
    atomic_write(path, f"{heading}\n{yaml.safe_dump(document, sort_keys=False)}".encode())
