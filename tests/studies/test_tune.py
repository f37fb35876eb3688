"""The search itself, on workers that make returns up in place of training."""

import math
import random
from pathlib import Path

import pytest
from toy_hosts import Counter

import plaudit
from plaudit.algorithms import ALGORITHMS
from plaudit.storage.metrics_file import MetricsFile
from plaudit.studies.execution.messages import Ended
from plaudit.studies.grid import plan_of
from plaudit.studies.tuning.options import TuneOptions
from plaudit.studies.tuning.search import Search
from plaudit.studies.tuning.spaces import Range, space_for
from plaudit.studies.tuning.trials import Trial, draw
from plaudit.studies.tuning.verdict import verdict_on
from plaudit.training.results import Progress

BEST_RATE = 1e-3


class Pretenders:
    """End their tasks in any order. A run's return grows with its steps, and peaks at BEST_RATE."""

    def __init__(self, size, fate=lambda task: "done"):
        self.size, self.fate, self.busy, self.started = size, fate, [], []
        self.random = random.Random(size)

    @property
    def has_room(self):
        return len(self.busy) < self.size

    def check(self, tasks):
        pass

    def start(self, task):
        self.busy.append(task)
        self.started.append(task.label)

    def collect(self, seconds):
        task = self.busy.pop(self.random.randrange(len(self.busy)))
        if (how := self.fate(task)) != "done":
            return [(task, Ended(how, "it went wrong"))]
        callback = task.make_callback and task.make_callback(task.folder)
        metrics = MetricsFile(task.folder / "metrics.csv", ["steps", "episodes", "return", "eval_return"])
        quality = 10 - abs(math.log(task.plan.algorithm.learning_rate.start / BEST_RATE)) + task.plan.seeds[0]
        for steps in (100, 200, 300):
            metrics.append({"steps": steps, "episodes": 1, "return": quality * steps / 300, "eval_return": quality})
            if callback and callback(Progress(0, steps, 300, 0, None, {}, None)):
                break
        (task.folder / "done").touch()
        return [(task, Ended("done"))]


def plan_with(changes, algorithm="ppo", env=Counter):
    return plan_of({"seeds": 2, "steps": 300}, {"algorithm": algorithm, "env": env}, changes, "task")


def search(folder, workers, trials, ranges=None):
    ranges = ranges or {"learning_rate": "1e-6..1:log"}
    space = space_for(plan_with({}), (), ranges, list(ranges))
    return Search(Path(folder), plan_with, space, TuneOptions(trials=trials, at_once=3)).run(workers, quiet=True)


def test_draws_close_in_on_what_scored_well():
    known = [Trial(x, {"x": x / 20}, {}, [], "complete", -abs(x - 15)) for x in range(10, 21)]
    known += [Trial(x, {"x": x / 20}, {}, [], "pruned", None, [100.0]) for x in range(10)]
    draws = [draw({"x": Range(0.0, 1.0)}, known, 0, number)["x"] for number in range(21, 31)]
    assert len(set(draws)) == 10
    assert all(0.6 < x < 0.9 for x in draws)


def test_a_search_prunes_and_is_the_same_on_any_workers_and_after_a_stop():
    alone = Pretenders(1)
    trials = search("alone", alone, 20)
    best = max(trials, key=lambda trial: trial.merit)
    assert best.score == pytest.approx(10.5 - abs(math.log(best.drawn["learning_rate"] / BEST_RATE)), abs=0.01)
    assert best.settings["learning_rate"].startswith("lin_")
    pruned = next(trial for trial in trials if trial.state == "pruned")
    assert pruned.returns[0] < pruned.hurdles[0]
    assert (len(pruned.returns), pruned.score) == (1, None)
    assert f"trial {pruned.number}, seed 1" not in alone.started

    def crash(task):
        if task.label == "trial 9, seed 0":
            raise SystemExit
        return "done"

    with pytest.raises(SystemExit):
        search("crowd", Pretenders(5, crash), 20)
    crowd = Pretenders(4)
    assert search("crowd", crowd, 20) == trials
    assert "trial 0, seed 0" not in crowd.started


def test_a_failed_trial_is_tried_again_and_a_diverged_one_is_not():
    fates = {"trial 0, seed 1": "failed", "trial 1, seed 0": "diverged", "trial 2, seed 0": "lost"}
    first = Pretenders(2, lambda task: fates.get(task.label, "done"))
    assert [trial.state for trial in search("s", first, 4)] == ["failed", "diverged", "failed", "complete"]
    assert first.started.count("trial 2, seed 0") == 3
    again = Pretenders(2)
    assert [trial.state for trial in search("s", again, 4)] == ["complete", "diverged", "complete", "complete"]
    assert sorted(again.started) == ["trial 0, seed 1", "trial 2, seed 0", "trial 2, seed 1"]
    with pytest.raises(plaudit.UsageError, match=r"gamma was fixed and is now 0\.9\.\.1\.0"):
        search("s", again, 4, {"learning_rate": "1e-6..1:log", "gamma": (0.9, 1)})


def test_settings_that_cannot_work_together_are_a_trial_without_a_result():
    trials = search("s", Pretenders(1), 6, {"batch_size": [64, 10**6], "n_epochs": "1..3", "net_arch": "8/8,8"})
    assert {(trial.settings["batch_size"], trial.state) for trial in trials} == {(64, "complete"), (10**6, "refused")}
    assert {tuple(trial.settings["net_arch"]) for trial in trials} == {(8,), (8, 8)}


@pytest.mark.parametrize(
    ("algorithm", "env"), [*((name, "Pendulum-v1") for name in ALGORITHMS), ("ppo", Counter), ("sac", Counter)]
)
def test_both_ends_of_every_built_in_range_are_accepted(algorithm, env):
    untuned = plan_with({}, algorithm, env)
    space = space_for(untuned, ["gamma"], {}, None)
    assert "learning_rate" in space
    assert "gamma" not in space
    for end in ("low", "high"):
        plan_with({name: getattr(ranges, end) for name, ranges in space.items()}, algorithm, env)


@pytest.mark.parametrize(
    ("tuned", "is_better", "words"),
    [
        ([12, 23, 34], True, "+3 (95% interval +0.5159 to +5.484). Tuning helped"),
        ([40, 10, 50], False, "could be luck"),
        ([8, 17, 26], False, "untuned settings are better"),
        ([10, 20, 30], False, "equally well"),
    ],
)
def test_the_verdict(tuned, is_better, words):
    verdict = verdict_on(tuned, [10, 20, 30])
    assert verdict[0] == is_better
    assert words in verdict[1]
