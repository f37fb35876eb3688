"""The subcommands that train."""

import contextlib
import statistics
import textwrap
from typing import TYPE_CHECKING, Any

from cyclopts import App

from plaudit.cli.arguments import EnvKwargs, Flags, Switch, parse_settings
from plaudit.core.cluster import connect_if_given
from plaudit.core.options import RunOptions
from plaudit.core.settings import Settings

if TYPE_CHECKING:
    from plaudit.training.results import Run


def train(
    algorithm: str,
    env: str,
    /,
    *flags: Flags,
    out: str | None = None,
    config: str | None = None,
    cluster: str | None = None,
    env_kwargs: EnvKwargs = None,
    quiet: Switch = False,
) -> None:
    """Train an algorithm on an environment.

    Args:
        algorithm: reinforce, reinforce-baseline, one-step-ac, q-ac, a2c, a3c, trpo, ppo, ppo-penalty, ddpg,
            td3 or sac.
        env: A Gymnasium id, module:Id-v0 or envpool:Id.
        out: The run's folder. By default a new one in runs/.
        config: A file of settings: YAML, TOML, JSON, a run's config.json, or RL Zoo's hyperparameters.
        cluster: The address of a Dask scheduler, whose workers then step the environments.
        quiet: Show no progress.
    """
    settings = parse_settings(flags, env_kwargs)
    from plaudit.storage.run_folder import RunFolder, fresh_folder
    from plaudit.training.api import carry_out, make_plan

    with connect_if_given(cluster) as client:
        plan = make_plan(algorithm, env, config, settings, client)
        path = fresh_folder("runs", f"{plan.algorithm.name}-{plan.source.name}") if out is None else out
        folder = RunFolder(path)
        try:
            _report(carry_out(plan, folder, None, quiet), folder.path, plan.options.target)
        finally:
            if out is None:
                with contextlib.suppress(OSError):
                    folder.path.rmdir()  # succeeds only if the run never began


def resume(
    folder: str, /, *flags: Flags, steps: str | None = None, cluster: str | None = None, quiet: Switch = False
) -> None:
    """Go on with a run from its last checkpoint.

    Options that do not change what is learnt, such as --save-every and --n-workers, may be set anew.

    Args:
        folder: The run's folder.
        steps: A new total, to extend the run. Schedules stretch to it.
        cluster: The address of a Dask scheduler. Without one, the run goes on on this machine.
        quiet: Show no progress.
    """
    settings = parse_settings(flags, None)
    from plaudit.storage.run_folder import RunFolder
    from plaudit.training import api

    result = api.resume(folder, steps=steps, cluster=cluster, quiet=quiet, **settings)
    _report(result, folder, RunFolder(folder).read_config()["run"]["target"])


def show_training_help(app: App, arguments: list[str]) -> int:
    app.help_print(["train"])
    print(_describe("Options of any run", RunOptions, "env_kwargs"))
    if arguments[0].startswith("-"):
        print("For an algorithm's own settings, such as --gamma: plaudit train ALGORITHM --help")
    else:
        from plaudit.algorithms import algorithm_named
        from plaudit.policies.architecture import CODE_SETTINGS

        kind = algorithm_named(arguments[0])
        print(_describe(f"Settings of {kind.name} (a preset may change the defaults)", kind, *CODE_SETTINGS))
    return 0


def _describe(title: str, kind: type[Settings], *hidden: str) -> str:
    lines = [f"{title}:"]
    for name, declared in kind.declarations().items():
        if name not in hidden:
            text = f"{declared.help} [{declared.shown}]"
            flag = f"  --{name.replace('_', '-')}  "
            lines.append(textwrap.fill(text, 100, initial_indent=f"{flag:30}", subsequent_indent=" " * 30))
    return "\n".join(lines) + "\n"


def _report(result: "Run | list[Run]", folder: Any, target: float | None) -> None:
    runs = result if isinstance(result, list) else [result]
    for run in runs:
        line = f"seed {run.seed}: {run.steps:,} steps in {run.seconds:.1f} s"
        if run.evaluation:
            line += f"; {run.evaluation}"
        if target is not None:
            line += f"; target {target:g} {'reached' if run.reached_target else 'not reached'}"
        print(line)
    means = [run.evaluation.mean for run in runs if run.evaluation]
    if len(means) > 1:
        print(f"median of {len(means)} seeds: {statistics.median(means):.5g}")
    print(f"saved in {folder}")
