"""Checks an environment before training, and says which algorithms fit it."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from plaudit.algorithms import ALGORITHMS
from plaudit.envs.checks import EnvReport, check_env
from plaudit.experience.kinds import Episodes
from plaudit.training.plan import algorithms_that_fit
from plaudit.training.sources import source_of

ANSWERS = {True: "yes", False: "no", None: "not reached"}


@dataclass(repr=False)
class Check(EnvReport):
    algorithms: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        cost = self.seconds_per_step
        facts = {
            "observations": self.spaces.observation,
            "actions": f"{self.spaces.action}{', with masks' if self.spaces.masked else ''}",
            "time limit": f"{self.max_episode_steps:,} steps" if self.max_episode_steps else "none declared",
            "tried": f"{self.steps:,} random steps, in which {self.episodes:,} episodes ended",
            "cost of a step": f"{cost * 1e6:,.0f} µs ({1 / cost:,.0f} a second)" if cost else ANSWERS[None],
            "honours its seed": ANSWERS[self.honours_seed],
            "resumes exactly": ANSWERS[self.replayable],
            "algorithms": ", ".join(self.algorithms),
        }
        lines = [self.name, *(f"  {name:18}{fact}" for name, fact in facts.items())]
        lines += [textwrap.fill(f"problem: {problem}", 100, subsequent_indent="  ") for problem in self.problems]
        return "\n".join(lines if self.problems else [*lines, "No problems found."])


def check(env: Any, *, env_kwargs: Mapping[str, Any] | None = None, ignore_keys: Sequence[str] = ()) -> Check:
    """Step an environment at random for a few seconds. Print the result, or read its `problems`."""
    report = check_env(source_of(env, env_kwargs, tuple(ignore_keys)))
    fitting = algorithms_that_fit(report.spaces)
    if not (report.episodes or report.max_episode_steps):
        fitting = [name for name in fitting if not isinstance(ALGORITHMS[name]().experience(), Episodes)]
    return Check(**vars(report), algorithms=fitting)
