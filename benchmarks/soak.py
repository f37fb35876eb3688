"""Kill runs at random moments, resume them, and check that each ends bit for bit as an unbroken run does.

Checkpoints are written as often as they can be, so that many of the kills land in the middle of a save.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from plaudit.storage.checkpoints import Checkpoints
from plaudit.storage.metrics_file import read_metrics

SMALL_SAC = "--net-arch 32,32 --batch-size 32 --buffer-size 1000 --no-preset"
JOBS = {
    "ppo-compiled": "ppo CartPole-v1 --steps 600k --no-preset",
    "ppo-host": "ppo LunarLander-v3 --steps 80k --no-preset",
    "sac-compiled": f"sac Pendulum-v1 --steps 40k {SMALL_SAC}",
    "sac-host": f"sac Hopper-v5 --steps 8k {SMALL_SAC}",
}
COMMAND = [sys.executable, "-m", "plaudit"]
LONGEST_LIFE = 0.4  # seconds, once a process has started to train


def start(job, folder):
    if (folder / "config.json").exists():
        return subprocess.Popen([*COMMAND, "resume", folder, "--quiet"], stdout=subprocess.DEVNULL)
    options = ["--save-every", "0", "--eval-episodes", "0", "--quiet", "--out", folder]
    return subprocess.Popen([*COMMAND, "train", *job.split(), *options], stdout=subprocess.DEVNULL)


def kill_while_training(process, folder, rng):
    """Returns False if the run finished first."""
    checkpoint = folder / "checkpoint"
    before = checkpoint.stat().st_mtime_ns if checkpoint.exists() else None
    while process.poll() is None and (not checkpoint.exists() or checkpoint.stat().st_mtime_ns == before):
        time.sleep(0.001)
    time.sleep(rng.uniform(0, LONGEST_LIFE))
    process.kill()
    if process.wait() > 0:
        raise SystemExit(f"{folder} could not be resumed")
    return process.returncode < 0


def ending(folder):
    snapshot = Checkpoints(folder / "checkpoint").load()
    rows = [row | {"seconds": None} for row in read_metrics(folder / "metrics.csv")]
    policies = [(folder / name).read_bytes() for name in ("policy.safetensors", "best.safetensors")]
    return snapshot.arrays, snapshot.rings, rows, policies


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=13, help="for each of the four jobs")
    kills, rng = parser.parse_args().kills, random.Random(0)
    for name, job in JOBS.items():
        with tempfile.TemporaryDirectory() as scratch:
            unbroken, broken = Path(scratch, "unbroken"), Path(scratch, "broken")
            start(job, unbroken).wait()
            landed = sum(kill_while_training(start(job, broken), broken, rng) for _ in range(kills))
            start(job, broken).wait()
            np.testing.assert_equal(ending(broken), ending(unbroken))
        print(f"{name}: killed {landed} times, and ended as the unbroken run did", flush=True)


if __name__ == "__main__":
    main()
