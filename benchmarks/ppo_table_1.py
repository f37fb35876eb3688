"""Score a finished run of examples/ppo-table-1.toml as the PPO paper does, beside the paper's own figures.

A run's score is the mean return of its last 100 training episodes, scaled so that on each task a random policy
gets 0 and the best run 1. A variant's score is the mean over tasks and seeds.
"""

import argparse
import csv
import itertools
from collections import defaultdict
from pathlib import Path

import gymnasium
import numpy as np

from plaudit.studies.reports import statistics

PAPER = {
    "no clipping": -0.39,
    "clip 0.1": 0.76,
    "clip 0.2": 0.82,
    "clip 0.3": 0.70,
    "adaptive KL 0.003": 0.68,
    "adaptive KL 0.01": 0.74,
    "adaptive KL 0.03": 0.71,
    "fixed beta 0.3": 0.62,
    "fixed beta 1": 0.71,
    "fixed beta 3": 0.72,
    "fixed beta 10": 0.69,
}
RANDOM_EPISODES = 100


def random_return(env_id):
    env, total = gymnasium.make(env_id), 0.0
    env.action_space.seed(0)
    for episode in range(RANDOM_EPISODES):
        env.reset(seed=episode)
        ended = False
        while not ended:
            _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
            total, ended = total + reward, terminated or truncated
    return total / RANDOM_EPISODES


def shown(estimate):
    return f"{estimate.value:.2f}" + (" ({:.2f} to {:.2f})".format(*estimate.interval) if estimate.interval else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path, help="the study's folder")
    returns = defaultdict(lambda: defaultdict(list))
    with (parser.parse_args().study / "results.csv").open(encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            returns[row["env"]][row["variant"]].append(float(row["training_return"]))
            if row["finished"] != "True":
                print(f"Counted as it last stood, at step {row['steps']}: {row['folder']}")

    scores = defaultdict(list)
    for env_id, variants in returns.items():
        floor, best = random_return(env_id), max(map(max, variants.values()))
        print(
            env_id, f"random {floor:.4g}", *(f"{name} {np.mean(each):.4g}" for name, each in variants.items()), sep="; "
        )
        for name, each in variants.items():
            scores[name].append((np.array(each) - floor) / (best - floor))
    for name, strata in scores.items():
        print(f"{name:20}mean {shown(statistics.mean(strata)):28}paper {PAPER[name]:.2f}")
    for first, second in itertools.combinations(scores, 2):
        chance = statistics.probability_of_improvement(scores[first], scores[second])
        print(f"{first} beats {second}: {shown(chance)}, p = {statistics.rank_test(scores[first], scores[second]):.2g}")


if __name__ == "__main__":
    main()
