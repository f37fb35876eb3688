"""Runs a job with Stable-Baselines3 and its contrib package, or with SBX, which has the same interface."""

import sys
import time

import gymnasium
import stable_baselines3
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack
from timing import ENDLESS, Stopwatch, peak_megabytes, read_job, report, time_calls

EVALUATION_EPISODES = 20


class TaxiMasks(gymnasium.Wrapper):
    """MaskablePPO asks for this method, whereas Taxi puts its mask in `info`."""

    def action_masks(self):
        return self.unwrapped.action_mask(self.unwrapped.s)


class BetweenIterations(BaseCallback):
    """Calls `is_over(steps)` after each update, and stops training once it says so."""

    def __init__(self, is_over):
        super().__init__()
        self.is_over, self.over = is_over, False

    def _on_rollout_start(self):
        self.over = self.is_over(self.model.num_timesteps)

    def _on_step(self):
        return not self.over


def make_envs(env_id, n_envs, frame_stack=None):
    if env_id.startswith("ALE/"):
        # Stable-Baselines3's wrapper skips the frames, so the emulator must not.
        envs = make_atari_env(f"ale_py:{env_id}", n_envs, env_kwargs={"frameskip": 1})
        return VecFrameStack(envs, frame_stack)
    if env_id.startswith("Taxi"):
        return make_vec_env(env_id, n_envs, wrapper_class=TaxiMasks)
    return DummyVecEnv([lambda: gymnasium.make(env_id)] * n_envs)


def algorithm_and_activation(job):
    """Imports only what the job needs, because a race counts imports."""
    name, activation = job.algorithm.upper(), job.settings["activation"]
    if job.library == "sbx":
        import flax.linen
        import sbx

        return getattr(sbx, name), getattr(flax.linen, activation)

    import torch

    activation = {"tanh": torch.nn.Tanh, "relu": torch.nn.ReLU}[activation]
    if "recurrent" in job.settings:
        name = "RecurrentPPO"
    elif job.env.startswith("Taxi"):
        name = "MaskablePPO"
    if hasattr(stable_baselines3, name):
        return getattr(stable_baselines3, name), activation

    import sb3_contrib

    return getattr(sb3_contrib, name), activation


def make_model(job):
    algorithm, activation = algorithm_and_activation(job)
    settings = {
        name: LinearSchedule(float(value[4:]), 0, 1) if str(value).startswith("lin_") else value
        for name, value in job.settings.items()
        if name not in ("activation", "recurrent")
    }
    envs = make_envs(job.env, settings.pop("n_envs"), settings.pop("frame_stack", None))
    network = {"net_arch": list(settings.pop("net_arch")), "activation_fn": activation}

    if "recurrent" in job.settings:
        policy, network["lstm_hidden_size"] = "MlpLstmPolicy", settings.pop("memory_size")
    elif isinstance(envs.observation_space, gymnasium.spaces.Dict):
        policy = "MultiInputPolicy"
    else:
        policy = "CnnPolicy" if "frame_stack" in job.settings else "MlpPolicy"
    return algorithm(policy, envs, policy_kwargs=network, seed=job.seed, device="cpu", **settings)


def time_training(job, model):
    model.learn(ENDLESS, BetweenIterations(Stopwatch(job).read))


def time_predict(job, model):
    observation, _ = gymnasium.make(job.env).reset(seed=job.seed)
    time_calls(job, lambda: model.predict(observation, deterministic=True))


def race(job, model):
    envs, evaluating_seconds = None, 0.0

    def reached_target(steps):
        nonlocal envs, evaluating_seconds
        if not steps or steps % job.interval:
            return False
        start = time.time()
        envs = envs or make_envs(job.env, EVALUATION_EPISODES)
        envs.seed(job.seed * job.budget + steps)
        score, _ = evaluate_policy(model, envs, EVALUATION_EPISODES, warn=False)
        if score >= job.target:
            report(start - job.launched - evaluating_seconds, peak_megabytes(), **{"return": float(score)})
        evaluating_seconds += time.time() - start
        return score >= job.target

    callback = BetweenIterations(reached_target)
    model.learn(job.budget, callback)
    if not callback.over:
        sys.exit(f"A return of {job.target} was not reached in {job.budget:,} steps.")


if __name__ == "__main__":
    job = read_job()
    {"train": time_training, "predict": time_predict, "race": race}[job.kind](job, make_model(job))
