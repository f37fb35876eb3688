"""Runs a job with RLtools, which compiles a C++ training loop for each configuration."""

import tempfile
import zlib

import gymnasium
import numpy as np
from gymnasium.wrappers import RescaleAction
from timing import ENDLESS, read_job, time_calls


def make_env(env_id):
    env = gymnasium.make(env_id)
    # RLtools acts from -1 to 1. The wrapper costs time, so only other ranges get it.
    return env if np.all(env.action_space.high == 1) else RescaleAction(env, np.float32(-1), np.float32(1))


def translate(algorithm, settings):
    """RLtools' parameters, and the environment steps in one step of its loop."""
    parameters = {"GAMMA": settings["gamma"], "OPTIMIZER_ALPHA": settings["learning_rate"]}
    parameters |= {"N_ENVIRONMENTS": settings["n_envs"], "STEP_LIMIT": ENDLESS}
    [width] = set(settings["net_arch"])
    for network in ("ACTOR", "CRITIC"):
        parameters |= {
            f"{network}_HIDDEN_DIM": width,
            f"{network}_NUM_LAYERS": len(settings["net_arch"]) + 1,
            f"{network}_ACTIVATION_FUNCTION": {"tanh": "FAST_TANH", "relu": "RELU"}[settings["activation"]],
        }
    if algorithm == "ppo":
        parameters |= {
            "ON_POLICY_RUNNER_STEPS_PER_ENV": settings["n_steps"],
            "N_EPOCHS": settings["n_epochs"],
            "BATCH_SIZE": settings["batch_size"],
            "LAMBDA": settings["gae_lambda"],
            "ACTION_ENTROPY_COEFFICIENT": settings["ent_coef"],
        }
        return parameters, settings["n_envs"] * settings["n_steps"]

    assert settings["train_freq"] == settings["gradient_steps"] == 1, "RLtools updates once a step"
    parameters |= {
        "REPLAY_BUFFER_CAP": settings["buffer_size"],
        "N_WARMUP_STEPS": settings["learning_starts"],
    }
    for network in ("ACTOR", "CRITIC"):
        parameters |= {
            f"{network}_BATCH_SIZE": settings["batch_size"],
            f"{network}_POLYAK": 1 - settings["tau"],
        }
    return parameters, settings["n_envs"]


def main(job):
    tempfile.tempdir = job.scratch + "/compiled"  # where RLtools keeps its builds, read when it is imported
    import rltools

    parameters, steps_per_call = translate(job.algorithm, job.settings)
    build = f"build_{zlib.crc32(repr((job.env, parameters)).encode())}"
    loop = getattr(rltools, job.algorithm.upper())(
        lambda: make_env(job.env), enable_evaluation=False, interface_name=build, **parameters
    )
    time_calls(job, loop.State(job.seed).step, steps_per_call)


if __name__ == "__main__":
    main(read_job())
