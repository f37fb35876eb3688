"""Each weight Φ twice over: step by step, as training computes it, and its exact mean given the state and action."""

from typing import NamedTuple

import jax
import numpy as np

from plaudit import maths
from plaudit.studies.lessons.episodes import Episodes
from plaudit.studies.lessons.exact import Solution

_returns, _td_errors, _gae = jax.jit(maths.returns), jax.jit(maths.td_errors), jax.jit(maths.gae)


class Critic(NamedTuple):
    values: np.ndarray
    action_values: np.ndarray


class Weight(NamedTuple):
    sampled: np.ndarray  # Φ_t, for each step of some episodes
    expected: np.ndarray  # E[Φ_t | s_t, a_t], as [states, actions]


def exact_critic(truth: Solution) -> Critic:
    return Critic(truth.values, truth.action_values)


def wrong_critic(truth: Solution, error: float, rng: np.random.Generator) -> Critic:
    """Each entry is off by a fixed random amount, whose deviation is `error` times that of Q where the policy goes."""
    q, shares = truth.action_values, truth.visits[:, None] * truth.policy
    size = error * np.sqrt(np.average(np.square(q - np.average(q, weights=shares)), weights=shares))
    return Critic(rng.normal(truth.values, size), rng.normal(q, size))


def plain_weights(truth: Solution, critic: Critic, steps: Episodes) -> dict[str, Weight]:
    gamma, v, q = truth.gamma, critic.values, critic.action_values
    # The true value completes an episode that we cut, so that our own horizon adds no bias.
    returns = _returns(steps.reward, steps.terminated, steps.truncated, gamma, truth.values[steps.next_state])
    deltas = _td_errors(steps.reward, v[steps.state], v[steps.next_state], steps.terminated, gamma)
    advantages = q - truth.mean(q)[:, None]
    return {
        "return": Weight(np.asarray(returns), truth.action_values),
        "baseline": Weight(np.asarray(returns) - v[steps.state], truth.action_values - v[:, None]),
        "td-error": Weight(np.asarray(deltas), _expected_td_errors(truth, v)),
        "q": Weight(q[steps.state, steps.action], q),
        "advantage": Weight(advantages[steps.state, steps.action], advantages),
    }


def gae_weight(truth: Solution, critic: Critic, steps: Episodes, gae_lambda: float) -> Weight:
    gamma, v = truth.gamma, critic.values
    deltas = _expected_td_errors(truth, v)
    later = truth.sum_ahead(deltas, gamma * gae_lambda)  # E[A_t | s_t]
    next_values = v[steps.next_state] + steps.truncated * gae_lambda * later[steps.next_state]  # what a cut loses
    sampled = _gae(steps.reward, v[steps.state], next_values, steps.terminated, steps.truncated, gamma, gae_lambda)
    return Weight(np.asarray(sampled), deltas + gamma * gae_lambda * truth.task.ahead(later))


def _expected_td_errors(truth: Solution, values: np.ndarray) -> np.ndarray:
    task = truth.task
    here = np.broadcast_to(values[:, None, None], task.reward.shape)
    return task.expected(
        np.asarray(_td_errors(task.reward, here, values[task.next_state], task.terminated, truth.gamma))
    )
