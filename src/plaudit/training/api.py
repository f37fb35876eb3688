"""`train` and `resume`."""

import dataclasses
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any, TypeAlias, overload

from plaudit.algorithms import Algorithm, fold_name
from plaudit.core.cluster import Cluster, connect_if_given
from plaudit.core.errors import UsageError, import_extra
from plaudit.runners.choice import open_runner
from plaudit.runners.memory import check_memory
from plaudit.runners.process_tuning import tune_jax
from plaudit.storage.atomic import PathLike
from plaudit.storage.run_folder import RunFolder
from plaudit.training.display import Display, Observer
from plaudit.training.driver import Driver
from plaudit.training.plan import Plan, algorithm_class, resolve
from plaudit.training.results import Callback, Run
from plaudit.training.resuming import plan_again
from plaudit.training.signals import deferred_signals

AlgorithmLike: TypeAlias = str | Algorithm | type[Algorithm]
Callbacks: TypeAlias = Callback | Sequence[Callback] | None


@overload
def train(algorithm: AlgorithmLike, env: Any, *, seeds: int | Sequence[int], **settings: Any) -> list[Run]: ...
@overload
def train(algorithm: AlgorithmLike, env: Any, **settings: Any) -> Run: ...
def train(
    algorithm: AlgorithmLike,
    env: Any,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    cluster: "Cluster | None" = None,
    callback: Callbacks = None,
    quiet: bool = False,
    **settings: Any,
) -> Run | list[Run]:
    """Train an algorithm on an environment.

    Args:
        algorithm: A name such as "ppo", or an object such as `plaudit.PPO(gamma=0.98)`.
        env: A Gymnasium id, a function that makes an environment, an environment or vector environment,
            "envpool:Id", or a JAX environment.
        out: A folder for the run. Without one nothing is written.
        config: A file of settings. Keywords outrank it, and it outranks a preset.
        cluster: A Dask scheduler's address, or a `Client`. Its workers step the environments.
        callback: One function or several, each called with a `Progress` for every row of metrics.
        quiet: Show no progress.
        **settings: The run's (`steps`, `seed`, `seeds`, `target`, ...) and the algorithm's (`gamma`, ...).

    Returns:
        The run; with `seeds`, a list of runs.
    """
    with connect_if_given(cluster) as client:
        plan = make_plan(algorithm, env, config, settings, client)
        return carry_out(plan, None if out is None else RunFolder(out), callback, quiet)


def resume(
    folder: PathLike,
    env: Any = None,
    *,
    steps: int | str | None = None,
    algorithm: AlgorithmLike | None = None,
    cluster: "Cluster | None" = None,
    callback: Callbacks = None,
    quiet: bool = False,
    **settings: Any,
) -> Run | list[Run]:
    """Go on with a run from its last checkpoint.

    `steps` sets a new total, to which schedules stretch, and lifts a `target` unless one is given again.
    A folder holds no code, so pass again an `env`, `algorithm`, `network` or `encoder` of your own.
    Options that don't change what is learnt, such as `save_every` and `n_workers`, may be set anew.
    A folder never names a `cluster`: without one, the run goes on on this machine.
    """
    tune_jax()
    run_folder = RunFolder(folder)
    with closing(run_folder):
        config = run_folder.open()
        plan = plan_again(run_folder, config, env, algorithm, settings | ({} if steps is None else {"steps": steps}))
        with connect_if_given(cluster) as client:
            return carry_out(dataclasses.replace(plan, client=client), run_folder, callback, quiet, is_new=False)


def make_plan(
    algorithm: AlgorithmLike, env: Any, config: PathLike | None, settings: dict[str, Any], client: Any = None
) -> Plan:
    tune_jax()
    return resolve(algorithm, env, settings_in(config, algorithm, env), settings, client)


def settings_in(config: PathLike | None, algorithm: AlgorithmLike, env: Any) -> dict[str, Any]:
    """The settings that a file has for this algorithm and environment."""
    if config is None:
        return {}
    from plaudit.storage.settings_file import read_settings_file  # YAML is slow to import

    from_file = read_settings_file(config, env if isinstance(env, str) else None)
    meant_for = {"algorithm": algorithm_class(algorithm).name, "env": env}
    for key, given in meant_for.items():
        named = from_file.pop(key, None)
        if named is not None and isinstance(given, str) and fold_name(named) != fold_name(given):
            warnings.warn(f"{config} names the {key} {named}; its settings are used for {given}.", stacklevel=4)
    return from_file


def carry_out(
    plan: Plan, folder: RunFolder | None, callback: Callbacks, quiet: bool, is_new: bool = True
) -> Run | list[Run]:
    callbacks = list(callback) if isinstance(callback, Sequence) else [] if callback is None else [callback]
    if not all(map(callable, callbacks)):
        raise UsageError(f"callback must be a function of one Progress, or a list of them; got {callback!r}.")
    if plan.options.tensorboard and folder is None:
        raise UsageError("tensorboard writes into the run's folder. Give one with out=.")
    check_plan(plan)
    with deferred_signals() as signals:
        runs = drive(plan, folder, callbacks, Display(plan, quiet), signals, is_new)
    return runs[0] if plan.options.seeds is None else runs


def check_plan(plan: Plan) -> None:
    """Raise if this machine cannot carry a plan out."""
    if plan.options.tensorboard:
        import_extra("tensorboardX", "tensorboard")
    if plan.eval_episodes:
        plan.evaluation_source  # noqa: B018 - copied now, before training has stepped it
    check_memory(plan.job)


def drive(
    plan: Plan, folder: RunFolder | None, callbacks: list[Callback], observer: Observer, stops: list[int], is_new: bool
) -> list[Run]:
    """Train until the plan is done, a callback says so, or something is added to `stops`."""
    with ExitStack() as stack:
        # The runner comes first, so that a job which cannot start leaves no folder behind.
        runner = stack.enter_context(closing(open_runner(plan.job)))
        if folder and is_new:
            stack.enter_context(closing(folder)).create(plan.config())
        return Driver(plan, runner, folder, callbacks, observer, stops).run()
