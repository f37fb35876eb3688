"""Environments for a cluster's workers, which import this module by its name."""

import os
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Corridor(gymnasium.Env):
    """A Dict observation with a mask, and episodes of 1 to 59 steps.

    `mishap` is (a file, a step of an episode, what happens then). It happens only while
    the file exists; "die once" and "hang once" take it away. `closed` is a file that gets a letter for each closing.
    """

    observation_space = spaces.Dict({"place": spaces.Box(-99, 99, (2,)), "action_mask": spaces.MultiBinary(3)})
    action_space = spaces.Discrete(3)

    def __init__(self, mishap=None, closed=None, seconds=0):
        self.mishap, self.closed, self.seconds = mishap, closed, seconds

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.place, self.length = 0, 0, self.np_random.integers(1, 60)
        return self.show(), {}

    def step(self, action):
        assert action != self.barred
        time.sleep(self.seconds)
        self.time, self.place = self.time + 1, self.place + action - 1
        if self.mishap and self.time == self.mishap[1] and Path(self.mishap[0]).exists():
            befall(*self.mishap[::2])
        return self.show(), self.place / 10, self.time == self.length, False, {}

    def show(self):
        self.barred = self.np_random.integers(3)
        return {"place": np.float32([self.place, self.time]), "action_mask": np.int8(np.arange(3) != self.barred)}

    def close(self):
        if self.closed:
            with open(self.closed, "a") as file:
                file.write("x")


class Unrepeatable(gymnasium.Env):
    """Ignores its seed. It shows a number that is its episode's own, and the time. Episodes take 25 steps."""

    observation_space = spaces.Box(0, 25, (2,))
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.state = np.float32([np.random.default_rng().random(), 0])
        return self.state, {}

    def step(self, action):
        self.state[1] += 1
        return self.state, 1.0, self.state[1] == 25, False, {}


def befall(file, what):
    if what == "raise":
        raise KeyError("the valve is stuck")
    if what == "die":
        os._exit(3)
    try:
        os.remove(file)
    except FileNotFoundError:  # another worker was quicker
        return
    if what == "die once":
        os._exit(3)
    while Path(file).parent.joinpath("hanging").exists():
        time.sleep(0.05)


gymnasium.register("Corridor-v0", Corridor)
