import itertools
import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from helpers import train, train_small, weights
from toy_hosts import Counter
from toy_tasks import Reach

import plaudit
from plaudit.algorithms import ALGORITHMS
from plaudit.core.options import RunOptions
from plaudit.storage.metrics_file import read_metrics
from plaudit.training import presets
from plaudit.training.api import make_plan


def test_a_run_leaves_a_folder_that_loads_and_is_never_overwritten():
    run = train_small("ppo", "CartPole-v1", steps=1000, out="run", eval_episodes=3, log_every=500)
    assert {path.name for path in Path("run").glob("[!.]*")} == {
        "config.json", "metrics.csv", "policy.safetensors", "best.safetensors", "checkpoint"
    }  # fmt: skip
    rows = read_metrics("run/metrics.csv")
    assert [row["steps"] for row in rows] == [512, 1024]
    assert {"seconds", "return", "length", "kl", "clip_fraction", "entropy", "explained_variance"} < rows[0].keys()
    for path in ("run", "run/policy.safetensors"):
        np.testing.assert_array_equal(weights(plaudit.load(path)), weights(run.policy))
    np.testing.assert_array_equal(plaudit.evaluate("run", episodes=3).returns, run.evaluation.returns)

    before = Path("run/policy.safetensors").read_bytes()
    with pytest.raises(plaudit.FileError, match="plaudit resume run"):
        train_small("ppo", "CartPole-v1", steps=128, seed=1, out="run")
    assert Path("run/policy.safetensors").read_bytes() == before


def test_nothing_is_written_without_a_folder():
    train_small("ppo", "CartPole-v1", steps=128)
    assert not list(Path().iterdir())


def test_keywords_outrank_a_file_which_outranks_a_preset(monkeypatch):
    preset = {"gamma": 0.1, "gae_lambda": 0.1, "ent_coef": 0.1, "steps": 7, "memory_size": 3}
    monkeypatch.setattr("plaudit.training.plan.find_preset", lambda *_: ("tuned", preset))
    Path("mine.yaml").write_text("gae-lambda: 0.2\nent_coef: 0.2\n")
    plan = make_plan(plaudit.PPO(ent_coef=0.3), "CartPole-v1", "mine.yaml", {})
    found = plan.algorithm
    assert (found.gamma, found.gae_lambda, found.ent_coef, found.memory_size, plan.options.steps) == (
        0.1,
        0.2,
        0.3,
        64,
        7,
    )
    assert make_plan("PPO", "CartPole-v1", None, {"preset": None}).algorithm == plaudit.PPO()


def test_a_runs_config_repeats_it():
    first = train_small("ppo", "Pendulum-v1", steps=300, seed=3, learning_rate="lin_1e-3_1e-4", out="run")
    second = train("ppo", "Pendulum-v1", config="run/config.json")
    np.testing.assert_array_equal(weights(first.policy), weights(second.policy))
    assert json.loads(Path("run/config.json").read_text())["settings"]["learning_rate"] == "lin_0.001_0.0001"


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_preset_is_valid(algorithm):
    tables = presets.tables(algorithm)
    assert tables
    for name, table in tables.items():
        for env in table.pop("envs", [name]):
            assert env == presets.ATARI or any(spec.name == env for spec in gymnasium.registry.values())
        RunOptions(steps=table.pop("steps"))
        ALGORITHMS[algorithm](**table).experience()


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("1e5", 100_000),
        ("100k", 100_000),
        ("1.5M", 1_500_000),
        (" 100_000 ", 100_000),
        (1e5, 100_000),
        (np.int64(7), 7),
    ],
)
def test_numbers_as_people_type_them(given, expected):
    assert RunOptions(steps=given).steps == expected


@pytest.mark.parametrize(
    ("algorithm", "env", "settings", "message"),
    [
        ("pop", "CartPole-v1", {}, "Did you mean 'ppo'"),
        ("ppo", "CartPool-v1", {}, "CartPole-v1"),
        ("ppo", "CartPole-v1", {"gama": 0.9}, "Did you mean 'gamma'"),
        ("ppo", "CartPole-v1", {"gamma": 1.5}, "gamma must be a number, at least 0 and at most 1; got 1.5"),
        ("ppo", "CartPole-v1", {"gamma": float("nan")}, "gamma must be"),
        ("ppo", "CartPole-v1", {"steps": 2.5}, "steps must be a whole number"),
        ("ppo", "CartPole-v1", {"steps": True}, "steps must be a whole number"),
        ("ppo", "CartPole-v1", {"learning_rate": lambda left: left}, "lin_START"),
        ("ppo", "CartPole-v1", {"seeds": [1, 1]}, "different seeds"),
        ("ppo", "CartPole-v1", {"target": 1, "eval_episodes": 0}, "target needs evaluation"),
        ("ppo", "CartPole-v1", {"recurrent": "gru", "n_steps": 50}, "multiple of sequence_length"),
        ("ppo", "CartPole-v1", {"n_envs": 10**6, "n_steps": 10**6}, "GB of memory"),
        ("sac", "Pendulum-v1", {"buffer_size": 2, "n_steps": 5}, "buffer_size is too small"),
        (len, "CartPole-v1", {}, "is not an algorithm"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_nothing(algorithm, env, settings, message):
    with pytest.raises(plaudit.UsageError, match=message):
        plaudit.train(algorithm, env, out="run", **settings)
    assert not Path("run").exists()


def test_a_callback_gets_typed_progress_and_can_stop_the_run():
    seen = []

    def note(progress):
        seen.append((progress.steps, progress.total_steps, weights(progress.policy)))
        return progress.steps >= 256

    run = train_small("ppo", Reach(), steps=1280, callback=note, eval_episodes=2)
    assert [entry[:2] for entry in seen] == [(128, 1280), (256, 1280)]
    assert run.steps == 256
    assert len(run.evaluation.returns) == 2
    np.testing.assert_array_equal(seen[-1][2], weights(run.policy))


def test_each_seed_stops_at_its_own_target():
    runs = train("ppo", "CartPole-v1", seeds=2, target=200, eval_episodes=1, out="run")
    for run in runs:
        assert run.reached_target
        assert run.steps == run.metrics[-1]["steps"] < 50_000
        assert len(run.evaluation.returns) == 20
        assert run.evaluation.mean >= 200
        np.testing.assert_array_equal(weights(plaudit.load(f"run/seed-{run.seed}")), weights(run.policy))
    with pytest.raises(plaudit.FileError, match="several seeds"):
        plaudit.load("run")


class Fickle(Counter):
    """Pays for action 1 in training until it has been stepped a while, and then for action 0. It tests action 1."""

    def __init__(self, trains):
        super().__init__(length=1, terminates=True)
        self.trains, self.steps = trains, 0

    def step(self, action):
        self.steps += 1
        late = self.trains and self.steps > 500
        return self.count, float(action == 1) if not late else 0.5 * (action == 0), True, False, {}


@pytest.mark.parametrize("eval_every", [None, 200])
def test_the_best_policy_is_kept_as_well_as_the_last(eval_every):
    made = itertools.count()
    settings = {"n_envs": 1, "steps": 6000, "learning_rate": 0.003, "ent_coef": 0.3, "n_workers": 0}
    run = train("a2c", lambda: Fickle(next(made) == 1), out="run", eval_episodes=2, eval_every=eval_every, **settings)
    assert run.evaluation.mean == 0
    for best in (run.best_policy, plaudit.load("run/best.safetensors")):
        assert best.predict([0])[0] == 1


def test_evaluation_does_not_favour_short_episodes():
    policy = train("a2c", Counter, steps=40).policy
    vector = gymnasium.vector.SyncVectorEnv([lambda: Counter(1), lambda: Counter(10)])
    result = plaudit.evaluate(policy, vector, episodes=4)
    assert result.mean == 5.5
    assert result.interval == pytest.approx((5.5 - 3.182446 * 1.5 * 3**0.5, 5.5 + 3.182446 * 1.5 * 3**0.5))

    with pytest.warns(UserWarning, match="had not ended after 10,000 steps, so evaluation capped"):
        endless = plaudit.evaluate(policy, lambda: Counter(10**9), episodes=1)
    assert (endless.capped, endless.mean) == (1, 10_000)
    with pytest.raises(plaudit.UsageError, match="environment that it was trained on"):
        plaudit.evaluate(policy, "CartPole-v1")


def test_a_parameterised_environment_runs_as_written():
    run = train_small(
        "ppo", "CartPole-v1", steps=500, env_kwargs={"sutton_barto_reward": True}, out="run", log_every=500
    )
    assert run.metrics[0]["return"] == plaudit.evaluate("run", episodes=2).mean == -1


def test_a_saved_policy_starts_a_new_run():
    first = train_small("ppo", Reach(), steps=500, net_arch=[16], out="run")
    second = train("a2c", Reach(), steps=40, seed=5, learning_rate=0, start_from="run")
    np.testing.assert_array_equal(weights(first.policy.actor), weights(second.policy.actor))
    np.testing.assert_allclose(weights(first.policy.senses), weights(second.policy.senses), atol=1e-2)
    with pytest.raises(plaudit.UsageError, match="gaussian, and sac trains a squashed one"):
        train("sac", Reach(), start_from="run")
