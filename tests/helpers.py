"""Shortcuts that many tests share."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np

import plaudit
from plaudit.core.spaces import Space, Spaces

ON_POLICY = ["reinforce", "reinforce-baseline", "one-step-ac", "q-ac", "a2c", "trpo", "ppo", "ppo-penalty"]
OFF_POLICY = ["ddpg", "td3", "sac"]
SYNCHRONOUS = ON_POLICY + OFF_POLICY

_SMALL_REPLAY = {"net_arch": (32, 32), "batch_size": 32, "learning_starts": 40, "buffer_size": 100}
_SMALL_ROLLOUT = {"n_envs": 4, "n_steps": 32, "batch_size": 48, "n_epochs": 2}
# Tests that use the same structure share one compiled program.
SMALL = {name: {} for name in [*SYNCHRONOUS, "a3c"]} | dict.fromkeys(OFF_POLICY, _SMALL_REPLAY)
SMALL |= dict.fromkeys(["trpo", "ppo", "ppo-penalty"], _SMALL_ROLLOUT)

CHILD_ENVIRONMENT = {"PYTHONPATH": str(Path(__file__).parent)}


def train(algorithm, env, **settings):
    return plaudit.train(algorithm, env, **{"quiet": True, "eval_episodes": 0} | settings)


def train_small(algorithm, env, **settings):
    return train(algorithm, env, **{"preset": None} | SMALL[algorithm] | settings)


def weights(policy):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(policy)])


def spaces_of(observation, action, masked=False):
    return Spaces(Space.of(observation, "observation"), Space.of(action, "action"), masked)


def without_seconds(rows):
    return [{name: value for name, value in row.items() if name != "seconds"} for row in rows]


def python(*arguments, **variables):
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=os.environ | CHILD_ENVIRONMENT | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(*arguments, **variables):
    process = python(*arguments, **variables)
    out, error = process.communicate(timeout=300)
    assert process.returncode == 0, error
    return out
