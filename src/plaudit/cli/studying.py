"""The subcommands that train many runs."""

import shlex
from typing import TYPE_CHECKING, Annotated, TypeAlias

from cyclopts import Parameter

import plaudit
from plaudit.cli.arguments import EnvKwargs, Flags, Switch, parse_settings
from plaudit.core.errors import PlauditError
from plaudit.studies.tuning.options import TuneOptions

if TYPE_CHECKING:
    from plaudit.studies.comparing import Study

Several = Parameter(consume_multiple=True, negative="", json_list=False)
Jobs: TypeAlias = Annotated[int | None, Parameter(help="How many worker processes. By default one for each core.")]
Cluster: TypeAlias = Annotated[str | None, Parameter(help="A Dask scheduler's address. Its workers do the training.")]


def compare(
    *algorithms: Annotated[str, Parameter(allow_leading_hyphen=True)],
    env: Annotated[list[str], Several],
    out: str,
    env_kwargs: EnvKwargs = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
    quiet: Switch = False,
) -> None:
    """Train algorithms on environments with several seeds, on all cores, and write a report.

    Takes --seeds (5), --steps (100k) and the other settings of plaudit train, for every run.
    Run it again to go on, or to add seeds, algorithms or environments.

    Args:
        algorithms: Such as: ppo a2c
        env: One Gymnasium id or several.
        out: The study's folder.
        quiet: Show no progress.
    """
    count = next((index for index, word in enumerate(algorithms) if word.startswith("--")), len(algorithms))
    settings = parse_settings(algorithms[count:], env_kwargs)
    _show(plaudit.compare(algorithms[:count], env, out=out, jobs=jobs, cluster=cluster, quiet=quiet, **settings))


def study(
    file: str,
    /,
    *flags: Flags,
    out: str | None = None,
    only: Annotated[list[str] | None, Several] = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
    quiet: Switch = False,
) -> None:
    """Compare the named variants of a study file.

    Settings of plaudit train, such as --seeds and --steps, outrank the file's. Run it again to go on.

    Args:
        file: A TOML, YAML or JSON file with envs, variants and shared settings.
        out: The study's folder. By default runs/ and the file's name.
        only: The variants to run. By default all.
        quiet: Show no progress.
    """
    settings = parse_settings(flags, None)
    _show(plaudit.study(file, out=out, only=only, jobs=jobs, cluster=cluster, quiet=quiet, **settings))


def tune(
    algorithm: str,
    env: str,
    /,
    *flags: Flags,
    out: str | None = None,
    trials: int = TuneOptions.trials,
    search: Annotated[list[str] | None, Several] = None,
    only: Annotated[list[str] | None, Several] = None,
    check_seeds: int = TuneOptions.check_seeds,
    at_once: int | None = None,
    env_kwargs: EnvKwargs = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
    quiet: Switch = False,
) -> None:
    """Search for better settings with Optuna, check them on fresh seeds, and write a file for --config.

    Takes --seeds (3 a trial), --steps, --config and the other settings of plaudit train. A setting that is given
    stays fixed. Run it again to go on, or to add trials.

    Args:
        algorithm: Such as ppo.
        env: A Gymnasium id, module:Id-v0 or envpool:Id.
        out: The search's folder. By default runs/tune-ALGORITHM-ENV.
        trials: How many sets of settings to try, in all.
        search: Ranges to add or change, as in gamma=0.9..0.999 learning_rate=1e-5..1e-2:log n_steps=32/64/128
        only: Search just these settings.
        check_seeds: Fresh seeds on which the winner meets the untuned settings.
        at_once: Trials that may be under way together. By default 8, or a quarter of the trials if that is more.
        quiet: Show no progress.
    """
    settings = parse_settings(flags, env_kwargs)
    settings |= {"trials": trials, "check_seeds": check_seeds, "at_once": at_once}
    space = {name: ranges for name, _, ranges in (each.partition("=") for each in search or ())}
    settings |= {"out": out, "jobs": jobs, "cluster": cluster, "quiet": quiet}
    result = plaudit.tune(algorithm, env, search=space, only=only, **settings)
    print(result)
    command = shlex.join(["plaudit", "train", algorithm, env, "--config", str(result.file)])
    print(f"saved in {result.folder}; to use the winner: {command}")
    _fail_if(result.failures)


def _show(result: "Study") -> None:
    print(result.report.summary())
    print(f"saved in {result.folder}; open {result.report.path}")
    _fail_if(result.failures)


def _fail_if(failures: list[str]) -> None:
    if failures:
        listed = "\n".join(f"  {failure}" for failure in failures)
        raise PlauditError(f"These runs failed. The rest are kept, and the same command tries these again.\n{listed}")
