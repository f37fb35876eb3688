"""How soon each algorithm's defaults learn small tasks that they were not tuned on.

A task counts as learnt at 80% of the way from acting at random to a simple controller's return.
"""

import sys
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from gymnasium import spaces

import plaudit
from plaudit.algorithms import ALGORITHMS

OFF_POLICY = ("ddpg", "td3", "sac")


@dataclass(frozen=True)
class Thermostat:
    """Bring a leaky room to a set temperature, in kelvin, with a heater from 0 to 3,000 watts. Costs are large."""

    observation_space, action_space, max_episode_steps = spaces.Box(250, 350, (2,)), spaces.Box(0, 3000, (1,)), 25

    def reset(self, key):
        state = jax.random.uniform(key, (2,), minval=288, maxval=298)
        return state, state

    def step(self, state, action, key):
        state = state.at[0].add(action[0] / 750 - 0.15 * (state[0] - 280))
        return state, state, -500 * (state[0] - state[1]) ** 2, False

    def control(self, state):
        return jnp.clip(750 * (state[1] - state[0] + 0.15 * (state[0] - 280)), 0, 3000)[None]


@dataclass(frozen=True)
class Tightrope:
    """Lean against gusts for as long as possible, up to 60 steps. Rewards are tiny, and a fall ends the episode."""

    observation_space, action_space, max_episode_steps = spaces.Box(-2, 2, (1,)), spaces.Box(-0.05, 0.05, (1,)), 60

    def reset(self, key):
        state = jax.random.uniform(key, (1,), minval=-0.2, maxval=0.2)
        return state, state

    def step(self, state, action, key):
        state = 1.2 * state + 4 * action + 0.05 * jax.random.normal(key)
        return state, state, 1e-4, jnp.abs(state[0]) > 1

    def control(self, state):
        return jnp.clip(-0.3 * state, -0.05, 0.05)


def mean_return(task, choose):
    def play(key):
        def step(carry, key):
            (state, alive), (action_key, step_key) = carry, jax.random.split(key)
            state, _, reward, terminated = task.step(state, choose(state, action_key), step_key)
            return (state, alive & jnp.logical_not(terminated)), reward * alive

        return jax.lax.scan(step, (task.reset(key)[0], True), jax.random.split(key, task.max_episode_steps))[1].sum()

    return float(jax.vmap(play)(jax.random.split(jax.random.key(0), 2000)).mean())


def target_of(task):
    low, high = task.action_space.low, task.action_space.high
    random = mean_return(task, lambda _, key: jax.random.uniform(key, (1,), minval=low, maxval=high))
    return random + 0.8 * (mean_return(task, lambda state, _: task.control(state)) - random)


if __name__ == "__main__":
    targets = {task: target_of(task) for task in (Thermostat(), Tightrope())}
    for name in sys.argv[1:] or ALGORITHMS:
        for task, target in targets.items():
            steps = 8_000 if name in OFF_POLICY else 150_000
            run = plaudit.train(name, task, steps=steps, target=target, eval_episodes=200, quiet=True)
            print(
                f"{name:20}{run.env:12}{'learnt' if run.reached_target else 'NOT learnt'} by step {run.steps:,}",
                flush=True,
            )
