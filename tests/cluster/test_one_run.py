"""One run that collects on a cluster's workers."""

import json
import pickle
import signal
import sys
import threading
from pathlib import Path

import equinox
import gymnasium
import numpy as np
import pytest
from helpers import train_small, weights
from toy_hosts import Counter
from toy_simulators import Corridor, Unrepeatable
from toy_tasks import Reach

import plaudit
from plaudit.cli.main import main
from plaudit.core.shipping import ship
from plaudit.policies.layers import Borrowed
from plaudit.runners.cluster import crew
from plaudit.storage.checkpoints import Checkpoints
from plaudit.training.api import make_plan

CORRIDOR = "toy_simulators:Corridor-v0"
PPO = {"recurrent": "gru", "memory_size": 4, "steps": 768, "log_every": 128}
REPLACED = "is being replaced: the worker at tcp://127.0.0.1:"


def collectors(cluster):
    """How many each worker has."""
    counts = cluster.client.run(lambda: sum(thread.name == "plaudit collector" for thread in threading.enumerate()))
    return sorted(counts.values())


def at(steps, action):
    return lambda progress: progress.steps == steps and action()


def mishap(step, what):
    Path("armed").touch()
    return {"mishap": [str(Path("armed").absolute()), step, what]}


def assert_same(run, other):
    np.testing.assert_array_equal(weights(run.policy), weights(other.policy))
    tables = [[[row[name] or 0 for name in ("steps", "episodes", "return")] for row in r.metrics] for r in (run, other)]
    np.testing.assert_allclose(*tables, rtol=1e-5)  # metrics.csv rounds them


@pytest.fixture(autouse=True)
def nothing_is_left(cluster, monkeypatch):
    monkeypatch.setattr(crew, "ROLL_CALL_SECONDS", 0.05)
    yield
    cluster.wait_until(lambda: not any(collectors(cluster)), 20)
    cluster.wait_until(
        lambda: not cluster.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)), 20
    )


@pytest.fixture(scope="module")
def alone():
    return train_small("ppo", CORRIDOR, n_workers=0, **PPO)


def test_a_run_is_the_same_as_on_one_machine_although_it_moves_and_is_interrupted(cluster, alone, capsys):
    seen, closed = [], Path("closed").absolute()
    settings = PPO | {"out": "run", "env_kwargs": {"closed": str(closed)}, "cluster": cluster.address}
    callbacks = [lambda progress: seen.append(collectors(cluster)), at(256, lambda: signal.raise_signal(signal.SIGINT))]
    with pytest.raises(KeyboardInterrupt):
        train_small("ppo", CORRIDOR, callback=callbacks, **settings)
    assert seen == [[1, 1]] * 2
    assert closed.read_text() == "x" * 5  # the four copies, and the one that showed the spaces
    assert "plaudit resume run --cluster ADDRESS" in capsys.readouterr().err
    assert cluster.address.rpartition("//")[2] not in Path("run/config.json").read_text()

    plaudit.resume("run", quiet=True, n_workers=0, callback=at(512, lambda: True))
    assert_same(plaudit.resume("run", quiet=True, n_workers=3, cluster=cluster.client), alone)


def test_a_rollout_that_was_left_half_way_on_one_machine_is_finished_on_a_cluster(cluster, alone):
    class Interrupting(Corridor):
        calls = 0

        def step(self, action):
            Interrupting.calls += 1
            if Interrupting.calls == 150:
                signal.raise_signal(signal.SIGINT)
            self.seconds = 0.01 * (Interrupting.calls >= 150)
            return super().step(action)

    with pytest.raises(KeyboardInterrupt):
        train_small("ppo", Interrupting, n_workers=0, out="run", save_every=0, **PPO)
    assert Checkpoints("run/checkpoint").load().facts["members"][0]["rows"] > 0
    assert_same(plaudit.resume("run", Corridor, quiet=True, n_workers=None, cluster=cluster.client), alone)


def test_a_lost_collector_is_replayed_elsewhere_and_moves_to_a_worker_that_joins(cluster, alone):
    def join():
        assert collectors(cluster) == [2]
        cluster.start_workers()

    def spread():
        cluster.wait_until(lambda: collectors(cluster) == [1, 1], 20)

    callbacks = [at(128, cluster.kill_worker), at(256, join), at(768, spread)]
    with pytest.warns(UserWarning, match=REPLACED + r"\d+ died"):
        assert_same(train_small("ppo", CORRIDOR, cluster=cluster.client, callback=callbacks, **PPO), alone)


def test_a_silent_collector_is_replaced(cluster, alone):
    Path("hanging").touch()
    settings = PPO | {"env_kwargs": mishap(20, "hang once"), "step_timeout": 5}
    with pytest.warns(UserWarning, match=REPLACED + r"\d+ gave no answer for 5 seconds"):
        run = train_small("ppo", CORRIDOR, cluster=cluster.client, **settings)
    Path("hanging").unlink()
    assert_same(run, alone)


def test_whole_episodes_of_unequal_shares_that_take_several_calls(cluster, monkeypatch):
    monkeypatch.setattr("plaudit.runners.cluster.collection.ANSWER_EVERY_SECONDS", 0)
    settings = {"n_envs": 3, "steps": 400, "longest_episode": 64}
    there = train_small("reinforce", Corridor, cluster=cluster.client, **settings)
    assert_same(there, train_small("reinforce", Corridor, n_workers=0, **settings))


def test_episodes_that_cannot_be_replayed_are_cut_and_never_joined(cluster):
    # The checkpoint that the callback waits for holds the row that the loss then changes.
    settings = {"steps": 96, "log_every": 16, "save_every": 0, "out": "run", "cluster": cluster.client}
    with pytest.warns(UserWarning, match=REPLACED):
        run = train_small("sac", Unrepeatable, callback=at(32, cluster.kill_worker), **settings)
    replay = Checkpoints("run/checkpoint").load().rings["replay-0"].arrays
    replay = {name: array[:48] for name, array in replay.items()}
    goes_on = (replay["next_observation.parts.0"][:-1] == replay["observation.parts.0"][1:]).all(-1)
    np.testing.assert_array_equal(goes_on, ~(replay["terminated"] | replay["truncated"])[:-1])
    assert np.argwhere(replay["truncated"]).tolist() == [[15, 0]]
    assert [row["return"] for row in run.metrics if row["episodes"]] == [25, 25]


def test_each_of_a3cs_gradients_is_applied_once(cluster):
    settings = {"n_envs": 2, "steps": 600, "log_every": 100, "out": "run", "env_kwargs": mishap(30, "die once")}
    with pytest.warns(UserWarning, match=REPLACED):
        run = train_small("a3c", CORRIDOR, cluster=cluster.client, **settings)
    saved = Checkpoints("run/checkpoint").load().arrays
    counts = {name: int(array) for name, array in saved.items() if name.endswith(".count") and "journal" not in name}
    assert {count for name, count in counts.items() if "optimizer" in name} == {60}
    assert counts["rewards.count"] == run.steps == 600  # the statistics are of all the workers' steps
    assert max(row["staleness"] for row in run.metrics) > 0
    assert np.isfinite(weights(run.policy)).all()


def test_one_a3c_worker_learns_the_same_on_a_cluster_as_here(cluster):
    settings = {"n_envs": 2, "steps": 200, "n_workers": 1}
    there = train_small("a3c", CORRIDOR, cluster=cluster.client, **settings)
    np.testing.assert_allclose(
        weights(there.policy), weights(train_small("a3c", CORRIDOR, **settings).policy), atol=1e-5
    )


def test_a_simulator_that_kills_every_worker_ends_the_run(cluster):
    settings = PPO | {"env_kwargs": mishap(5, "die"), "step_timeout": 5, "out": "run"}
    complaint = r"No worker is left to step Corridor-v0: the worker at \S+ died\. A simulator that crashes"
    with pytest.warns(UserWarning, match=REPLACED), pytest.raises(plaudit.ClusterError, match=complaint) as caught:
        train_small("ppo", CORRIDOR, cluster=cluster.client, **settings)
    assert "The run is kept" in caught.value.__notes__[-1]


def test_a_collector_that_is_lost_again_and_again_ends_the_run_although_it_delivers(cluster, monkeypatch):
    monkeypatch.setattr(crew, "MOST_RECENT_LOSSES", 2)
    settings = PPO | {"n_workers": 1, "callback": lambda progress: cluster.kill_worker()}
    with pytest.warns(UserWarning, match=REPLACED), pytest.raises(plaudit.ClusterError, match="lost 2 times"):
        train_small("ppo", CORRIDOR, cluster=cluster.client, **settings)


def test_a_simulators_exception_names_its_worker_and_its_line(cluster):
    with pytest.raises(plaudit.EnvError, match=r"Corridor-v0 \(copy \d\), at step .*the valve is stuck") as caught:
        train_small("ppo", CORRIDOR, cluster=cluster.client, env_kwargs=mishap(5, "raise"), **PPO)
    assert "worker at tcp://127.0.0.1" in caught.value.__notes__[0]
    assert "in befall" in str(caught.value.__cause__)


def test_a_worker_that_lacks_the_environment_is_named(cluster, capsys, monkeypatch):
    Path("on_the_client.py").write_text(
        "import gymnasium, toy_hosts\nclass Mine(toy_hosts.Counter): pass\ngymnasium.register('OnlyHere-v0', Mine)"
    )
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert main(["train", "a2c", "on_the_client:OnlyHere-v0", "--cluster", cluster.address]) == 1
    error = capsys.readouterr().err
    assert error.startswith("error: The worker at tcp://127.0.0.1:")
    assert "cannot make OnlyHere-v0: ModuleNotFoundError: No module named 'on_the_client'" in error
    assert not list(Path("runs").iterdir())


def test_a_stock_id_leaves_its_twin_so_that_it_resumes_anywhere(cluster, capsys):
    flags = ["--quiet", "--eval-episodes", "2"]
    assert (
        main(["train", "a2c", "CartPole-v1", "--steps", "80", "--out", "run", "--cluster", cluster.address, *flags])
        == 0
    )
    assert main(["resume", "run", "--steps", "120", "--n-workers", "0", *flags]) == 0
    assert main(["resume", "run", "--steps", "160", "--n-workers", "none", "--cluster", cluster.address, *flags]) == 0
    output = capsys.readouterr()
    assert "160 steps" in output.out and not output.err


def test_what_a_run_registers_on_a_worker_does_not_outlive_it(cluster):
    gymnasium.register("Passing-v0", Corridor)
    try:
        train_small("ppo", lambda: gymnasium.make("Passing-v0"), cluster=cluster.client, **PPO)
    finally:
        del gymnasium.registry["Passing-v0"]
    assert not any(cluster.client.run(lambda: "Passing-v0" in gymnasium.registry).values())


@pytest.mark.parametrize(
    ("algorithm", "given", "expected"),
    [
        ("ppo", {"n_workers": 3}, {"n_envs": 8, "n_steps": 128}),
        ("ppo", {"n_workers": 16}, {"n_envs": 16, "n_steps": 64}),
        ("ppo", {"n_workers": 100}, {"n_envs": 100, "n_steps": 32}),
        ("ppo", {"n_workers": 16, "n_steps": 50}, {"n_envs": 16, "n_steps": 50}),
        ("a2c", {"n_workers": 16}, {"n_envs": 16, "n_steps": 5}),
        ("a3c", {"n_workers": 16}, {"n_envs": 8}),
        ("sac", {}, {"n_envs": 2, "train_freq": 8, "gradient_steps": 16}),
        ("sac", {"train_freq": 4}, {"n_envs": 2, "train_freq": 4, "gradient_steps": 2}),
        ("sac", {"n_envs": 4}, {"n_envs": 4, "train_freq": 8, "gradient_steps": 8}),
        ("sac", {"gradient_steps": 3}, {"n_envs": 2, "train_freq": 1, "gradient_steps": 3}),
        ("sac", {"gradient_steps": -1}, {"n_envs": 2, "train_freq": 8, "gradient_steps": -1}),
    ],
)
def test_defaults_use_every_worker_and_yield_to_the_user(cluster, algorithm, given, expected):
    settings = make_plan(algorithm, Unrepeatable, None, given, cluster.client).algorithm.values()
    assert {name: settings[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("env", "settings", "complaint"),
    [
        (Reach(), {}, "nothing to do"),
        (Counter(), {}, "is an object or a vector"),
        (Counter, {"n_workers": 0}, "would leave the cluster unused"),
        (lambda lock=threading.Lock(): Counter(), {}, "cannot be pickled"),  # noqa: B008
    ],
)
def test_what_cannot_use_a_cluster_is_refused(cluster, env, settings, complaint):
    with pytest.raises(plaudit.UsageError, match=complaint):
        plaudit.train("a2c", env, cluster=cluster.client, out="run", **settings)
    assert not Path("run").exists()


def test_a_network_of_ones_own_survives_the_way_to_a_worker():
    layer = Borrowed.init(None, equinox.nn.Linear, 2, 3)
    arrived = pickle.loads(ship(layer))
    assert arrived.structure.rebuild(arrived.weights).out_features == 3


def test_a_file_cannot_name_a_cluster(cluster):
    Path("settings.json").write_text(json.dumps({"cluster": cluster.address}))
    with pytest.raises(plaudit.UsageError, match="cannot name a cluster"):
        plaudit.train("a2c", Counter, config="settings.json")
