"""How one run's speed grows with a cluster's workers: python benchmarks/cluster.py

The simulator sleeps, so eight workers on loopback need few cores. Rates come from the runs' own metrics, from
the first row after learning has begun, and so leave out starting and compiling.
"""

import time

import gymnasium
import numpy as np
from distributed import Client, LocalCluster

import plaudit

WORKERS, STEP_SECONDS = 8, 0.01
SMALL_SAC = {"net_arch": (64, 64), "batch_size": 64}
# An algorithm, its settings, and the steps to time with one worker and with all.
CASES = {
    "ppo": ("ppo", {}, 2048, 8192),
    "a2c": ("a2c", {}, 400, 2400),
    "a3c": ("a3c", {}, 400, 4800),
    "sac, 64x64": ("sac", SMALL_SAC | {"learning_starts": 64}, 384, 2560),
    "sac": ("sac", {"learning_starts": 64}, 256, 512),
}


class Simulator(gymnasium.Env):
    """HalfCheetah's spaces and time limit."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (17,))
    action_space = gymnasium.spaces.Box(-1, 1, (6,))

    def __init__(self, seconds):
        self.seconds = seconds

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.state = 0, self.np_random.standard_normal(17, np.float32)
        return self.state, {}

    def step(self, action):
        if self.seconds:
            time.sleep(self.seconds)
        self.time += 1
        return self.state, float(action @ self.state[:6]), False, self.time == 1000, {}


def rate(algorithm, steps, seconds, warm_up=128, **settings):
    """Steps a second."""
    options = {"env_kwargs": {"seconds": seconds}, "log_every": warm_up, "eval_episodes": 0, "quiet": True}
    first, *_, last = plaudit.train(algorithm, Simulator, steps=warm_up + steps, **options, **settings).metrics
    return (last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"])


def main():
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=WORKERS, threads_per_worker=1, **loopback) as cluster, Client(cluster) as client:
        address = client.scheduler.address
        print(f"Steps a second, at {STEP_SECONDS * 1000:g} ms a step")
        for name, (algorithm, settings, few_steps, many_steps) in CASES.items():
            one = rate(algorithm, few_steps, STEP_SECONDS, cluster=address, n_workers=1, **settings)
            warm_up = 640 if algorithm == "a3c" else 128  # by then every worker has compiled
            every = rate(algorithm, many_steps, STEP_SECONDS, warm_up, cluster=address, **settings)
            print(f"  {name:12} 1 worker {one:5.0f}   {WORKERS} workers {every:5.0f}   {every / one:.2f}x", flush=True)

        print("Round trips: an A2C iteration of one instant step, less the same on one machine")
        here = WORKERS / rate("a2c", 4000, 0, n_steps=1, n_workers=0)
        for n_workers in (1, WORKERS):
            there = WORKERS / rate("a2c", 1600, 0, n_steps=1, n_workers=n_workers, cluster=address)
            print(f"  {n_workers} at once {(there - here) * 1000:6.1f} ms", flush=True)

    print("Learning, for each transition: a run on one machine, with instant steps")
    for name, steps in {"ppo": 8192, "sac, 64x64": 1024, "sac": 256}.items():
        algorithm, settings, *_ = CASES[name]
        print(f"  {name:12} {1000 / rate(algorithm, steps, 0, n_workers=0, **settings):6.3f} ms")


if __name__ == "__main__":
    main()
