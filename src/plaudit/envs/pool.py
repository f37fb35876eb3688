"""EnvPool, made to look like any other vector environment that resets on the next step."""

import warnings
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from plaudit.core.errors import UsageError, import_extra, suggest

OURS_TO_SET = ("num_envs", "batch_size", "seed", "env_seed")


def find_task(task: str, kwargs: dict[str, Any]) -> str:
    """Check an EnvPool id and its options."""
    known = import_extra("envpool", "envpool").list_all_envs()
    if task not in known:
        raise UsageError(f"EnvPool has no environment {task!r}. {suggest(task, known)}")
    for key in OURS_TO_SET:
        if key in kwargs:
            raise UsageError(f"env_kwargs cannot set EnvPool's {key}. Use the settings n_envs and seed.")
    return task


def is_atari(task: str) -> bool:
    return hasattr(import_extra("envpool", "envpool").make_spec(task).config, "stack_num")


class Pool(VectorEnv):
    """EnvPool takes seeds only when it is made, so a reset with a seed makes it anew."""

    def __init__(self, task: str, num_envs: int = 1, **kwargs: Any) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs = num_envs
        self._task = task
        self._kwargs = ({"stack_num": 1} if is_atari(task) else {}) | kwargs  # the policy stacks frames
        self._pool: Any = None
        self._make(seed=0)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self._pool.close()
            self._make(seed)
        return self._pool.reset()

    def step(self, actions: Any) -> Any:
        return self._pool.step(actions)

    def close_extras(self, **kwargs: Any) -> None:
        self._pool.close()

    def _make(self, seed: int) -> None:
        seeds = (np.random.SeedSequence(seed).generate_state(self.num_envs) >> 2).tolist()
        envpool = import_extra("envpool", "envpool")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*precision lowered")  # about EnvPool's own bounds
            self._pool = envpool.make_gymnasium(self._task, num_envs=self.num_envs, env_seed=seeds, **self._kwargs)
            self.single_observation_space = self._pool.observation_space
            self.single_action_space = self._pool.action_space
        self.max_episode_steps = self._pool.config["max_episode_steps"]
