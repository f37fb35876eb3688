"""Learning rules, one to a file. An algorithm never sees an environment, a loop, a device or a file."""

from plaudit.algorithms.a2c import A2C
from plaudit.algorithms.a3c import A3C
from plaudit.algorithms.base import Algorithm
from plaudit.algorithms.ddpg import DDPG
from plaudit.algorithms.one_step_ac import OneStepAC
from plaudit.algorithms.ppo import PPO, PPOPenalty
from plaudit.algorithms.q_ac import QAC
from plaudit.algorithms.reinforce import Reinforce, ReinforceBaseline
from plaudit.algorithms.sac import SAC
from plaudit.algorithms.td3 import TD3
from plaudit.algorithms.trpo import TRPO
from plaudit.core.errors import UsageError, suggest

ALGORITHMS: dict[str, type[Algorithm]] = {
    algorithm.name: algorithm
    for algorithm in (
        Reinforce,
        ReinforceBaseline,
        OneStepAC,
        QAC,
        A2C,
        A3C,
        TRPO,
        PPO,
        PPOPenalty,
        DDPG,
        TD3,
        SAC,
    )
}


def fold_name(name: object) -> str:
    """Letter case, and `_` for `-`, don't matter in a name."""
    return str(name).strip().lower().replace("_", "-")


def algorithm_named(name: str) -> type[Algorithm]:
    folded = fold_name(name)
    if folded not in ALGORITHMS:
        raise UsageError(f"There is no algorithm {name!r}. {suggest(folded, ALGORITHMS)}")
    return ALGORITHMS[folded]
