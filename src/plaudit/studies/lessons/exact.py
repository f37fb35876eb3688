"""Values and the policy gradient, by solving Bellman's linear equations in float64.

The policy is a table of logits, π(a|s) = softmax(θ[s])[a], and J(θ) = E[Σ_t γ^t r_{t+1}].
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from plaudit.studies.lessons.task import Task

ROUNDING = 1e-11  # differences below this share of the largest value are ties


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """Everything about one policy. Arrays are [states] or [states, actions]."""

    task: Task
    gamma: float
    policy: np.ndarray

    def __repr__(self) -> str:
        return f"<Solution of {self.task.name}: J = {self.expected_return:.6g}>"

    @cached_property
    def values(self) -> np.ndarray:
        """V = r_π + γ P_π V."""
        return self.sum_ahead(self.task.expected(self.task.reward), self.gamma)

    @cached_property
    def action_values(self) -> np.ndarray:
        """Q(s, a) = E[r + γ V(s′)]."""
        return self.task.expected(self.task.reward) + self.gamma * self.task.ahead(self.values)

    @cached_property
    def advantages(self) -> np.ndarray:
        """A = Q − V."""
        advantages = self.action_values - self.values[:, None]
        return np.where(abs(advantages) > ROUNDING * abs(self.values).max(), advantages, 0)

    @cached_property
    def expected_return(self) -> float:
        return float(self.task.start @ self.values)

    @cached_property
    def visits(self) -> np.ndarray:
        """d(s) = Σ_t γ^t Pr(s_t = s)."""
        visits = spsolve(self._bellman(self.gamma).T, self.task.start)
        return np.where(visits > 1e-15, visits, 0)

    @cached_property
    def gradient(self) -> np.ndarray:
        """∇J = E[Σ_t γ^t A_t ∇log π(a_t|s_t)]: the policy gradient theorem."""
        return self.expected_gradient(self.advantages, self.visits)

    def expected_gradient(self, weights: np.ndarray, visits: np.ndarray) -> np.ndarray:
        """Σ_s visits(s) Σ_a π(a|s) weights(s, a) ∇log π(a|s)."""
        return visits[:, None] * self.policy * (weights - self.mean(weights)[:, None])

    def mean(self, table: np.ndarray) -> np.ndarray:
        """Over the policy's actions."""
        return (self.policy * table).sum(axis=1)

    def sum_ahead(self, terms: np.ndarray, decay: float) -> np.ndarray:
        """E[Σ_k decay^k terms(s_k, a_k)], from each state."""
        return spsolve(self._bellman(decay), self.mean(terms))

    def undiscounted_visits(self, horizon: int) -> np.ndarray:
        """Σ_t Pr(s_t = s), over the first steps only, since an episode need not end."""
        visits, now, forward = np.zeros_like(self.task.start), self.task.start, self._transitions.T
        for _ in range(horizon):
            visits, now = visits + now, forward @ now
        return visits

    @cached_property
    def _transitions(self) -> sparse.csr_array:
        """P_π. What a row lacks of 1 is the chance of termination."""
        task, states = self.task, len(self.policy)
        chances = self.policy[..., None] * task.probability * ~task.terminated
        possible = chances.nonzero()
        return sparse.csr_array((chances[possible], (possible[0], task.next_state[possible])), (states, states))

    def _bellman(self, decay: float) -> sparse.csr_array:
        return sparse.eye_array(len(self.policy), format="csr") - decay * self._transitions


def improved_to_optimal(solution: Solution) -> Solution:
    """Policy iteration. The result chooses evenly among the best actions."""
    while True:
        shortfall = solution.action_values.max(axis=1, keepdims=True) - solution.action_values
        best = shortfall <= ROUNDING * abs(solution.values).max() * (1 - solution.gamma)
        better = Solution(solution.task, solution.gamma, best / best.sum(axis=1, keepdims=True))
        if not (better.values - solution.values > ROUNDING * abs(better.values).max()).any():
            return better
        solution = better
