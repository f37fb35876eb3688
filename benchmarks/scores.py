"""Train with the presets on seeds from 0, which none was tuned on, and print each seed's closing evaluation."""

import argparse
import statistics

import plaudit


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="+", metavar="ALGORITHM:ENV")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", help="in place of the preset's")
    parser.add_argument("--eval-every", help="also print each run's best evaluation, made this often with 10 episodes")
    arguments = parser.parse_args()
    settings = {"steps": arguments.steps} if arguments.steps else {}
    if arguments.eval_every:
        settings |= {"eval_every": arguments.eval_every, "eval_episodes": 10}
    for pair in arguments.pairs:
        algorithm, env = pair.split(":", 1)
        runs = [plaudit.train(algorithm, env, seed=seed, quiet=True, **settings) for seed in range(arguments.seeds)]
        means = [round(run.evaluation.mean, 1) for run in runs]
        line = f"{algorithm:20}{env:26}{runs[0].steps:>10,} steps  median {statistics.median(means):<8g}{means}"
        if arguments.eval_every:
            evaluations = [
                [row["eval_return"] for row in run.metrics if row["eval_return"] is not None] for run in runs
            ]
            line += f"  best {[round(max(each)) for each in evaluations]}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
