"""What the surrogates promise, and what the policy really gains, along the direction of one update."""

from dataclasses import dataclass

import jax
import numpy as np
from scipy.special import log_softmax

from plaudit import maths
from plaudit.studies.lessons.episodes import Episodes
from plaudit.studies.lessons.exact import Solution
from plaudit.studies.lessons.weights import exact_critic, gae_weight

BATCH_EPISODES, GAE_LAMBDA = 16, 0.95
POINTS, FURTHEST_KL = 41, 1.0
TRUSTED_ERROR = 0.1  # L^CPI is a guide while it is within this share of the true gain

_cpi, _clip = jax.jit(maths.cpi_objective), jax.jit(maths.clip_objective)


@dataclass(frozen=True, eq=False)
class Update:
    """Arrays over step lengths. Objectives are gains over θ_old, in the units of J."""

    direction: np.ndarray  # of length 1
    lengths: np.ndarray  # ‖θ − θ_old‖
    cpi: np.ndarray
    clip: np.ndarray
    true_gain: np.ndarray  # J(θ) − J(θ_old)
    kl: np.ndarray  # KL(π_old ‖ π_θ), averaged over the old policy's discounted visits

    @property
    def trusted(self) -> int:
        """The index of the last step up to which L^CPI stays near the true gain."""
        is_near = abs(self.cpi - self.true_gain)[1:] <= TRUSTED_ERROR * abs(self.true_gain[1:])
        return int(is_near.cumprod().sum())

    @property
    def peak(self) -> int:
        """The index of the first step at which L^CLIP is greatest."""
        return int(np.argmax(self.clip >= self.clip.max() - 1e-9 * abs(self.clip).max()))


def exact_update(old: Solution, clip_range: float) -> Update:
    """With endless data: every state and action counts as often as it is expected."""
    state, action = np.indices(old.policy.shape).reshape(2, -1)
    return _follow(old, state, action, old.gradient.ravel(), clip_range)  # ∇J[s, a] = d(s) π(a|s) A(s, a)


def sampled_update(old: Solution, batch: Episodes, clip_range: float) -> Update:
    """As PPO sees it: one batch gives both the direction and the surrogates."""
    advantages = gae_weight(old, exact_critic(old), batch, GAE_LAMBDA).sampled
    return _follow(old, batch.state, batch.action, old.gamma**batch.time * advantages / batch.count, clip_range)


def _follow(old: Solution, state: np.ndarray, action: np.ndarray, weighted: np.ndarray, clip_range: float) -> Update:
    """`weighted` is each sample's advantage times a positive weight, which passes through L^CLIP's minimum."""
    credit = np.zeros_like(old.policy)
    np.add.at(credit, (state, action), weighted)
    gradient = credit - old.policy * credit.sum(axis=1, keepdims=True)
    direction, old_log_policy = gradient / (np.linalg.norm(gradient) or 1), np.log(old.policy)

    def log_policy(length: float) -> np.ndarray:
        return log_softmax(old_log_policy + length * direction, axis=1)

    def kl(length: float) -> float:
        return np.average(old.mean(old_log_policy - log_policy(length)), weights=old.visits)

    def outcomes(length: float) -> list[float]:
        new = np.exp(log_policy(length))
        ratio, advantages = (new / old.policy)[state, action], weighted * len(weighted)  # objectives are means
        surrogates = _cpi(ratio, advantages), _clip(ratio, advantages, clip_range)
        return [*map(float, surrogates), Solution(old.task, old.gamma, new).expected_return, kl(length)]

    furthest = next((length for length in np.geomspace(1, 1e3, 61) if kl(length) >= FURTHEST_KL), 1e3)
    lengths = furthest * np.linspace(0, 1, POINTS) ** 2  # closer together near θ_old, where clipping starts
    table = np.array([outcomes(length) for length in lengths])
    return Update(direction, lengths, *(table - table[0]).T)
