"""Single updates, against values worked out by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from helpers import spaces_of, train, train_small, weights
from toy_tasks import Reach

import plaudit
from plaudit.experience.batch import Batch
from plaudit.policies.networks import Inputs

SPACES = spaces_of(spaces.Box(-1, 1, (1,)), spaces.Discrete(2))
KEY = jax.random.key(0)
LINEAR = {"net_arch": (), "optimizer": "sgd", "max_grad_norm": None, "gamma": 0.9}


def batch_of(observation, reward, following, terminated=False, truncated=False, elapsed=0):
    """Steps of one environment, in which action 0 was taken."""

    def column(values, dtype):
        return jnp.broadcast_to(np.asarray(values, dtype).reshape(-1, 1), (np.size(reward), 1))

    now, then = (Inputs((column(x, np.float32)[..., None],)) for x in (observation, following))
    ended, cut = column(terminated, bool), column(truncated, bool)
    action = (column(0, np.int32)[..., None],)
    return Batch(
        now, action, column(reward, np.float32), then, 0.9 * ~ended, ended, cut, None, column(elapsed, int), 1.0
    )


def undecided_state(algorithm):
    """A uniform policy, and a critic with V(s) = s."""
    state = jax.tree.map(np.zeros_like, algorithm.init(SPACES, np.random.default_rng(0)))
    if state.critic:
        jax.tree.leaves(state.critic.network)[0][:] = 1
    return state


@pytest.mark.parametrize(
    ("algorithm", "when_truncated", "when_terminated"),
    [
        (plaudit.Reinforce(**LINEAR), (1, None), (1, None)),
        (plaudit.ReinforceBaseline(**LINEAR), (8, 10), (-1, 1)),
        (plaudit.OneStepAC(**LINEAR), (8, 10), (-1, 1)),
        (plaudit.A2C(**LINEAR), (8, 10), (-1, 1)),
        (plaudit.A2C(gae_lambda=0.3, **LINEAR), (8, 10), (-1, 1)),
        (plaudit.QAC(**LINEAR), (2, 10), (2, 1)),
        (plaudit.QAC(advantage=True, **LINEAR), (0, 10), (0, 1)),
    ],
)
def test_each_weight_bootstraps_through_a_time_limit_only(algorithm, when_truncated, when_terminated):
    for terminated, expected in ((False, when_truncated), (True, when_terminated)):
        batch = batch_of([2, 100], [1, 0], [10, 0], [terminated, True], [not terminated, False])
        weight, target = algorithm.weights(undecided_state(algorithm), batch, KEY)
        assert (weight[0, 0], target if target is None else target[0, 0]) == pytest.approx(expected)


def test_gradients_are_clipped_by_their_norm():
    algorithm = plaudit.A2C(optimizer="sgd", max_grad_norm=1)
    moved = algorithm.descend(algorithm.trainee(np.zeros(2, np.float32)), np.float32([3, 4]), rate=1)
    np.testing.assert_allclose(moved.network, [-0.6, -0.8])


def test_traces_credit_earlier_steps_and_end_with_the_episode():
    rates = {"learning_rate": 1, "critic_learning_rate": 0}
    algorithm = plaudit.OneStepAC(trace_decay=0.5, discount_gradient=True, n_envs=1, **rates, **LINEAR)
    state, _ = algorithm.update(undecided_state(algorithm), batch_of(0, 0, 0), KEY)
    state, _ = algorithm.update(state, batch_of(0, 2, 0, terminated=True, elapsed=1), KEY)
    # δ = 2, and the trace of the chosen logit is γλ · ½ from the first step plus γ¹ · ½ from the second.
    np.testing.assert_allclose(state.actor.network.head.layers[0].bias, [[1.35, -1.35]], rtol=1e-6)
    assert not weights(state.extra).any()


def test_traces_that_vanish_at_once_give_the_plain_method():
    plain, traced = (train("one-step-ac", Reach(), steps=80, trace_decay=decay, ent_coef=0.1) for decay in (None, 0))
    np.testing.assert_allclose(weights(plain.policy), weights(traced.policy), atol=2e-5)


def test_trpo_keeps_its_parameters_when_every_step_is_rejected():
    # Undamped, and so large that the first ten tries all overshoot the limit; then with no gradient at all.
    algorithm = plaudit.TRPO(line_search_shrinking_factor=0.999, cg_damping=0, target_kl=3, net_arch=(), gamma=0)
    state = undecided_state(algorithm)
    state.actor.network.head.layers[0].bias[:] = [-6, 0]
    for batch in (batch_of(0, 1, 0), batch_of(0, 0, 0)):
        updated, metrics = algorithm.update(state, batch, KEY)
        assert metrics["step_rejected"]
        assert metrics["kl"] == 0
        np.testing.assert_array_equal(weights(updated.actor.network), weights(state.actor.network))


def test_trpo_stays_within_its_limit():
    rows = train_small("trpo", Reach(), steps=2000, target_kl=0.02).metrics
    assert 0.005 < max(row["kl"] for row in rows) <= 0.02


def test_a_minibatch_of_one_is_harmless():
    run = train("ppo", Reach(), steps=50, n_envs=1, n_steps=5, batch_size=4)
    assert np.isfinite(weights(run.policy)).all()
    assert run.metrics[-1]["kl"] > 0


def test_beta_follows_the_kl_divergence_or_stays_fixed():
    rows = train_small("ppo-penalty", Reach(), steps=1500, learning_rate=0.01, adaptive_kl=0.01).metrics
    factors = [2 if row["kl"] > 0.015 else 0.5 if row["kl"] < 0.01 / 1.5 else 1 for row in rows[:-1]]
    assert [row["beta"] for row in rows] == np.cumprod([1, *factors]).tolist()
    assert len(set(factors)) > 1
    fixed = train_small("ppo-penalty", Reach(), steps=500, beta=3, adaptive_kl=None)
    assert {row["beta"] for row in fixed.metrics} == {3}


def test_the_kl_early_stop_holds_the_actor_back():
    loose, tight = (train_small("ppo", Reach(), steps=128, learning_rate=0.01, target_kl=kl) for kl in (1e3, 1e-9))
    start = train_small("ppo", Reach(), steps=128, learning_rate=0, target_kl=1e3)
    # Adam's first step moves each weight by the rate, and that is the only step that the tight limit allows.
    assert np.abs(weights(tight.policy) - weights(start.policy)).max() == pytest.approx(0.01, rel=1e-3)
    assert np.abs(weights(loose.policy) - weights(start.policy)).max() > 0.03


def continuous_batch():
    return batch_of([0.1, 0.2], [1, 2], [0.3, 0.4])._replace(action=(np.zeros((2, 1, 1), np.float32),))


def test_td3_delays_its_actor_and_takes_the_lower_critic():
    algorithm = plaudit.TD3(net_arch=(), layer_norm=False, policy_delay=2)
    first = algorithm.init(spaces_of(spaces.Box(-1, 1, (1,)), spaces.Box(-1, 1, (1,))), np.random.default_rng(0))
    for head, value in zip(first.extra.critic.heads, (7, 3), strict=True):
        head.layers[0].weight[:], head.layers[0].bias[:] = 1e-6, value
    second, metrics = algorithm.update(first, continuous_batch(), KEY)
    third, _ = algorithm.update(second, continuous_batch(), KEY)
    assert metrics["q"] == pytest.approx(1.5 + 0.9 * 3, abs=1e-4)
    assert (weights(second.actor.network) == weights(first.actor.network)).all()
    assert (weights(third.actor.network.head) != weights(first.actor.network.head)).all()


def test_sac_adds_entropy_to_its_target_in_the_rewards_own_units():
    algorithm = plaudit.SAC(net_arch=(), ent_coef=0.5)
    batch = batch_of(0, 1, 3)._replace(reward_scale=jnp.float32(10))
    state = undecided_state(algorithm)
    _, metrics = algorithm.update(state, batch, KEY)
    assert metrics["q"] == pytest.approx(10 * 1 + 0.9 * 0.5 * np.log(2))


@pytest.mark.parametrize(
    ("algorithm", "action_space", "cause"),
    [
        ("ddpg", spaces.Discrete(2), "needs continuous actions.*ppo-penalty, sac"),
        ("sac", spaces.Box(-np.inf, 1, (1,)), "unbounded. Give its Box finite bounds.*ppo"),
        ("q-ac", spaces.MultiBinary(20), "each combination.*one-step-ac, a2c"),
    ],
)
def test_a_pairing_that_cannot_work_names_those_that_can(algorithm, action_space, cause):
    class Task(Reach):
        def step(self, state, action, key):
            return state, state, 0.0, False

    Task.action_space = action_space
    with pytest.raises(plaudit.UsageError, match=cause):
        train(algorithm, Task())
