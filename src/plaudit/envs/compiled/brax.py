"""Brings Brax's and MuJoCo Playground's environments, which share one interface, to `JaxEnv`.

Their autoreset wrappers drop an episode's final observation and reuse the first initial state, so those
come off, and plaudit batches and resets the environment inside. Neither library is imported here.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from plaudit.core.arrays import Array, Key, Tree
from plaudit.core.errors import UsageError
from plaudit.core.protocols import JaxEnv

BRAX_EPISODE_LENGTH = 1000  # what `brax.envs.create` gives an environment that names no length
# The wrappers whose work plaudit does itself.
_REPLACED = {"AutoResetWrapper", "BraxAutoResetWrapper", "EpisodeWrapper", "EvalWrapper", "VmapWrapper"}
_RANDOMISING = {"BraxDomainRandomizationVmapWrapper", "DomainRandomizationVmapWrapper"}


def from_brax(env: Any, max_episode_steps: int | None = None) -> JaxEnv:
    """Adapt a Brax or MuJoCo Playground environment, bare or with its library's training wrappers.

    The episode length and action repeat come from its `EpisodeWrapper`, or else from Playground's config.
    `max_episode_steps` replaces that length, and counts the policy's steps: a repeated action is one.
    """
    if not all(hasattr(type(env), name) for name in ("reset", "step", "action_size")):
        raise UsageError(f"from_brax takes a Brax or MuJoCo Playground environment, not {env!r}.")
    if max_episode_steps is not None and max_episode_steps < 1:
        raise UsageError(f"max_episode_steps must be at least 1, not {max_episode_steps}.")

    timings = [layer for layer in _layers(env) if type(layer).__name__ == "EpisodeWrapper"]
    timing = timings[0] if timings else getattr(env.unwrapped, "_config", None)
    action_repeat = getattr(timing, "action_repeat", 1)
    episode_length = getattr(timing, "episode_length", BRAX_EPISODE_LENGTH)

    while type(env).__name__ in _REPLACED:
        env = env.env
    _refuse_batched(env)
    return BraxEnv(env, action_repeat, max_episode_steps or math.ceil(episode_length / action_repeat))


@dataclass(unsafe_hash=True)
class BraxEnv:
    env: Any
    action_repeat: int
    max_episode_steps: int | None

    def __post_init__(self) -> None:
        _, observation = jax.eval_shape(lambda: self.reset(jax.random.key(0)))
        self.observation_space = _space_of(observation)
        self.action_space = spaces.Box(-1.0, 1.0, (self.env.action_size,))

    def reset(self, key: Key) -> tuple[Tree, Tree]:
        # Environments keep their key in their state. An old-style one is a plain array, which can be saved.
        state = self.env.reset(jax.random.PRNGKey(jax.random.bits(key)))
        return state, state.obs

    def step(self, state: Tree, action: Array, key: Key) -> tuple[Tree, Tree, Array, Array]:
        def repeat(state: Tree, _: None) -> tuple[Tree, tuple[Tree, Array, Array]]:
            state = self.env.step(state, action)
            return state, (state.obs, state.reward, state.done > 0)

        state, (observations, rewards, dones) = jax.lax.scan(repeat, state, length=self.action_repeat)
        # Repeats after a termination belong to no episode.
        last = jnp.where(dones.any(), dones.argmax(), self.action_repeat - 1)
        reward = jnp.where(jnp.arange(self.action_repeat) <= last, rewards, 0).sum()
        return state, jax.tree.map(lambda stacked: stacked[last], observations), reward, dones.any()


def _layers(env: Any) -> Iterator[Any]:
    """The wrappers from the outside in, then the environment itself."""
    yield env
    if env is not env.unwrapped:
        yield from _layers(env.env)


def _refuse_batched(env: Any) -> None:
    """Refuse what cannot be stepped and reset one environment at a time."""
    for layer in _layers(env):
        names = {base.__name__ for base in type(layer).__mro__}
        if names & _RANDOMISING:
            raise UsageError("Domain randomisation fixes its own batch. Make the environment without it.")
        if names & _REPLACED:
            raise UsageError(
                f"{type(layer).__name__} cannot be taken off from under {type(env).__name__}, and plaudit "
                "does its own batching and resetting. Put your wrapper on the bare environment."
            )
    if getattr(getattr(env.unwrapped, "_config", None), "impl", None) == "warp":
        raise UsageError(
            "MuJoCo Warp shares buffers among a batch's environments, which plaudit resets one by one. "
            "Load the environment with config_overrides={'impl': 'jax'}."
        )


def _space_of(observation: Tree) -> spaces.Space:
    if isinstance(observation, Mapping):
        return spaces.Dict({name: _space_of(part) for name, part in observation.items()})
    if observation.dtype == np.uint8:
        return spaces.Box(0, 255, observation.shape, np.uint8)
    return spaces.Box(-np.inf, np.inf, observation.shape)
