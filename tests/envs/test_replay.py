import json

import gymnasium
import numpy as np
import pytest
from toy_hosts import Counter, Trap, Walk, choices, play

from plaudit.core.errors import EnvError
from plaudit.envs import local


@pytest.mark.parametrize(
    ("env", "saved_with", "restored_with"), [(Walk, 0, 0), ("Taxi-v4", 0, 0), (Walk, 2, 0), (Walk, 0, 2)]
)
def test_a_restored_run_goes_on_as_an_unbroken_one(open_envs, env, saved_with, restored_with):
    unbroken, restored = open_envs(env, 3, saved_with), open_envs(env, 3, restored_with)
    latest = play(unbroken, 25)[-1][0]
    snapshot = unbroken.snapshot()
    assert snapshot.rings == {}
    observation = restored.restore(snapshot._replace(facts=json.loads(json.dumps(snapshot.facts))))
    assert observation.parts[0].tolist() == latest
    assert play(restored, 40, observation) == play(unbroken, 40, observation)
    assert restored.snapshot().facts == unbroken.snapshot().facts


def test_a_replay_that_strays_is_noticed(open_envs):
    envs = open_envs(Walk, honours_seed=False)
    play(envs, 3)
    assert open_envs(Walk, honours_seed=False).restore(envs.snapshot()) is None


def test_a_replay_that_pays_differently_is_noticed(open_envs):
    def make():
        return gymnasium.wrappers.NormalizeReward(Counter())

    envs = open_envs(make)
    play(envs, 5)
    assert open_envs(make).restore(envs.snapshot()) is None


def test_workers_outlive_a_replay_that_raises(open_envs):
    envs = open_envs(Counter, 2)
    envs.reset()
    envs.step(choices(1, 0))
    fragile = open_envs(Trap, 2, 2, how="raise")
    assert fragile.restore(envs.snapshot()) is None
    assert fragile.reset().parts[0].tolist() == [[0], [0]]
    assert fragile.step(choices(0, 0)).observation.parts[0].tolist() == [[1], [1]]


def test_an_endless_episode_stays_small_and_is_not_restored(open_envs, monkeypatch):
    monkeypatch.setattr(local, "MOST_ACTION_BYTES", 80)
    envs = open_envs(Counter, length=np.inf)
    play(envs, 100)
    snapshot = envs.snapshot()
    assert snapshot.arrays["actions"].nbytes <= 80
    assert open_envs(Counter, length=np.inf).restore(snapshot) is None


def test_episodes_after_a_failed_restore_are_new(open_envs):
    envs = open_envs(Walk, 2)
    seen = [envs.reset().parts[0].tolist()] + [row[0] for row in play(envs, 40)]
    snapshot = envs.snapshot()
    snapshot.facts["episodes"][0]["digest"] = "something else"
    resumed = open_envs(Walk, 2)
    assert resumed.restore(snapshot) is None
    assert not np.isin(resumed.reset().parts[0], seen).any()


@pytest.mark.parametrize("n_workers", [0, 1])
def test_a_snapshot_after_a_fault_starts_new_episodes(open_envs, n_workers):
    envs = open_envs(Trap, 2, n_workers, how="raise")
    envs.reset()
    with pytest.raises(EnvError):
        envs.step(choices(0, 1))
    assert open_envs(Counter, 2).restore(envs.snapshot()) is None
