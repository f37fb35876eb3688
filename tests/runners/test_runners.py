import dataclasses
import itertools
from pathlib import Path

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import output_of, train, train_small, weights
from toy_hosts import Counter
from toy_tasks import Reach, on_host

import plaudit
from plaudit.runners import job


@pytest.mark.parametrize("algorithm", ["ppo", "reinforce-baseline", "sac"])
def test_the_two_runners_agree_on_a_deterministic_environment(algorithm):
    task, steps = Reach(random_start=False), 100 if algorithm == "sac" else 500
    # Adam would magnify rounding in the gradients that are all but zero.
    compiled, host = (
        train_small(algorithm, env, steps=steps, optimizer="sgd", learning_rate=0.02) for env in (task, on_host(task))
    )
    untrained = train_small(algorithm, task, steps=steps, optimizer="sgd", learning_rate=0)
    assert np.abs(weights(compiled.policy.actor) - weights(untrained.policy.actor)).max() > 1e-3
    np.testing.assert_allclose(weights(compiled.policy), weights(host.policy), rtol=1e-4, atol=1e-5)
    for ours, theirs in zip(compiled.metrics, host.metrics, strict=True):
        assert ours["steps"] == theirs["steps"]
        assert (ours["return"] or 0) == pytest.approx(theirs["return"] or 0, rel=1e-4)


@pytest.mark.parametrize("algorithm", ["ppo", "reinforce", "td3"])
def test_a_seed_learns_the_same_alone_and_among_others(algorithm):
    settings = {"steps": 100 if algorithm == "td3" else 400, "optimizer": "sgd", "learning_rate": 0.02}
    runs = train_small(algorithm, Reach(), seed=4, seeds=3, **settings)
    alone = train_small(algorithm, Reach(), seed=6, **settings)
    assert [run.seed for run in runs] == [4, 5, 6]
    np.testing.assert_allclose(weights(runs[2].policy), weights(alone.policy), rtol=1e-4, atol=1e-5)
    assert not np.allclose(weights(runs[1].policy), weights(alone.policy), atol=1e-2)


def test_many_seeds_on_the_host():
    runs = train_small("ppo", on_host(Reach()), seeds=[3, 1], steps=256)
    alone = train_small("ppo", on_host(Reach()), seed=1, steps=256)
    np.testing.assert_array_equal(weights(runs[1].policy), weights(alone.policy))


def test_one_core_and_two_learn_the_same(monkeypatch):
    two = train_small("ppo", Reach(), steps=500)
    monkeypatch.setattr(job, "SPLIT_FROM_STEPS", 10**9)
    np.testing.assert_allclose(weights(train_small("ppo", Reach(), steps=500).policy), weights(two.policy), atol=1e-5)


@pytest.mark.parametrize("env", [Reach(), on_host(Reach())], ids=["compiled", "host"])
def test_logging_saving_and_evaluating_change_nothing(env):
    plain = train_small("ppo", env, steps=1000, log_every=1000)
    busy = train_small("ppo", env, steps=1000, log_every=1, save_every=0, eval_every=300, eval_episodes=2, out="run")
    np.testing.assert_array_equal(weights(plain.policy), weights(busy.policy))


@pytest.mark.parametrize("env", ["CartPole-v1", lambda: gymnasium.make("CartPole-v1")], ids=["compiled", "host"])
def test_a_new_seed_length_or_coefficient_compiles_nothing(env, caplog):
    train_small("ppo", env, steps=300)
    with jax.log_compiles():
        changes = {"learning_rate": "lin_0.01", "clip_range": 0.1, "ent_coef": 0.1, "gamma": 0.9, "max_grad_norm": 2}
        train_small("ppo", env, steps=700, seed=9, **changes)
        assert "Compiling" not in caplog.text
        train_small("ppo", env, steps=100, n_epochs=1)
        assert "Compiling" in caplog.text


def test_a_second_process_reuses_the_cache_and_importing_changes_nothing(tmp_path):
    script = """
import os, signal, jax, jax.monitoring
def process_state():
    return dict(jax.config.values), dict(os.environ), signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
before = process_state()
import plaudit
for name in plaudit.__all__:
    getattr(plaudit, name)
assert process_state() == before
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event.rpartition("/")[2]))
plaudit.train("a2c", "CartPole-v1", steps=100, seed=os.getpid(), eval_episodes=0)
assert process_state()[1:] == before[1:]
print(events.count("cache_misses"), events.count("cache_hits"))
"""
    first, second = (output_of("-c", script, JAX_COMPILATION_CACHE_DIR=str(tmp_path)).split() for _ in range(2))
    assert first[0] != "0"
    assert second == ["0", first[0]]


def test_training_is_right_on_a_backend_that_the_user_started():
    script = """
import jax
jax.config.update("jax_enable_x64", True)
jax.numpy.zeros(1).block_until_ready()
import gymnasium, plaudit
for env in "CartPole-v1", lambda: gymnasium.make("CartPole-v1"):
    print(plaudit.train("ppo", env, steps=15_000, eval_episodes=5).evaluation.mean)
assert len(jax.devices()) == 1 and jax.config.jax_enable_x64
"""
    assert min(map(float, output_of("-c", script).split())) > 150


def test_neighbouring_seeds_and_evaluation_share_no_stream():
    starts = []

    class Noting(Counter):
        def reset(self, *, seed=None, options=None):
            observation = super().reset(seed=seed)
            starts.append(self.np_random.random())
            return observation

    train("a2c", lambda: Noting(length=6), seeds=2, n_envs=4, steps=20, eval_episodes=4)
    probe, *streams = starts
    assert len(set(streams)) == len(streams) >= 8 + 8
    assert probe not in streams


def test_reinforce_does_not_favour_short_episodes():
    lengths = itertools.cycle([1, 10])
    run = train("reinforce", lambda: Counter(next(lengths), terminates=True), n_envs=4, steps=22, log_every=22)
    assert (run.steps, run.metrics[0]["episodes"], run.metrics[0]["return"]) == (22, 4, 5.5)


def test_autoreset_fillers_are_neither_counted_nor_learnt_from():
    vector = gymnasium.wrappers.vector.TransformReward(
        gymnasium.vector.SyncVectorEnv([lambda: Counter(3, terminates=True)]), lambda reward: reward
    )
    run = train("a2c", vector, n_steps=8, steps=3000, gamma=0.5, log_every=1, learning_rate="lin_0.003")
    assert (run.metrics[0]["steps"], run.metrics[0]["episodes"], run.metrics[0]["return"]) == (6, 2, 3)
    np.testing.assert_allclose(run.value([[0], [1], [2]]), [1.75, 1.5, 1], rtol=0.03)


@pytest.mark.parametrize("host", [False, True])
def test_an_episode_that_never_ends_is_an_error_for_reinforce(host):
    class Endless(Reach):
        def step(self, state, action, key):
            return state, state, 0.0, False

    with pytest.raises(plaudit.EnvError, match=r"had not ended after 10,000 steps.*TimeLimit"):
        train("reinforce", (lambda: Counter(10**9)) if host else Endless(max_episode_steps=None), n_envs=1)


@pytest.mark.parametrize("env", [Reach(), on_host(Reach())], ids=["compiled", "host"])
def test_weights_that_blow_up_stop_the_run(env):
    with pytest.raises(plaudit.DivergedError, match=r"not finite. Lower learning_rate \(1e\+38\)"):
        train_small("ppo", env, steps=5000, learning_rate=1e38, out="run")
    with pytest.raises(plaudit.FileError, match="has not saved a policy"):
        plaudit.load("run")
    assert "Lower learning_rate" in Path("run/diverged.txt").read_text()


@dataclasses.dataclass(frozen=True)
class Huge(Reach):
    def step(self, state, action, key):
        return state, jnp.full(2, 1e25) + action.sum(), action.sum(), False


@pytest.mark.parametrize(
    ("env", "learning_rate", "cause"),
    [("Pendulum-v1", 1e3, "Lower learning_rate"), (Huge(), 1e-3, "too large to square")],
    ids=["weights", "statistics"],
)
def test_a_divergence_is_put_down_to_what_broke_first(env, learning_rate, cause):
    with pytest.raises(plaudit.DivergedError, match=cause):
        train("a2c", env, steps=60_000, preset=None, optimizer="sgd", max_grad_norm=None, learning_rate=learning_rate)


@pytest.mark.filterwarnings("ignore:.*encountered in dot")
@pytest.mark.parametrize("steps", [40, 4], ids=["training", "evaluation"])
def test_an_environment_is_never_handed_the_action_of_weights_that_overflow(steps):
    class Overflowing(plaudit.A2C):
        def apply(self, state, gradient):
            network = jax.tree.map(lambda weights: weights * 1e30, state.actor.network)
            return state._replace(actor=state.actor._replace(network=network))

    class Fussy(gymnasium.Wrapper):
        def step(self, action):
            assert np.isfinite(action).all()
            return super().step(action)

    settings = {"n_envs": 1, "n_steps": 4, "activation": "relu", "eval_episodes": 1, "steps": steps, "out": "run"}
    with pytest.raises(plaudit.DivergedError, match=r"by step 4 with seed 0\. The policy gave an action that is not"):
        train(Overflowing, lambda: Fussy(gymnasium.make("Pendulum-v1")), **settings)
    assert [path.name for path in Path("run").glob("[dp]*")] == ["diverged.txt"]


def test_a_replay_that_cannot_fit_is_refused_with_the_figures():
    with pytest.raises(plaudit.UsageError, match=r"1,000,000,000 transitions of 26 bytes needs 26,000.0 GB"):
        train("sac", Reach(), buffer_size=10**9, seeds=1000)


@dataclasses.dataclass(frozen=True)
class Spoilt(Reach):
    def reset(self, key):
        return jnp.int32(0), jnp.zeros(2)

    def step(self, state, action, key):
        return state + 1, jnp.zeros(2), jnp.where(state == 6, jnp.nan, 0), False


def test_a_jax_environments_faults_are_named():
    with pytest.raises(plaudit.EnvError, match=r"Spoilt \(copy 0\), at its step 7, gave a reward that is not finite"):
        train("a2c", Spoilt(), steps=1000)

    class Misshapen(Reach):
        def step(self, state, action, key):
            return state, jnp.zeros(3), 0.0, False

    with pytest.raises(plaudit.EnvError, match=r"Misshapen failed at its first step.*shape \(3,\), not \(2,\)"):
        train("a2c", Misshapen())


def test_exploration_noise_is_correlated_as_asked():
    taken = []

    class Noting(gymnasium.Wrapper):
        def step(self, action):
            taken.append(action[0])
            return super().step(action)

    train_small(
        "ddpg", lambda: Noting(on_host(Reach())()), steps=2000, learning_rate=0, action_noise="ou", noise_std=0.1
    )
    noise = np.array(taken[50:])
    assert noise.std() == pytest.approx(0.1, rel=0.15)
    assert np.corrcoef(noise[:-1], noise[1:])[0, 1] == pytest.approx(0.85, abs=0.04)
