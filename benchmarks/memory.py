"""Show that peak memory is flat: it is read a tenth of the way through a run, and again at its end."""

import subprocess
import sys
import tempfile
from pathlib import Path

from drivers.timing import peak_megabytes

import plaudit

# Each replay is full by the first reading.
RUNS = {
    "ppo CartPole-v1": {"steps": 2_000_000, "preset": None, "n_epochs": 4},
    "ppo HalfCheetah-v5": {"steps": 200_000, "preset": None},
    "sac Pendulum-v1": {"steps": 50_000, "buffer_size": 5_000},
    "sac LunarLanderContinuous-v3": {"steps": 20_000, "buffer_size": 2_000, "net_arch": (64, 64)},
}


def measure(name):
    settings, early = RUNS[name], []

    def note(progress):
        if not early and progress.steps >= settings["steps"] / 10:
            early.append(peak_megabytes())

    with tempfile.TemporaryDirectory() as folder:
        options = {"out": Path(folder) / "run", "save_every": 1, "eval_episodes": 0, "quiet": True}
        plaudit.train(*name.split(), callback=note, **options, **settings)
    print(f"{name:30}{early[0]:6.0f} MB at a tenth,{peak_megabytes():6.0f} MB at {settings['steps']:,} steps")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(sys.argv[1])
    else:
        for name in RUNS:
            subprocess.run([sys.executable, __file__, name], check=True)
