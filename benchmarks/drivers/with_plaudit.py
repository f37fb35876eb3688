"""Runs a job with plaudit as a user would, with its logs and checkpoints on."""

import os
import resource
import shutil
import subprocess
import sysconfig
import tempfile
import time
from pathlib import Path

import gymnasium
from timing import ENDLESS, Stopwatch, peak_megabytes, read_job, report, time_calls

import plaudit

RENAMED = {"n_critic_updates": "n_epochs"}


def train(job, out, steps, **options):
    # The peers do none of this unless asked.
    plain = {"normalize_observations": False, "normalize_rewards": False}
    if "buffer_size" in job.settings:
        plain |= {"n_steps": 1, "layer_norm": False}
    if "frame_stack" in job.settings:
        plain["share_encoder"] = True  # as the peers do, and as plaudit's Atari preset does
    options |= {
        "steps": steps,
        "seed": job.seed,
        "out": out,
        "preset": None,
        "eval_episodes": 0,
        "quiet": True,
    }
    settings = {RENAMED.get(name, name): value for name, value in job.settings.items()}
    return plaudit.train(job.algorithm, job.env, **options, **plain, **settings)


def time_training(job, out):
    stopwatch, steps_by_seed = Stopwatch(job), {}

    def on_row(progress):
        steps_by_seed[progress.seed] = progress.steps
        if len(steps_by_seed) == job.seeds and progress.seed == max(steps_by_seed):
            stopwatch.read(sum(steps_by_seed.values()))
        return stopwatch.finished

    train(job, out, ENDLESS, seeds=job.seeds if job.seeds > 1 else None, log_every=job.interval, callback=on_row)


def time_predict(job, out):
    policy = train(job, out, steps=512).policy
    observation, _ = gymnasium.make(job.env).reset(seed=job.seed)
    time_calls(job, lambda: policy.predict(observation))


def race(job, out):
    """Time the command on its own presets, then check what it made, off the clock."""
    cache = Path(job.scratch) / "compiled" / "race"
    if job.settings.get("cold_cache"):
        shutil.rmtree(cache, ignore_errors=True)
    command = [Path(sysconfig.get_path("scripts")) / "plaudit", "train", job.algorithm, job.env]
    command += ["--target", str(job.target), "--seed", str(job.seed), "--quiet", "--out", out]

    start = time.perf_counter()
    subprocess.run(command, env=os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}, check=True)
    seconds, megabytes = time.perf_counter() - start, peak_megabytes(resource.RUSAGE_CHILDREN)
    score = plaudit.evaluate(plaudit.load(out), job.env, episodes=20).mean
    report(seconds, megabytes, **{"return": float(score)})


if __name__ == "__main__":
    job = read_job()
    with tempfile.TemporaryDirectory() as folder:
        {"train": time_training, "predict": time_predict, "race": race}[job.kind](job, Path(folder) / "run")
