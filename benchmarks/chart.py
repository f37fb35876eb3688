"""Draw the README's chart from what `run.py --json FILE` wrote."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure

TITLES = {
    "ppo-cartpole": "PPO, CartPole",
    "ppo-halfcheetah": "PPO, HalfCheetah",
    "sac-pendulum": "SAC, Pendulum",
    "sac-halfcheetah": "SAC, HalfCheetah",
}
NAMES = {"plaudit": "plaudit", "sb3": "SB3", "sbx": "SBX", "rejax": "Rejax", "rltools": "RLtools (C++)"}
OURS, THEIRS = "#0072b2", "#b8bfc7"


def draw(axes, title, rows):
    rows = sorted(rows, key=lambda row: row["median"])
    medians = [row["median"] for row in rows]
    spread = [[row["median"] - row["least"] for row in rows], [row["most"] - row["median"] for row in rows]]
    colours = [OURS if row["library"] == "plaudit" else THEIRS for row in rows]
    bars = axes.barh([NAMES[row["library"]] for row in rows], medians, xerr=spread, color=colours, ecolor="#444")
    axes.bar_label(bars, [f"{float(f'{median:.3g}'):,.0f}" for median in medians], padding=4)
    axes.set(xticks=[], xlim=(0, 1.25 * max(row["most"] for row in rows)))
    axes.set_title(title, loc="left", fontsize=11, fontweight="bold")
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    rows = json.loads(arguments.figures.read_text())
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    for axes, (workload, title) in zip(figure.subplots(2, 2).flat, TITLES.items(), strict=True):
        draw(axes, title, [row for row in rows if row["workload"] == workload])
    figure.suptitle("Environment steps a second, with the same settings, on two CPU cores", fontsize=12)
    figure.savefig(arguments.picture, dpi=130)


if __name__ == "__main__":
    main()
