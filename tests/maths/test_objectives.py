import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plaudit import maths

properties = settings(max_examples=25, derandomize=True, deadline=None, database=None)


def test_objectives_by_hand():
    ratio, advantages = [0.5, 1.5, 0.5, 1.5], [2, 2, -1, -1]
    assert maths.cpi_objective(ratio, advantages) == pytest.approx((1 + 3 - 0.5 - 1.5) / 4)
    assert maths.clip_objective(ratio, advantages, 0.2) == pytest.approx((1 + 2.4 - 0.8 - 1.5) / 4)
    assert maths.penalty_objective(ratio, advantages, [0.1, 0.3, 0, 0], 3) == pytest.approx(0.5 - 0.3)
    assert maths.pg_objective([-1, -2], [3, -1]) == pytest.approx(-0.5)


@pytest.mark.parametrize(("kl", "beta"), [(0.0151, 8), (0.0149, 4), (0.0067, 4), (0.0066, 2)])
def test_beta_adapts(kl, beta):
    assert maths.adapt_beta(4.0, kl, 0.01) == beta


@properties
@given(st.integers(0, 10**6), st.floats(0.01, 1))
def test_clipping_is_a_lower_bound(seed, clip_range):
    rng = np.random.default_rng(seed)
    ratio, advantages = rng.lognormal(size=8), rng.normal(size=8)
    assert maths.clip_objective(ratio, advantages, clip_range) <= maths.cpi_objective(ratio, advantages) + 1e-6


@properties
@given(st.integers(0, 10**6))
def test_the_three_gradients_agree_at_the_old_policy(seed):
    rng = np.random.default_rng(seed)
    old, actions, advantages = rng.normal(size=(8, 3)).astype(np.float32), rng.integers(3, size=8), rng.normal(size=8)

    def log_probs(logits):
        return jax.nn.log_softmax(logits)[np.arange(8), actions]

    def ratio(logits):
        return jnp.exp(log_probs(logits) - log_probs(old))

    by_hand = (np.eye(3)[actions] - np.exp(old) / np.exp(old).sum(1, keepdims=True)) * advantages[:, None] / 8
    assert (ratio(old) == 1).all()
    for objective in (
        lambda logits: maths.pg_objective(log_probs(logits), advantages),
        lambda logits: maths.cpi_objective(ratio(logits), advantages),
        lambda logits: maths.clip_objective(ratio(logits), advantages, 0.2),
    ):
        np.testing.assert_allclose(jax.grad(objective)(old), by_hand, atol=1e-6)


def test_a_lone_advantage_is_not_centred_away():
    assert maths.standardize([3.0]).tolist() == [3]
    assert maths.standardize(np.array([3.0, 9.0]), np.array([True, False]))[0] == 3
    np.testing.assert_allclose(
        maths.standardize(np.array([1.0, 3.0, 50.0]), np.array([True, True, False]))[:2], [-1, 1]
    )


def test_explained_variance():
    assert maths.explained_variance([0, 2], [0, 4]) == pytest.approx(0.75)
    assert maths.explained_variance([0, 2], [1, 1]) == 0
