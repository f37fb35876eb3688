"""An environment written in JAX, which is compiled into one program with the algorithm."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from gymnasium import spaces

import plaudit


@dataclass(frozen=True)  # frozen, so that later runs can reuse the compiled program
class Puck:
    """Bring a sliding puck to rest at the origin."""

    observation_space = spaces.Box(-jnp.inf, jnp.inf, (2,))
    action_space = spaces.Box(-1, 1, (1,))
    max_episode_steps = 50

    def reset(self, key):
        state = jax.random.uniform(key, (2,), minval=-1, maxval=1)
        return state, state

    def step(self, state, action, key):
        velocity = state[1] + 0.2 * action[0]
        state = jnp.array([state[0] + 0.2 * velocity, velocity])
        return state, state, -jnp.abs(state[0]), False


if __name__ == "__main__":
    print(plaudit.train("ppo", Puck()).evaluation)
