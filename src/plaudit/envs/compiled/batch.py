"""N copies of a JAX environment, with the time limit and the resets that the protocol leaves out."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp

from plaudit.core.arrays import Array, Key, Tree, where_rows
from plaudit.core.protocols import JaxEnv
from plaudit.core.records import Observation, Parts, Step
from plaudit.core.spaces import Spaces

SMALL_STATE = 64  # elements


class EnvState(NamedTuple):
    inner: Tree
    observation: Observation
    elapsed: Array


class Chance(NamedTuple):
    """The randomness of some steps, [..., N], drawn at once because each draw has a high fixed cost."""

    step_keys: Key
    reset_keys: Key
    fresh: EnvState | None  # the resets themselves, where they are small


@dataclass(frozen=True)
class BatchedEnv:
    env: JaxEnv
    spaces: Spaces
    n_envs: int

    @property
    def is_frozen(self) -> bool:
        """Whether the environment cannot have changed since an earlier run, whose programs may then be reused."""
        try:
            hash(self.env)
        except TypeError:
            return False
        return getattr(getattr(self.env, "__dataclass_params__", None), "frozen", False)

    def reset(self, key: Key) -> EnvState:
        return jax.vmap(self._reset_one)(jax.random.split(key, self.n_envs))

    def chance(self, key: Key, n_steps: int, resets: bool = True) -> Chance:
        step_keys, reset_keys = (jax.random.split(half, (n_steps, self.n_envs)) for half in jax.random.split(key))
        reset_one = jax.jit(self._reset_one)  # traced once, for its size and for its use
        if resets and sum(leaf.size for leaf in jax.tree.leaves(reset_one.eval_shape(key))) <= SMALL_STATE:
            return Chance(step_keys, reset_keys, jax.vmap(jax.vmap(reset_one))(reset_keys))
        return Chance(step_keys, reset_keys, None)

    def step(self, state: EnvState, actions: Parts, chance: Chance, resets: bool = True) -> tuple[EnvState, Step]:
        stepped, reward, terminated = jax.vmap(self._step_one)(state, actions, chance.step_keys)
        limit = self.env.max_episode_steps
        truncated = jnp.zeros_like(terminated) if limit is None else (stepped.elapsed >= limit) & ~terminated
        done = terminated | truncated

        def restart() -> EnvState:
            fresh = jax.vmap(self._reset_one)(chance.reset_keys) if chance.fresh is None else chance.fresh
            return jax.tree.map(lambda new, old: _where(done, new, old), fresh, stepped)

        if not resets:
            state = stepped
        else:
            state = jax.lax.cond(done.any(), restart, lambda: stepped) if chance.fresh is None else restart()
        return state, Step(state.observation, stepped.observation, reward, terminated, truncated)

    def _reset_one(self, key: Key) -> EnvState:
        inner, observation = self.env.reset(key)
        return EnvState(jax.tree.map(jnp.asarray, inner), self._read(observation), jnp.int32(0))

    def _step_one(self, state: EnvState, action: Parts, key: Key) -> tuple[EnvState, Array, Array]:
        inner, observation, reward, terminated = self.env.step(state.inner, self.spaces.action.join(action), key)
        stepped = EnvState(inner, self._read(observation), state.elapsed + 1)
        return (
            stepped,
            jnp.asarray(reward, jnp.float32).reshape(()),
            jnp.asarray(terminated, bool).reshape(()),
        )

    def _read(self, observation: Tree) -> Observation:
        parts = []
        for part, value in zip(self.spaces.observation.parts, self.spaces.observation.split(observation), strict=True):
            parts.append(jnp.asarray(value, part.stored_dtype))
            if parts[-1].shape != part.shape:
                raise ValueError(f"{part.name('observation')} has shape {parts[-1].shape}, not {part.shape}")
        index = self.spaces.mask_part
        return Observation(tuple(parts), None if index is None else parts[index].reshape(self.spaces.mask_size) != 0)


def _where(done: Array, new: Array, old: Array) -> Array:
    if jax.dtypes.issubdtype(old.dtype, jax.dtypes.prng_key):  # a state may hold keys, which have no namespace
        return jax.vmap(jax.lax.select)(done, new, old)
    return where_rows(done, new, old)
