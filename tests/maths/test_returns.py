import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plaudit import UsageError, maths

properties = settings(max_examples=25, derandomize=True, deadline=None, database=None)
unit = st.floats(0, 1, width=32)


def trajectory(seed):
    """Rewards, values, next values and flags, [6, 3], where the next value is the next row's unless it ends."""
    rng = np.random.default_rng(seed)
    rewards, values, next_values = rng.normal(size=(3, 6, 3)).astype(np.float32)
    terminated, truncated = rng.random((2, 6, 3)) < 0.2
    next_values[:-1] = np.where((terminated | truncated)[:-1], next_values[:-1], values[1:])
    return rewards, values, next_values, terminated, truncated


def test_returns_by_hand():
    flags = [False, False, True, False], [False] * 4
    assert maths.returns([1, 2, 4, 8], *flags, 0.5).tolist() == [3, 4, 4, 8]
    assert maths.returns([1, 2, 4, 8], *flags, 0.5, next_values=[9, 9, 9, 10]).tolist() == [3, 4, 4, 13]


@pytest.mark.parametrize("gae_lambda", [0, 0.5, 1])
@pytest.mark.parametrize(
    ("terminated", "truncated", "advantage"), [(False, True, 8), (True, False, -1), (True, True, -1)]
)
def test_a_time_limit_is_not_the_end(gae_lambda, terminated, truncated, advantage):
    # The second step belongs to a new episode, worth 100, which must not leak into the first.
    arrays = [1, 0], [2, 100], [10, 0], [terminated, False], [truncated, False]
    assert maths.gae(*arrays, 0.9, gae_lambda)[0] == pytest.approx(advantage)
    assert maths.standard_advantage(*arrays, 0.9)[0] == pytest.approx(advantage)


def test_without_a_critic_a_time_limit_ends_the_sum():
    assert maths.returns([1, 5], [False, False], [True, False], 0.9).tolist() == [1, 5]


def test_the_trace_stops_between_episodes():
    advantages = maths.gae([1, 1, 3], [1, 2, 4], [2, 8, 6], [False] * 3, [False, True, False], 0.5, 0.5)
    assert advantages.tolist() == [1.75, 3, 2]


def test_td_errors_keep_their_shape_and_refuse_to_broadcast():
    assert maths.td_errors([1, 2], [0.5, 1], [7, 7], [False, False], 0).tolist() == [0.5, 1]
    with pytest.raises(UsageError, match=r"rewards \(2, 1\), values \(2,\)"):
        maths.td_errors([[1], [2]], [0.5, 1], [7, 7], [False, False], 0)


@properties
@given(st.integers(0, 10**6), unit)
def test_gae_runs_from_the_td_error_to_the_standard_estimator(seed, gamma):
    rewards, values, next_values, terminated, _ = arrays = trajectory(seed)
    deltas = rewards + gamma * next_values * ~terminated - values
    np.testing.assert_allclose(maths.gae(*arrays, gamma, 0.0), deltas, atol=1e-5)
    np.testing.assert_allclose(maths.gae(*arrays, gamma, 1.0), maths.standard_advantage(*arrays, gamma), atol=1e-5)


@properties
@given(st.integers(0, 10**6), unit, st.integers(1, 4))
def test_n_step_rewards_match_a_plain_loop(seed, gamma, n):
    rewards, _, _, terminated, truncated = trajectory(seed)
    total, discount, last = maths.n_step_rewards(rewards, terminated, truncated, gamma, n)
    assert total.shape == (7 - n, 3)
    for t, env in np.ndindex(total.shape):
        end = next((k for k in range(t, t + n) if terminated[k, env] or truncated[k, env]), t + n - 1)
        assert last[t, env] == end
        assert total[t, env] == pytest.approx(
            sum(gamma ** (k - t) * rewards[k, env] for k in range(t, end + 1)), abs=1e-5
        )
        assert discount[t, env] == pytest.approx(0 if terminated[end, env] else gamma ** (end - t + 1), abs=1e-6)
