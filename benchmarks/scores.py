"""Train with the presets on seeds from 0, which none was tuned on, and print each seed's closing evaluation."""

import argparse
import statistics

import plaudit

DISCRETE = ["reinforce", "reinforce-baseline", "one-step-ac", "q-ac", "a2c", "a3c", "trpo", "ppo", "ppo-penalty", "sac"]
CONTINUOUS = ["a2c", "trpo", "ppo", "ppo-penalty", "ddpg", "td3", "sac"]
USUAL = [f"{name}:CartPole-v1" for name in DISCRETE] + [f"{name}:Pendulum-v1" for name in CONTINUOUS]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="*", default=USUAL, metavar="ALGORITHM:ENV")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    for pair in arguments.pairs:
        algorithm, env = pair.split(":", 1)
        runs = [plaudit.train(algorithm, env, seed=seed, quiet=True) for seed in range(arguments.seeds)]
        means = [round(run.evaluation.mean) for run in runs]
        print(
            f"{algorithm:20}{env:26}{runs[0].steps:>10,} steps  median {statistics.median(means):<8g}{means}",
            flush=True,
        )


if __name__ == "__main__":
    main()
