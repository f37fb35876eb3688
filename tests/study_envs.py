"""An environment for studies that can do something to its process part of the way through a run."""

import os
from pathlib import Path

from toy_hosts import Walk

# With these a host run compiles one small program, and saves at every turn.
HOST_RUN = {"steps": 120, "n_envs": 1, "n_steps": 4, "net_arch": (), "eval_episodes": 2, "save_every": 0}


class Eventful(Walk):
    """A walk that calls `event` at its 60th step, unless the file `once` exists. `log` gets a pid a step."""

    def __init__(self, event=None, once=None, log=None):
        super().__init__()
        self.event, self.once, self.log, self.steps = event, once and Path(once), log, 0

    def step(self, action):
        self.steps += 1
        if self.log:
            with open(self.log, "a") as file:
                print(os.getpid(), file=file)
        if self.event and self.steps == 60 and not (self.once and self.once.exists()):
            if self.once:
                self.once.touch()
            self.event()
        return super().step(action)
