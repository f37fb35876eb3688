"""Every algorithm learns, on its defaults, and every critic finds the true values."""

import numpy as np
import pytest
from helpers import OFF_POLICY, train
from toy_tasks import Chains, Reach, Recall

from plaudit.algorithms import ALGORITHMS

GOOD_SCORE = 0.7


def score(task, run):
    return task.score(run.evaluation.mean)


# Each update meets both kinds of action; those that share one take a kind each.
@pytest.mark.parametrize(
    ("algorithm", "discrete"),
    [(name, False) for name in ("reinforce", "one-step-ac", "q-ac", "a3c", "trpo", "ppo", "ppo-penalty")]
    + [(name, True) for name in ("reinforce-baseline", "q-ac", "a2c", "trpo")],
)
def test_on_policy_defaults_learn(algorithm, discrete):
    task = Reach(discrete, reward_scale=1e-3) if discrete else Reach(reward_scale=1e3, action_range=(0, 512))
    assert score(task, train(algorithm, task, steps=150_000, eval_episodes=200)) > GOOD_SCORE


@pytest.mark.parametrize(
    ("algorithm", "task"),
    [
        ("ddpg", Reach(reward_scale=1e3, action_range=(0, 512))),
        ("td3", Reach(reward_scale=1e-3, max_episode_steps=50)),
        ("sac", Reach(reward_scale=100, action_range=(-0.01, 0.03))),
    ],
)
def test_off_policy_defaults_learn(algorithm, task):
    assert score(task, train(algorithm, task, steps=2_500, eval_episodes=200)) > GOOD_SCORE


@pytest.mark.parametrize("algorithm", [name for name in ALGORITHMS if name != "reinforce"])
def test_critics_converge_to_the_closed_form_through_termination_and_truncation(algorithm):
    chain, is_off_policy = Chains(), algorithm in OFF_POLICY
    narrow = {"net_arch": (32, 32)} if is_off_policy else {}  # only to save time
    run = train(algorithm, chain, steps=4_000 if is_off_policy else 40_000, gamma=0.9, **narrow)
    np.testing.assert_allclose(run.value(np.eye(6)), chain.values(0.9), rtol=0.05)
    assert isinstance(run.value(np.eye(6)[0]), float)


@pytest.mark.parametrize(
    ("algorithm", "task", "settings"),
    [
        ("ppo", Recall(masked=True), {"recurrent": "gru", "steps": 60_000}),
        ("ppo", Recall(), {"recurrent": "lstm", "steps": 60_000}),
        ("ppo", Recall(), {"frame_stack": 5, "steps": 20_000}),
        ("a2c", Recall(), {"recurrent": "gru", "steps": 60_000}),
        ("reinforce", Recall(), {"recurrent": "gru", "steps": 60_000}),
        ("sac", Recall(masked=True), {"recurrent": "gru", "steps": 2_500, "net_arch": (32, 32), "memory_size": 16}),
        ("td3", Recall(discrete=False), {"recurrent": "lstm", "steps": 2_500, "net_arch": (32, 32), "memory_size": 16}),
    ],
)
def test_memory_is_learnt(algorithm, task, settings):
    run = train(algorithm, task, eval_episodes=100, target=0.99, **settings)
    assert run.evaluation.mean > 0.95
    assert min(row["return"] or 0 for row in run.metrics) >= 0  # a masked action would cost 100


def test_without_memory_the_sign_is_lost():
    assert train("ppo", Recall(), steps=20_000, eval_episodes=400).evaluation.mean < 0.6


def test_ppo_balances_gymnasiums_own_cartpole():
    assert train("ppo", "CartPole-v1", eval_episodes=10).evaluation.mean >= 475
