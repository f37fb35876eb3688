"""No setting does nothing: changing one changes what is learnt, or is refused."""

import functools

import numpy as np
import pytest
from helpers import OFF_POLICY, SMALL, SYNCHRONOUS, train_small, weights
from toy_tasks import Reach

import plaudit
from plaudit.algorithms import ALGORITHMS

OTHER_VALUES = {
    "net_arch": (8,),
    "critic_net_arch": (8,),
    "activation": "elu",
    "recurrent": "gru",
    "optimizer": "sgd",
    "action_noise": "ou",
    "critic_only_keys": ("secret",),
    "ent_coef": 0.3,
    "target_entropy": 2.0,
    "target_kl": 1e-7,
    "max_grad_norm": 1e-4,
    "clip_range": 1e-4,
    "adaptive_kl": 1e-9,
    "longest_episode": 5,
    "buffer_size": 50,
    "cg_max_steps": 1,
    "encoder": print,
}
REFUSED_HERE = "memory_size sequence_length burn_in encoder share_encoder critic_only_keys longest_episode"
BASE = {"ddpg": {"learning_rate": 0.03}, "td3": {"learning_rate": 0.03}}  # so that the actor saturates
BASE |= {"trpo": {"target_kl": 30.0, "cg_damping": 1e-3}}  # so that the line search rejects steps


def other_value(name, current):
    if name == "line_search_max_iter":
        return 1
    if name in OTHER_VALUES:
        return OTHER_VALUES[name]
    if isinstance(current, bool):
        return not current
    return current * 2 if isinstance(current, int) else current / 2 if current else 0.3


def cases():
    """Floats compile nothing anew, so each is tried everywhere. Others are tried once for each use."""
    tried = set()
    for algorithm in reversed(SYNCHRONOUS):
        for name, current in ALGORITHMS[algorithm](**SMALL[algorithm] | BASE.get(algorithm, {})).values().items():
            place = (name, algorithm) if name == "n_steps" else (name, algorithm in OFF_POLICY and name in PER_FAMILY)
            if name != "network" and (isinstance(current, float) or place not in tried):
                tried.add(place)
                yield pytest.param(algorithm, name, other_value(name, current), id=f"{algorithm}-{name}")


PER_FAMILY = ("batch_size", "critic_learning_rate", "clip_rewards", "normalize_rewards", "normalize_observations")


def learnt(algorithm, **settings):
    steps = 120 if algorithm in OFF_POLICY else 400
    return weights(train_small(algorithm, Reach(), steps=steps, **BASE.get(algorithm, {}) | settings).policy)


baseline = functools.cache(learnt)


@pytest.mark.parametrize(("algorithm", "name", "value"), list(cases()))
def test_a_setting_changes_the_result_or_is_refused(algorithm, name, value):
    if name in REFUSED_HERE.split():
        with pytest.raises(plaudit.PlauditError, match=name):
            learnt(algorithm, **{name: value})
    else:
        assert not np.array_equal(learnt(algorithm, **{name: value}), baseline(algorithm))


@pytest.mark.parametrize(
    ("algorithm", "task", "settings", "reason"),
    [
        ("ppo", Reach(discrete=True), {"log_std_init": -1}, "no action is continuous"),
        ("ppo", Reach(), {"batch_size": 999}, "at most the rollout's n_envs × n_steps = 128"),
        ("sac", Reach(), {"ent_coef": 0, "target_entropy": -3}, "ent_coef is fixed"),
        ("ppo-penalty", Reach(), {"clip_range": 0.1}, "belongs to ppo"),
        ("reinforce", Reach(), {"vf_coef": 1}, "belongs to reinforce-baseline"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(algorithm, task, settings, reason):
    with pytest.raises(plaudit.UsageError, match=reason):
        train_small(algorithm, task, **settings)
