"""The mathematics of actor-critic methods, as pure functions that can be checked by hand.

Arrays are time first, and may be lists. `rewards[t]` is r_{t+1}, the reward for the action taken in s_t.
Objectives are means, to be maximised.
"""

from plaudit.maths.objectives import (
    adapt_beta,
    clip_objective,
    cpi_objective,
    penalty_objective,
    pg_objective,
)
from plaudit.maths.returns import gae, n_step_rewards, returns, standard_advantage, td_errors
from plaudit.maths.statistics import explained_variance, standardize, valid_mean
from plaudit.maths.trust_region import line_search, natural_step

__all__ = [
    "adapt_beta",
    "clip_objective",
    "cpi_objective",
    "explained_variance",
    "gae",
    "line_search",
    "n_step_rewards",
    "natural_step",
    "penalty_objective",
    "pg_objective",
    "returns",
    "standard_advantage",
    "standardize",
    "td_errors",
    "valid_mean",
]
