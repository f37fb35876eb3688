"""Which Gymnasium ids may run on a compiled twin."""

from typing import Any

import gymnasium

from plaudit.core.protocols import JaxEnv
from plaudit.envs.compiled.acrobot import Acrobot
from plaudit.envs.compiled.cartpole import CartPole
from plaudit.envs.compiled.mountain_car import MountainCar, MountainCarContinuous
from plaudit.envs.compiled.pendulum import Pendulum

# Each twin, with the class in `gymnasium.envs.classic_control` that it is tested against.
_TWINS: dict[str, tuple[Any, str]] = {
    "Acrobot-v1": (Acrobot(), "acrobot:AcrobotEnv"),
    "CartPole-v1": (CartPole(), "cartpole:CartPoleEnv"),
    "MountainCar-v0": (MountainCar(), "mountain_car:MountainCarEnv"),
    "MountainCarContinuous-v0": (
        MountainCarContinuous(),
        "continuous_mountain_car:Continuous_MountainCarEnv",
    ),
    "Pendulum-v1": (Pendulum(), "pendulum:PendulumEnv"),
}


def twin_of(env_id: str) -> JaxEnv | None:
    """The twin of a stock environment; None if it has none, or if the id now means something else."""
    spec = gymnasium.registry.get(env_id)
    if spec is None or env_id not in _TWINS:
        return None
    twin, original = _TWINS[env_id]
    is_stock = (
        spec.entry_point == f"gymnasium.envs.classic_control.{original}"
        and spec.max_episode_steps == twin.max_episode_steps
        and not spec.kwargs
        and not spec.additional_wrappers
    )
    return twin if is_stock else None
