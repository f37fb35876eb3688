"""The settings with which a run keeps a cluster's workers busy, and still learns as it would on one machine."""

import math
from collections.abc import Mapping
from typing import Any

from plaudit.algorithms import Algorithm
from plaudit.experience.kinds import Replay, Rollouts

FEWEST_STEPS_A_TRIP = 8  # of each environment, for a replay; fewer would be mostly waiting for the network
SHORTEST_ROLLOUT = 32  # shortening one further would cost the advantages too much of their reach


def cluster_defaults(alone: Algorithm, chosen: Mapping[str, Any], n_workers: int) -> dict[str, Any]:
    """Changes to the algorithm as it would be on one machine. What the user has `chosen` stays."""
    if alone.asynchronous:  # each worker has n_envs of its own
        return {}
    plan, n_envs = alone.experience(), chosen.get("n_envs", max(alone.n_envs, n_workers))
    changes = {"n_envs": n_envs}
    if isinstance(plan, Rollouts):  # as many transitions in a rollout
        changes["n_steps"] = max(math.ceil(plan.n_steps * alone.n_envs / n_envs), min(plan.n_steps, SHORTEST_ROLLOUT))
    elif isinstance(plan, Replay) and chosen.get("gradient_steps", -1) == -1:  # as many updates for a transition
        train_freq = chosen.get("train_freq", max(plan.train_freq, FEWEST_STEPS_A_TRIP))
        growth = n_envs * train_freq / (alone.n_envs * plan.train_freq)
        changes |= {"train_freq": train_freq, "gradient_steps": round(plan.gradient_steps * growth)}
    return {name: value for name, value in changes.items() if name in alone.declarations() and name not in chosen}
