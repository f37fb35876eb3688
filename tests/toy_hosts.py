"""Small Gymnasium environments, each with one habit, and helpers that drive them."""

import os
import time

import gymnasium
import numpy as np
from gymnasium import spaces

from plaudit.envs.sampling import random_actions


class Counter(gymnasium.Env):
    """Shows its step count, always in the same array, and pays 1 a step."""

    def __init__(self, length=3, terminates=False):
        self.observation_space = spaces.Box(0, np.inf, (1,), np.float32)
        self.action_space = spaces.Discrete(2)
        self.length, self.terminates = length, terminates
        self.count = np.zeros(1, np.float32)
        self.closed = False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count[0] = 0
        return self.count, {}

    def step(self, action):
        self.count += 1
        ended = bool(self.count[0] >= self.length)
        return self.count, 1.0, ended and self.terminates, ended, {}

    def close(self):
        self.closed = True


class Walk(gymnasium.Env):
    """A noisy walk of random length, from a private generator. It scribbles on its action."""

    def __init__(self, seconds=0.0, honours_seed=True):
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
        self.action_space = spaces.Box(-1, 1, (2,), np.float32)
        self.seconds, self.honours_seed = seconds, honours_seed

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.generator = np.random.default_rng(seed if self.honours_seed else None)
        self.position = self.generator.normal(size=2)
        return self.position, {}

    def step(self, action):
        if self.seconds:
            time.sleep(self.seconds)
        self.position += action + self.generator.normal(size=2)
        action[:] = 99
        return self.position, self.position[0], self.generator.random() < 0.15, False, {}


class Scripted(Counter):
    """A counter whose second step returns whatever `spoil` makes of the true result."""

    def __init__(self, spoil):
        super().__init__(length=10)
        self.spoil = spoil

    def step(self, action):
        result = super().step(action)
        return self.spoil(*result) if self.count[0] == 2 else result


class Trap(Counter):
    """Exits, hangs or raises when given action 1."""

    def __init__(self, how):
        super().__init__()
        self.how = how

    def step(self, action):
        if action == 1 and self.how == "exit":
            os._exit(3)
        if action == 1 and self.how == "hang":
            time.sleep(600)
        if action == 1:
            raise KeyError("the valve is stuck")
        return super().step(action)


class Masked(gymnasium.Env):
    """Gives `masks[t]` after `t` steps, in the place named, and terminates after `length` steps."""

    def __init__(self, place, masks=((1, 0, 1), (0, 1, 1), (0, 0, 0)), length=2):
        self.place, self.masks, self.length = place, masks, length
        self.action_space = spaces.Discrete(3)
        keys = {"action_mask": spaces.MultiBinary(3)} if place == "observation" else {}
        self.observation_space = spaces.Dict({"time": spaces.Discrete(9), **keys})
        if place == "method":
            self.action_masks = self.mask

    def mask(self):
        return np.array(self.masks[self.time], np.int8)

    def show(self):
        observation, info = {"time": self.time}, {}
        if self.place != "method":
            (observation if self.place == "observation" else info)["action_mask"] = self.mask()
        return observation, info

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.show()

    def step(self, action):
        self.time += 1
        observation, info = self.show()
        return observation, 0.0, self.time == self.length, False, info


class Echo(gymnasium.Env):
    """Shows a fixed observation, and keeps the actions that it is given."""

    def __init__(self, observation_space, observation, action_space=None, info=None):
        self.observation_space, self.observation, self.info = observation_space, observation, info or {}
        self.action_space = action_space or spaces.Discrete(2)
        self.actions = []

    def reset(self, *, seed=None, options=None):
        return self.observation, self.info

    def step(self, action):
        self.actions.append(action)
        return self.observation, 0, False, False, self.info


def seed(number=0):
    return np.random.SeedSequence(number)


def choices(*values):
    """A batch of discrete actions."""
    return (np.array(values),)


def play(envs, steps, observation=None, action_seed=0):
    """Take random steps, and return all that they gave as nested lists, which compare exactly."""
    generator = np.random.default_rng(action_seed)
    observation = envs.reset() if observation is None else observation
    record = []
    for _ in range(steps):
        step = envs.step(random_actions(envs.spaces, observation, generator))
        observation = step.observation
        arrays = (
            *observation.parts,
            *step.next_observation.parts,
            step.reward,
            step.terminated,
            step.truncated,
        )
        record.append([array.tolist() for array in arrays])
    return record
