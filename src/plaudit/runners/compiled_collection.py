"""Collects an iteration's steps from a JAX environment, inside a compiled program."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from plaudit.core.arrays import Array, Key, Tree, where_rows
from plaudit.core.records import Parts, Transition
from plaudit.envs.compiled.batch import BatchedEnv, Chance, EnvState
from plaudit.experience.replay import blank_transitions
from plaudit.policies.layers import Memory
from plaudit.policies.networks import forget
from plaudit.runners.learner import Briefing


class Actors(NamedTuple):
    """The environments, and what the policy remembers in each."""

    envs: EnvState
    memory: Memory

    def reset(self, batch: BatchedEnv, key: Key) -> "Actors":
        return Actors(batch.reset(key), jax.tree.map(jnp.zeros_like, self.memory))


def collect_rollout(batch: BatchedEnv, actors: Actors, briefing: Briefing, key: Key) -> tuple[Actors, Transition]:
    chance = batch.chance(key, len(briefing.noise[0]))
    return jax.lax.scan(lambda actors, draws: _step(batch, actors, briefing, *draws), actors, (briefing.noise, chance))


def collect_episodes(batch: BatchedEnv, actors: Actors, briefing: Briefing, key: Key) -> tuple[Actors, Transition]:
    """One new episode in each environment, padded to the horizon."""
    horizon = len(briefing.noise[0])
    reset_key, step_key = jax.random.split(key)
    draws = briefing.noise, batch.chance(step_key, horizon, resets=False)
    padding = blank_transitions(batch.spaces, (batch.n_envs,), with_valid=True)

    def step(loop: tuple[Array, Array, Actors, Tree]) -> tuple[Array, Array, Actors, Tree]:
        t, active, actors, steps = loop
        noise, chance = jax.tree.map(lambda array: array[t], draws)
        actors, row = _step(batch, actors, briefing, noise, chance, resets=False)
        kept = jax.tree.map(
            lambda new, blank: where_rows(active, new, jnp.asarray(blank)),
            row._replace(valid=active),
            padding,
        )
        return (
            t + 1,
            active & ~row.done,
            actors,
            jax.tree.map(lambda array, new: array.at[t].set(new), steps, kept),
        )

    steps = jax.tree.map(lambda blank: jnp.broadcast_to(blank, (horizon, *blank.shape)), padding)
    start: Any = 0, jnp.ones(batch.n_envs, bool), actors.reset(batch, reset_key), steps
    return actors, jax.lax.while_loop(lambda loop: (loop[0] < horizon) & loop[1].any(), step, start)[3]


def _step(
    batch: BatchedEnv, actors: Actors, briefing: Briefing, noise: Parts, chance: Chance, resets: bool = True
) -> tuple[Actors, Transition]:
    observation, policy = actors.envs.observation, briefing.policy
    action, memory = policy.act(observation, actors.memory, noise, briefing.blind)
    envs, step = batch.step(actors.envs, policy.actor.codec.to_env(action), chance, resets)
    row = Transition(observation, action, step.reward, step.next_observation, step.terminated, step.truncated)
    return Actors(envs, forget(memory, row.done)), row
