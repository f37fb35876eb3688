"""Episodes drawn from the table, and the gradient that each gives."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plaudit.studies.lessons.exact import Solution

NEGLIGIBLE_DISCOUNT = 1e-6


def horizon_of(gamma: float) -> int:
    """Where an episode that has not ended is cut."""
    return math.ceil(math.log(NEGLIGIBLE_DISCOUNT) / math.log(gamma))


@dataclass(frozen=True, eq=False)
class Episodes:
    """Their steps, end to end, with the flags that training would see."""

    policy: np.ndarray
    count: int
    episode: np.ndarray
    time: np.ndarray
    state: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_state: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray

    def mean_and_spread(self, weights: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean of the episodes' gradients g = Σ_t weights_t ∇log π(a_t|s_t), and ‖g − centre‖² for each.

        An episode's gradient is zero outside the states that it visited, so only those rows are worked out.
        """
        episode, state, place = self._visited
        actions = self.policy.shape[1]
        taken = np.bincount(place * actions + self.action, weights, len(state) * actions).reshape(-1, actions).T
        rows = taken - self._visited_policy * taken.sum(axis=0)  # ∂log π(a|s) / ∂θ[s, b] = [a = b] − π(b|s)
        mean = np.stack([np.bincount(state, row, len(centre)) for row in rows], axis=1) / self.count
        squares = np.bincount(episode, np.einsum("av,av->v", rows, rows - 2 * centre.T[:, state]))
        return mean, np.maximum(squares + np.square(centre).sum(), 0)

    @cached_property
    def _visited(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each pair of an episode and a state in it, and for each step which pair it is."""
        pairs, place = np.unique(self.episode * len(self.policy) + self.state, return_inverse=True)
        return *np.divmod(pairs, len(self.policy)), place

    @cached_property
    def _visited_policy(self) -> np.ndarray:
        return self.policy.T[:, self._visited[1]]


def play(solution: Solution, count: int, rng: np.random.Generator) -> Episodes:
    task, horizon = solution.task, horizon_of(solution.gamma)

    def draw(probabilities: np.ndarray) -> np.ndarray:
        reached = probabilities.cumsum(axis=1)
        return (reached <= rng.random((len(reached), 1)) * reached[:, -1:]).sum(axis=1)

    steps = []
    episode, state = np.arange(count), rng.choice(len(task.start), count, p=task.start)
    for time in range(horizon):
        action = draw(solution.policy[state])
        outcome = state, action, draw(task.probability[state, action])
        next_state, ended = task.next_state[outcome], task.terminated[outcome]
        cut = ~ended & (time == horizon - 1)
        steps.append(
            (episode, np.full_like(episode, time), state, action, task.reward[outcome], next_state, ended, cut)
        )
        episode, state = episode[~ended], next_state[~ended]
        if not len(episode):
            break
    columns = [np.concatenate(column) for column in zip(*steps, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    return Episodes(solution.policy, count, *(column[order] for column in columns))
