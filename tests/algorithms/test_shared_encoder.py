import dataclasses

import jax
import numpy as np
from gymnasium import spaces
from helpers import spaces_of, weights

import plaudit
from plaudit.policies.networks import Inputs

SPACES = spaces_of(spaces.Box(0, 255, (12, 12, 1), np.uint8), spaces.Discrete(2))
ONE_PLAIN_STEP = {"optimizer": "sgd", "learning_rate": 0.1, "max_grad_norm": None, "n_epochs": 1, "batch_size": 6}


def test_a_shared_encoder_moves_by_the_sum_of_what_two_would():
    rng, never = np.random.default_rng(0), np.zeros((3, 2), bool)
    seen, reached = (Inputs((rng.integers(256, size=(3, 2, 12, 12, 1), dtype=np.uint8),)) for _ in range(2))
    action, reward = (rng.integers(2, size=(3, 2, 1), dtype=np.int32),), rng.standard_normal((3, 2), np.float32)
    batch = plaudit.Batch(seen, action, reward, reached, ~never * 0.99, never, never, None, None, 1.0)
    apart, sharing = (plaudit.PPO(share_encoder=shares, **ONE_PLAIN_STEP) for shares in (False, True))

    start = apart.init(SPACES, np.random.default_rng(1))
    body = start.actor.network.body
    start = start._replace(critic=apart.trainee(dataclasses.replace(start.critic_network, body=body)))
    two, _ = jax.jit(apart.update)(start, batch, jax.random.key(0))
    one, _ = jax.jit(sharing.update)(sharing.init(SPACES, np.random.default_rng(1)), batch, jax.random.key(0))

    moves = [weights(network.body) - weights(body) for network in (two.actor.network, two.critic_network)]
    assert min(np.abs(move).max() for move in moves) > 1e-5
    np.testing.assert_allclose(weights(one.actor.network.body) - weights(body), sum(moves), atol=1e-6)
    np.testing.assert_allclose(weights(one.critic_network), weights(two.critic_network.head), atol=1e-6)
    np.testing.assert_allclose(weights(one.actor.network.head), weights(two.actor.network.head), atol=1e-6)
