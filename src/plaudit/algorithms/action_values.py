"""What the algorithms with a critic of actions, Q(s, a), have in common."""

import jax

from plaudit.core.arrays import Array
from plaudit.core.spaces import Spaces
from plaudit.policies.actions import action_codec
from plaudit.policies.networks import Actor, Inputs, QCritic

SAMPLE_PAIRS = 4
MOST_COMBINATIONS = 4096


def too_many_choices(name: str, spaces: Spaces) -> str | None:
    if action_codec(spaces.action, "gaussian").n_combinations <= MOST_COMBINATIONS:
        return None
    return f"{name} values each combination of choices, and {spaces.action} has over {MOST_COMBINATIONS:,}."


def state_value(actor: Actor, critic: QCritic, observation: Inputs) -> Array:
    """E_π[Q(s, a)]: exact over discrete choices, and over continuous ones from fixed pairs of opposite draws."""
    policy = actor(observation)
    if not actor.codec.n_continuous:
        return critic.expected(observation, policy, policy.mode())
    draws = actor.codec.noise(jax.random.key(0), (SAMPLE_PAIRS,))
    draws = tuple(jax.numpy.concatenate([draw, -draw]) for draw in draws)
    return jax.vmap(lambda noise: critic.expected(observation, policy, policy.sample(noise)))(draws).mean(0)
