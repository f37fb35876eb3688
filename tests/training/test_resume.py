import pickle
import shutil
import signal
import time
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from helpers import OFF_POLICY, SYNCHRONOUS, python, train_small, weights, without_seconds
from toy_hosts import Walk
from toy_tasks import Reach

import plaudit
from plaudit.storage.checkpoints import Checkpoints
from plaudit.storage.metrics_file import read_metrics

STORED = Path(__file__).parents[1] / "stored" / "version-1"


def stop_at(steps):
    return lambda progress: progress.steps >= steps


def assert_same_ending(first, second):
    """Policies, metrics, and every array and replay row of the checkpoint, bit for bit."""
    for name in ("policy.safetensors", "best.safetensors"):
        assert [path.read_bytes() for path in sorted(Path(first).rglob(name))] == [
            path.read_bytes() for path in sorted(Path(second).rglob(name))
        ]
    for path in Path(first).rglob("metrics.csv"):
        assert without_seconds(read_metrics(path)) == without_seconds(read_metrics(second / path.relative_to(first)))
    ours, theirs = (Checkpoints(Path(folder, "checkpoint")).load() for folder in (first, second))
    np.testing.assert_equal((ours.arrays, ours.rings), (theirs.arrays, theirs.rings))


def check_resume(algorithm, env, **settings):
    steps = 250 if algorithm in OFF_POLICY else 1000  # the small replay wraps round
    settings |= {"steps": steps, "learning_rate": "lin_0.001"}
    train_small(algorithm, env, out="unbroken", **settings)
    train_small(algorithm, env, out="broken", callback=stop_at(0.45 * steps), **settings)
    plaudit.resume("broken", env, quiet=True)
    assert_same_ending("unbroken", "broken")


@pytest.mark.parametrize("env", [Reach(), Walk], ids=["compiled", "host"])
@pytest.mark.parametrize("algorithm", SYNCHRONOUS)
def test_a_resumed_run_ends_as_an_unbroken_one(algorithm, env):
    check_resume(algorithm, env)


@pytest.mark.parametrize(
    ("algorithm", "env", "settings"),
    [
        ("ppo", Walk, {"recurrent": "lstm", "frame_stack": 2, "seeds": 2, "noise_correlation": 0.5}),
        ("ppo", Walk, {"n_workers": 2, "eval_every": 300, "eval_episodes": 2}),
        ("td3", Reach(), {"recurrent": "gru", "memory_size": 4, "seeds": 3, "action_noise": "ou"}),
        ("reinforce", "CartPole-v1", {"seeds": 2}),
    ],
)
def test_memory_workers_and_many_seeds_resume_exactly(algorithm, env, settings):
    check_resume(algorithm, env, **settings)


@pytest.mark.parametrize("algorithm", ["ppo", "reinforce"])
def test_a_signal_in_mid_rollout_loses_nothing(algorithm, capsys):
    class Alarming(Walk):
        fuse = None

        def step(self, action):
            if Alarming.fuse is not None:
                Alarming.fuse -= 1
                if Alarming.fuse == 0:
                    signal.raise_signal(signal.SIGINT)
                    time.sleep(0.3)  # past the runner's turn, so that it pauses here
            return super().step(action)

    train_small(algorithm, Alarming, steps=500, out="unbroken")
    Alarming.fuse = 170
    with pytest.raises(KeyboardInterrupt):
        train_small(algorithm, Alarming, steps=500, out="broken")
    assert "plaudit.resume('broken', env=...)" in capsys.readouterr().err
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert Checkpoints("broken/checkpoint").load().facts["members"][0]["rows"] > 0
    plaudit.resume("broken", Alarming, quiet=True)
    assert_same_ending("unbroken", "broken")


def test_a_schedule_goes_on_where_it_was_and_stretches_to_a_new_total():
    settings = {"steps": 100, "learning_rate": plaudit.Linear(1e-3), "log_every": 10}
    train_small("sac", Reach(), out="run", callback=stop_at(40), **settings)
    rates = {row["steps"]: row["learning_rate"] for row in plaudit.resume("run", Reach(), quiet=True).metrics}
    assert (rates[40], rates[50], rates[100]) == pytest.approx((6e-4, 5e-4, 0))
    extended = plaudit.resume("run", Reach(), steps="200", quiet=True)
    assert [row["steps"] for row in extended.metrics] == list(range(10, 201, 10))
    assert extended.metrics[14]["learning_rate"] == pytest.approx(2.5e-4)
    assert plaudit.resume("run", Reach(), quiet=True).steps == 200


def test_a_run_that_reached_its_target_goes_on_to_a_higher_one_or_to_a_new_total():
    first = train_small("ppo", Reach(), steps=10_000, target=-1e6, eval_episodes=20, out="run")
    assert plaudit.resume("run", Reach(), quiet=True).steps == first.steps == 128
    assert plaudit.resume("run", Reach(), steps=256, quiet=True).steps == 256
    assert plaudit.resume("run", Reach(), steps=512, target=1, quiet=True).steps == 512


def test_an_environments_exception_keeps_what_was_learnt(capsys):
    class Brittle(Walk):
        steps = 0

        def step(self, action):
            Brittle.steps += 1
            return super().step(action) if Brittle.steps != 300 else 1 / 0

    with pytest.raises(plaudit.EnvError, match="ZeroDivisionError") as caught:
        train_small("ppo", Brittle, steps=640, learning_rate=1e-3, out="run")
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    np.testing.assert_array_equal(
        weights(plaudit.load("run")), weights(train_small("ppo", Walk, steps=256, learning_rate=1e-3).policy)
    )
    assert [row["steps"] for row in plaudit.resume("run", Brittle, quiet=True).metrics] == [128, 256, 384, 512, 640]
    assert "could not be replayed" in capsys.readouterr().err


def test_an_episode_that_cannot_be_replayed_is_cut_off_in_the_replay(capsys):
    def make():
        return gymnasium.wrappers.TimeLimit(Walk(honours_seed=False), 10**6)

    train_small("sac", make, steps=80, out="run", callback=stop_at(50), log_every=10)
    assert plaudit.resume("run", make, quiet=True).steps == 80
    assert "will not match an unbroken one" in capsys.readouterr().err
    stored = Checkpoints("run/checkpoint").load().rings["replay-0"].arrays
    assert stored["truncated"][49] or stored["terminated"][49]
    assert not stored["truncated"][:49].any()


def test_what_cannot_be_resumed_says_why():
    train_small("ppo", Walk, steps=256, seeds=2, out="run")
    for folder, arguments, message in [
        ("run", {}, r"plaudit.resume\('run', env=...\)"),
        ("run/seed-1", {"env": Walk}, "one seed of a larger run"),
        ("run", {"env": Walk, "gamma": 0.5}, "cannot change gamma"),
        ("run", {"env": Walk, "steps": 10}, "above the 256 taken"),
        ("run", {"env": "CartPole-v1", "steps": 999}, "does not fit this run"),
        ("nowhere", {}, "no such folder"),
    ]:
        before = Path("run/config.json").read_text()
        with pytest.raises(plaudit.PlauditError, match=message):
            plaudit.resume(folder, quiet=True, **arguments)
        assert Path("run/config.json").read_text() == before


def test_a_run_that_goes_on_is_no_longer_marked_as_diverged():
    train_small("ppo", Reach(), steps=999, out="run", callback=stop_at(1))
    Path("run/diverged.txt").touch()
    plaudit.resume("run", Reach(), quiet=True)
    assert not Path("run/diverged.txt").exists()


def test_two_runs_cannot_write_one_folder():
    def intrude(progress):
        with pytest.raises(plaudit.FileError, match="Another run is writing"):
            plaudit.resume("run", Reach())
        return True

    assert train_small("ppo", Reach(), steps=999, out="run", callback=intrude).steps == 128


def test_a_run_killed_before_its_first_checkpoint_starts_again():
    train_small("ppo", "Pendulum-v1", steps=500, out="unbroken")
    shutil.copytree("unbroken", "killed", ignore=shutil.ignore_patterns("checkpoint", "*.safetensors"))
    plaudit.resume("killed", quiet=True)
    assert_same_ending("unbroken", "killed")


def test_sigterm_and_kill_lose_nothing():
    command = [
        "-m",
        "plaudit",
        "train",
        "a2c",
        "CartPole-v1",
        "--steps",
        "300k",
        "--save-every",
        "0",
        "--eval-episodes",
        "0",
    ]
    process = python(*command, "--out", "broken")
    for number, rows in ((signal.SIGKILL, 10), (signal.SIGTERM, 30)):
        while not Path("broken/metrics.csv").exists() or len(read_metrics("broken/metrics.csv")) < rows:
            assert process.poll() is None, process.communicate()
            time.sleep(0.01)
        process.send_signal(number)
        _, error = process.communicate()
        assert process.returncode == -number
        assert ("Go on with: plaudit resume broken" in error) == (number == signal.SIGTERM)
        process = python("-m", "plaudit", "resume", "broken")
    assert "300,000 steps" in process.communicate()[0]
    plaudit.train("a2c", "CartPole-v1", steps=300_000, eval_episodes=0, out="unbroken", quiet=True)
    assert_same_ending("unbroken", "broken")


@pytest.mark.parametrize(("name", "action"), [("ppo", -0.0029265), ("sac", 0.2151498)])
def test_runs_stored_as_version_1_load_and_resume_without_unpickling(name, action, monkeypatch):
    for attribute in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(pickle, attribute, None)
    shutil.copytree(STORED / name, name)
    np.testing.assert_allclose(plaudit.load(name).predict([1, 0, 0.5])[0], action, atol=1e-6)
    before = read_metrics(f"{name}/metrics.csv")
    run = plaudit.resume(name, quiet=True)
    assert run.metrics[: len(before)] == before
    assert run.steps > before[-1]["steps"]
