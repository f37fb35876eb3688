import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats

from plaudit.core.spaces import Space
from plaudit.policies.actions import action_codec
from plaudit.policies.distributions import Categorical, Gaussian, SquashedGaussian

NO_STD = np.zeros((1, 0), np.float32)


def codec_for(space, family="gaussian"):
    return action_codec(Space.of(space, "action"), family)


def test_a_gaussian_against_scipy_and_the_closed_form():
    p = Gaussian(np.array([0.5, -1.0]), np.log([2.0, 0.5]))
    q = Gaussian(np.array([1.5, -1.0]), np.log([1.0, 1.0]))
    assert p.log_prob(np.array([1.0, 0.0])) == pytest.approx(stats.norm.logpdf([1, 0], [0.5, -1], [2, 0.5]).sum())
    assert p.entropy() == pytest.approx(stats.norm.entropy(scale=[2, 0.5]).sum())
    assert p.kl(q) == pytest.approx((-math.log(2) + (4 + 1) / 2 - 0.5) + (math.log(2) + 0.25 / 2 - 0.5))


def test_a_categorical_against_scipy():
    p, q = np.array([0.2, 0.3, 0.5]), np.array([0.6, 0.3, 0.1])
    distribution = Categorical(np.log([p]) + 3)
    assert distribution.entropy() == pytest.approx(stats.entropy(p))
    assert distribution.kl(Categorical(np.log([q]))) == pytest.approx(stats.entropy(p, q))
    samples = distribution.sample(np.random.default_rng(0).gumbel(size=(20_000, 1, 3)))
    np.testing.assert_allclose(np.bincount(samples.ravel()) / 20_000, p, atol=0.01)


def test_a_saturated_tanh_keeps_its_log_probability_and_gradient():
    def log_prob(mean):
        return SquashedGaussian(mean[None], jnp.zeros(1)).log_prob_of_sample(jnp.zeros(1))

    value, slope = jax.value_and_grad(log_prob)(jnp.float32(20))
    assert (value, slope) == (pytest.approx(37.6948, abs=1e-4), pytest.approx(2))


def test_a_discrete_space_keeps_its_start():
    codec = codec_for(spaces.Discrete(3, start=-1))
    (action,) = codec.to_env(codec.distribution(np.float32([[9, 0, 0]]), NO_STD, None).mode())
    assert (action.tolist(), action.dtype) == ([-1], np.int64)


def test_choices_on_two_axes():
    codec = codec_for(spaces.MultiDiscrete([[2, 3], [4, 5]]))
    policy = codec.distribution(np.zeros((200, 14), np.float32), NO_STD, None)
    action = policy.sample(codec.noise(jax.random.key(0), (200,)))
    assert codec.to_env(action)[0].max(0).tolist() == [[1, 2], [3, 4]]
    np.testing.assert_allclose(policy.log_prob(action), -math.log(120), rtol=1e-6)
    chances = np.take_along_axis(policy.choice_probabilities(), codec.combination(action)[:, None], 1)
    np.testing.assert_allclose(chances, 1 / 120, rtol=1e-5)


def test_actions_are_scaled_to_their_range_with_noise_for_each_row():
    codec = codec_for(spaces.Box(2, 10, (1,)), "deterministic")
    assert codec.to_env((np.float32([[-1], [0], [1]]),))[0].ravel().tolist() == [2, 6, 10]
    policy = codec.distribution(np.zeros((3, 1), np.float32), np.log(np.float32([[0.1]])), None)
    np.testing.assert_allclose(codec.to_env(policy.sample((np.ones((3, 1), np.float32),)))[0], 6.4, rtol=1e-6)
    assert len(np.unique(codec.to_env(policy.sample(codec.noise(jax.random.key(0), (3,))))[0])) == 3


def test_a_masked_choice_has_no_probability_and_does_no_harm():
    def policy(logits):
        return codec_for(spaces.Discrete(3)).distribution(logits, NO_STD, np.array([[True, False, True]]))

    zeros = jnp.zeros((1, 3))
    assert policy(zeros).choice_probabilities().tolist() == [[0.5, 0, 0.5]]
    assert policy(zeros).entropy()[0] == pytest.approx(math.log(2))
    gradient = jax.grad(lambda logits: (policy(logits).entropy() + policy(zeros).kl(policy(logits))).sum())(zeros + 1)
    assert np.isfinite(gradient).all()
    assert policy(zeros).uniform((np.float32([[[0, 50, 1]]]),))[0].tolist() == [[2]]
