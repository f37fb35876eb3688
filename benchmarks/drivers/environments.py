"""Environments for the workloads that Gymnasium has none for."""

import time

import gymnasium
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.wrappers import TransformObservation


def dict_cartpole():
    pair = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    space = gymnasium.spaces.Dict(cart=pair, pole=pair)
    return TransformObservation(CartPoleEnv(), lambda state: {"cart": state[:2], "pole": state[2:]}, space)


class SlowCartPole(CartPoleEnv):
    """A simulator that keeps a core busy for a millisecond a step."""

    def step(self, action):
        # Processor time, because on the wall clock two workers could share one core for free.
        busy_until = time.thread_time() + 1e-3
        while time.thread_time() < busy_until:
            pass
        return super().step(action)


gymnasium.register("DictCartPole-v0", dict_cartpole, max_episode_steps=500)
gymnasium.register("SlowCartPole-v0", SlowCartPole, max_episode_steps=500)
