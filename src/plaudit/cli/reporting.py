"""The subcommands that write a page."""

import plaudit
from plaudit.cli.arguments import EnvKwargs, parse_env_kwargs


def report(
    folder: str, /, *folders: str, out: str | None = None, measure: str | None = None, figures: str | None = None
) -> None:
    """Compare runs, finished or not, in one page and one table: report.html and results.csv.

    Args:
        folder: A run, a study, or a folder that holds them at any depth.
        folders: More of those.
        out: The folder to write in. By default the one given, or report/ if there are several.
        measure: What scores a run: evaluation or training. By default the closing evaluation, if every
            finished run has one.
        figures: png, svg or pdf, to also save the charts, in figures/ beside the page.
    """
    result = plaudit.report(folder, *folders, out=out, measure=measure, figures=figures)
    print(f"{result.summary()}\n\nsaved in {result.path}")


def explain(
    env: str,
    /,
    *,
    out: str = "lesson",
    figures: str | None = None,
    env_kwargs: EnvKwargs = None,
    gamma: str | None = None,
    epsilon: str | None = None,
    critic_error: str | None = None,
    clip_range: str | None = None,
    episodes: str | None = None,
    seed: str | None = None,
) -> None:
    """Show why policy gradient methods differ, on a task that can be solved exactly.

    Args:
        env: FrozenLake-v1, CliffWalking-v1, Taxi-v4, or module:Id-v0 with a transition table like theirs.
        out: The folder for lesson.html. An earlier lesson there is replaced.
        figures: png, svg or pdf, to also save the charts, in figures/ beside the page.
        gamma: The discount: 0.95 by default, and at most 0.999.
        epsilon: How often the policy that is studied acts at random, and not optimally. By default 0.5.
        critic_error: The size of the wrong critic's errors, in standard deviations of Q. By default 0.3.
        clip_range: The epsilon of L^CLIP. By default 0.2.
        episodes: How many episodes each variance rests on. By default about 200,000 steps' worth.
        seed: The seed of those episodes and of the critic's errors.
    """
    flags = {"gamma": gamma, "epsilon": epsilon, "critic_error": critic_error, "clip_range": clip_range}
    flags |= {"episodes": episodes, "seed": seed}
    settings = {name: value for name, value in flags.items() if value is not None}
    lesson = plaudit.explain(env, out=out, figures=figures, env_kwargs=parse_env_kwargs(env_kwargs), **settings)
    print(f"{lesson.summary()}\n\nsaved in {lesson.path}")
