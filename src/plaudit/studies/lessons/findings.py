"""The numbers of a lesson."""

from dataclasses import dataclass

from plaudit.core.errors import UsageError
from plaudit.studies.lessons.estimators import LAMBDAS, Estimator
from plaudit.studies.lessons.exact import Solution
from plaudit.studies.lessons.update import Update

# Each weight's symbol, and what it is.
WEIGHTS = {
    "return": ("G", "the return (reinforce)"),
    "baseline": ("G − V", "the return less a baseline (reinforce-baseline)"),
    "td-error": ("δ", "the TD error (one-step-ac)"),
    "q": ("Q", "the action's value (q-ac)"),
    "advantage": ("Q − V", "the advantage (q-ac --advantage)"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    poor: Solution  # the policy that acts at random
    studied: Solution  # the one whose gradient is estimated
    optimal: Solution
    estimators: list[Estimator]
    exact_update: Update
    sampled_update: Update
    epsilon: float | None  # None if the studied policy was given
    critic_error: float
    clip_range: float
    episodes: int  # behind each variance
    cut_episodes: int  # those that had not ended at the horizon

    def estimator(
        self, weight: str, critic: str = "exact", *, gae_lambda: float | None = None, discounted: bool = True
    ) -> Estimator:
        for each in self.estimators:
            if (each.weight, each.critic, each.gae_lambda, each.discounted) == (weight, critic, gae_lambda, discounted):
                return each
        raise UsageError(
            f"weight must be one of {', '.join(WEIGHTS)}, or gae with a gae_lambda in {LAMBDAS}; "
            "and critic must be exact or wrong."
        )

    def across_weights(self, critic: str, discounted: bool = True) -> list[Estimator]:
        return [self.estimator(weight, critic, discounted=discounted) for weight in WEIGHTS]

    def across_lambdas(self, critic: str) -> list[Estimator]:
        return [self.estimator("gae", critic, gae_lambda=value) for value in LAMBDAS]

    def best_lambda(self, episodes: int) -> Estimator:
        """The GAE that errs least with the wrong critic, for a batch of this size."""
        return min(self.across_lambdas("wrong"), key=lambda estimator: estimator.error(episodes))
