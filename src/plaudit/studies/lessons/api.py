"""`explain`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from plaudit.core.errors import UsageError
from plaudit.core.settings import Settings, setting
from plaudit.storage.atomic import PathLike
from plaudit.studies.lessons.episodes import horizon_of, play
from plaudit.studies.lessons.estimators import measure_estimators
from plaudit.studies.lessons.exact import Solution, improved_to_optimal
from plaudit.studies.lessons.lesson import Lesson
from plaudit.studies.lessons.task import Task, is_distribution, read_task
from plaudit.studies.lessons.update import BATCH_EPISODES, exact_update, sampled_update
from plaudit.studies.lessons.weights import exact_critic, wrong_critic
from plaudit.studies.pages.output import figure_kind, page_path

USUAL_STEPS, MOST_STEPS = 200_000, 3_000_000  # over all sampled episodes
USUAL_ACTIONS = 8  # with more, each step takes more memory
FEWEST_USUAL_EPISODES, MOST_USUAL_EPISODES = 200, 20_000


class LessonOptions(Settings):
    gamma: float = setting(0.95, "The discount.", above=0, at_most=0.999)
    epsilon: float = setting(0.5, "How often the studied policy acts at random.", at_least=1e-6, at_most=1)
    critic_error: float = setting(0.3, "The wrong critic's error, in deviations of Q.", at_least=0, at_most=1e6)
    clip_range: float = setting(0.2, "ε of L^CLIP.", above=0)
    episodes: int | None = setting(None, "Episodes behind each variance.", at_least=2)
    seed: int = setting(0, "The seed of the episodes and of the critic's errors.", at_least=0)


def explain(
    env: Any,
    *,
    out: PathLike | None = None,
    figures: str | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    policy: Any = None,
    **settings: Any,
) -> Lesson:
    """Solve a finite task exactly, and measure each estimate of the policy gradient against the true one.

    Args:
        env: A Gymnasium id, an environment or a function that makes one. It needs a transition table,
            `unwrapped.P`, and a start distribution, `unwrapped.initial_state_distrib`.
        out: The folder for lesson.html. Without one nothing is written.
        figures: "png", "svg" or "pdf", to also save the charts, in `figures` beside the page.
        env_kwargs: Arguments for the environment.
        policy: The probabilities of the policy to study, as [states, actions]. By default it is the optimal
            one, but acts at random with probability `epsilon`.
        **settings: `gamma` (0.95), `epsilon` (0.5), `critic_error` (0.3), `clip_range` (0.2), `episodes`, `seed`.
    """
    options = LessonOptions(**settings)
    if policy is not None and "epsilon" in settings:
        raise UsageError("epsilon would do nothing, because a policy is given. Leave one of them out.")
    if figures is not None and out is None:
        raise UsageError("figures are saved beside the page. Give a folder with out=.")
    kind = None if figures is None else figure_kind(figures)
    page = None if out is None else page_path(out, "lesson.html")

    task = read_task(env, env_kwargs)
    with jax.enable_x64(True), jax.default_device("cpu"):
        lesson = _work_out(task, options, None if policy is None else _checked(policy, task), page)
    if page:
        lesson.save(page)
        if kind:
            lesson.save_figures(page.with_name("figures"), kind)
    return lesson


def _work_out(task: Task, options: LessonOptions, policy: np.ndarray | None, page: Path | None) -> Lesson:
    poor = Solution(task, options.gamma, np.full(task.shape, 1 / task.shape[1]))
    optimal = improved_to_optimal(poor)
    mixture = options.epsilon * poor.policy + (1 - options.epsilon) * optimal.policy
    studied = Solution(task, options.gamma, mixture if policy is None else policy)
    if not studied.gradient.any():
        raise UsageError(
            f"The policy gradient of {task.name} is zero, so there is nothing to estimate: no choice changes the "
            "return. Check that a reward can be reached from the start, or raise gamma."
        )

    # Apart, so that the number of episodes changes neither the critic nor the update.
    for_critic, for_episodes, for_batch = np.random.default_rng(options.seed).spawn(3)
    critics = {"exact": exact_critic(studied), "wrong": wrong_critic(studied, options.critic_error, for_critic)}
    episodes = play(studied, _count_episodes(studied, options.episodes), for_episodes)
    return Lesson(
        poor=poor,
        studied=studied,
        optimal=optimal,
        estimators=list(measure_estimators(studied, critics, episodes)),
        exact_update=exact_update(studied, options.clip_range),
        sampled_update=sampled_update(studied, play(studied, BATCH_EPISODES, for_batch), options.clip_range),
        epsilon=options.epsilon if policy is None else None,
        critic_error=options.critic_error,
        clip_range=options.clip_range,
        episodes=episodes.count,
        cut_episodes=int(episodes.truncated.sum()),
        path=page,
    )


def _count_episodes(studied: Solution, wanted: int | None) -> int:
    length = studied.undiscounted_visits(horizon_of(studied.gamma)).sum()
    cost = length * max(1, studied.task.shape[1] / USUAL_ACTIONS)
    most = max(int(MOST_STEPS / cost), FEWEST_USUAL_EPISODES)
    if wanted and wanted > most:
        raise UsageError(
            f"Episodes here last about {length:,.0f} steps, so {wanted:,} would need too much memory. "
            f"Ask for at most {most:,}."
        )
    return wanted or int(np.clip(USUAL_STEPS / cost, FEWEST_USUAL_EPISODES, MOST_USUAL_EPISODES))


def _checked(policy: Any, task: Task) -> np.ndarray:
    rule = f"policy must be an array of shape {task.shape} whose rows are probabilities above 0 that sum to 1."
    try:
        table = np.array(policy, float)
    except (TypeError, ValueError) as error:
        raise UsageError(rule) from error
    if table.shape != task.shape or not is_distribution(table) or not table.all():
        raise UsageError(rule)
    return table / table.sum(axis=1, keepdims=True)
