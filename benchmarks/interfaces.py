"""Time what users call around training, small and large: start-up, loading, predict, evaluate and export."""

import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np

import plaudit

RUNS = {
    "small": ("CartPole-v1", {"n_steps": 16}),
    "large": ("Humanoid-v5", {"n_steps": 16, "net_arch": (1024, 1024)}),
    "images": ("ALE/Pong-v5", {"n_envs": 2, "n_steps": 4, "batch_size": 8, "frame_stack": 4}),
}
EVALUATION_STEPS = 200


def best_of(function, repeats=3, calls=1):
    return min(timeit.repeat(function, number=calls, repeat=repeats)) / calls


def command(*arguments):
    line = [sys.executable, "-m", "plaudit", *map(str, arguments)]
    return best_of(lambda: subprocess.run(line, check=True, capture_output=True), repeats=2)


def seconds_for(folder, env):
    policy = plaudit.load(folder)
    one = policy.observation_space.sample()
    many = np.stack([one] * 256)
    return {
        "load": best_of(lambda: plaudit.load(folder)),
        "predict, one": best_of(lambda: policy.predict(one), calls=100),
        "predict, 256": best_of(lambda: policy.predict(many)),
        "evaluate, 10 episodes": best_of(lambda: plaudit.evaluate(policy, env, 10, max_steps=EVALUATION_STEPS), 2),
        "plaudit evaluate, the same": command("evaluate", folder, "--episodes", 10, "--max-steps", EVALUATION_STEPS),
        "plaudit export": command("export", folder, folder / "policy.onnx"),
    }


def main():
    print(f"{'plaudit --help':38}{command('--help') * 1e3:12,.2f} ms")
    with tempfile.TemporaryDirectory() as scratch:
        for size, (env, settings) in RUNS.items():
            folder = Path(scratch) / size
            plaudit.train("ppo", env, steps=1, out=folder, preset=None, eval_episodes=0, quiet=True, **settings)
            for name, seconds in seconds_for(folder, env).items():
                print(f"{size:8}{name:30}{seconds * 1e3:12,.2f} ms", flush=True)


if __name__ == "__main__":
    main()
