"""Time `plaudit report` on made-up runs: python benchmarks/reporting.py [VARIANTSxENVSxSEEDS ...] [--keep DIR]"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

ROWS, STEPS = 100, 100_000
HEADER = "steps,seconds,episodes,return,length,eval_return,kl,clip_fraction,entropy,value_loss,explained_variance"


def fabricate(root, variants, envs, seeds):
    rng, progress = np.random.default_rng(0), np.arange(1, ROWS + 1) / ROWS
    for variant, env, seed in np.ndindex(variants, envs, seeds):
        folder = root / f"variant-{variant}" / f"env-{env}" / f"seed-{seed}"
        folder.mkdir(parents=True)
        clip = round(0.05 * (variant + 1), 2)
        (folder.parents[1] / "variant.json").write_text(json.dumps({"name": f"clip {clip}", "order": variant}))
        config = {"format_version": 1, "algorithm": "ppo", "env_name": f"MadeUp{env}-v0", "seeds": [seed]}
        config |= {"run": {"steps": STEPS}, "settings": {"clip_range": clip, "gamma": 0.99}}
        (folder / "config.json").write_text(json.dumps(config))

        skill = (1 - abs(np.log(clip / 0.2)) / 4 + rng.normal(0, 0.1)) * (1 - np.exp(-4 * progress))
        noise = rng.lognormal(0, 0.05, (7, ROWS))
        returns = 300 * (env + 1) * (skill * noise[0] - env % 2)
        diagnostics = [200 + 300 * skill, 0.1 * clip**2 + 0 * skill, 0.05 / clip**0.5 + 0 * skill, 1.2 - skill]
        length, *others = noise[1:] * [*diagnostics, np.exp(-5 * skill), 0.9 * skill]
        seconds = progress * (20 + variant) * noise[0, 0]
        table = np.column_stack([progress * STEPS, seconds, np.full(ROWS, 5), returns, length, *others])
        lines = ["{:.0f},{:g},{:.0f},{:g},{:g},,{:g},{:g},{:g},{:g},{:g}".format(*row) for row in table.tolist()]
        lines[-1] = lines[-1].replace(",,", f",{returns[-5:].mean():g},")
        (folder / "metrics.csv").write_text("\n".join([HEADER, *lines, ""]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=["10x5x10", "10x5x100", "100x5x10", "10x50x10"])
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the runs and reports")
    arguments = parser.parse_args()
    for shape in arguments.shapes:
        with tempfile.TemporaryDirectory() as scratch:
            root, sizes = (arguments.keep or Path(scratch)) / shape, [int(size) for size in shape.split("x")]
            fabricate(root, *sizes)
            before, began = os.times(), time.perf_counter()
            subprocess.run([sys.executable, "-m", "plaudit", "report", root], check=True, stdout=subprocess.DEVNULL)
            seconds, after = time.perf_counter() - began, os.times()
            cpu = after.children_user + after.children_system - before.children_user - before.children_system
            megabytes = (root / "report.html").stat().st_size / 1e6
            print(f"{shape}: {np.prod(sizes):,} runs in {seconds:.1f} s ({cpu:.1f} s of CPU); page {megabytes:.1f} MB")


if __name__ == "__main__":
    main()
