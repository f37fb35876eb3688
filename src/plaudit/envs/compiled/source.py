"""A JAX environment as a source of steps, with the attributes of `EnvSource` that training relies on."""

import functools
from typing import Any

import jax
import numpy as np

from plaudit.core.arrays import Array, Key, Tree
from plaudit.core.errors import EnvError
from plaudit.core.protocols import JaxEnv
from plaudit.core.records import Observation, Parts, Snapshot, Step, Transition
from plaudit.core.seeds import key_data
from plaudit.core.spaces import Space, Spaces
from plaudit.envs.compiled.batch import BatchedEnv, EnvState
from plaudit.envs.compiled.faults import first_fault, raise_fault


class JaxSource:
    id, fixed_n_envs, is_atari, shares_state = None, None, False, False

    def __init__(self, env: JaxEnv, ignore_keys: tuple[str, ...] = ()) -> None:
        self.env, self.name, self.max_episode_steps = env, type(env).__name__, env.max_episode_steps
        self.env_kwargs: dict[str, Any] = {}
        spaces = Spaces(
            Space.of(env.observation_space, "observation", ignore_keys), Space.of(env.action_space, "action")
        )
        self.spaces = Spaces(spaces.observation, spaces.action, masked=spaces.mask_part is not None)
        self._try_a_step()

    def copy(self) -> "JaxSource":
        return self

    def open(self, n_envs: int, seed: np.random.SeedSequence, n_workers: int | None = None, **_: Any) -> "JaxEnvs":
        return JaxEnvs(self.name, BatchedEnv(self.env, self.spaces, n_envs), key_data(seed))

    def _try_a_step(self) -> None:
        """Trace one step, so that a mistake in it is reported as the environment's."""
        batch = BatchedEnv(self.env, self.spaces, 1)
        actions = tuple(
            np.zeros((1, *part.shape), jax.dtypes.canonicalize_dtype(part.dtype)) for part in self.spaces.action.parts
        )
        try:
            jax.eval_shape(lambda key: _step(batch, batch.reset(_key(key, 0)), actions, key, 0), np.zeros(2, np.uint32))
        except Exception as error:
            raise EnvError(
                f"{self.name} failed at its first step: {type(error).__name__}: {error}. reset(key) must return "
                "(state, observation), and step(state, action, key) must return (state, observation, reward, "
                "terminated), with a state of the same shapes and dtypes."
            ) from error


class JaxEnvs:
    """A JAX environment stepped from Python, as `HostEnvs`: for evaluation, and for A3C's processes."""

    has_fillers = False

    def __init__(self, name: str, batch: BatchedEnv, key: np.ndarray) -> None:
        self.name, self.n_envs, self.spaces = name, batch.n_envs, batch.spaces
        self._key, self._calls = key, 0
        self._reset, self._step = (_programs if batch.is_frozen else _programs.__wrapped__)(batch)

    def reset(self) -> Observation:
        self._calls += 1
        self._state = self._reset(self._key, self._calls)
        return jax.device_get(self._state.observation)

    def step(self, actions: Parts, active: np.ndarray | None = None) -> Step:
        self._calls += 1
        self._state, *outcome = self._step(self._state, actions, self._key, self._calls)
        step, fault = jax.device_get(outcome)
        raise_fault(self.name, fault, self._calls - 2)
        if active is None:
            return step
        return step._replace(
            reward=step.reward * active,
            terminated=step.terminated & active,
            truncated=step.truncated | ~active,
            valid=active,
        )

    def snapshot(self) -> Snapshot:
        return Snapshot({}, {}, {})

    def restore(self, snapshot: Snapshot) -> None:
        return None

    def close(self) -> None:
        """There is nothing to release."""


@functools.lru_cache(maxsize=32)
def _programs(batch: BatchedEnv) -> tuple[Any, Any]:
    return jax.jit(lambda key, calls: batch.reset(_key(key, calls))), jax.jit(functools.partial(_step, batch))


def _key(data: Array, calls: int) -> Key:
    return jax.random.fold_in(jax.random.wrap_key_data(data, impl="threefry2x32"), calls)


def _step(
    batch: BatchedEnv, state: EnvState, actions: Parts, key: np.ndarray, calls: int
) -> tuple[EnvState, Step, Tree]:
    chance = jax.tree.map(lambda array: array[0], batch.chance(_key(key, calls), 1))
    after, step = batch.step(state, actions, chance)
    flat = tuple(action.reshape(batch.n_envs, -1) for action in actions)
    taken = Transition(state.observation, flat, step.reward, step.next_observation, step.terminated, step.truncated)
    return after, step, first_fault(jax.tree.map(lambda array: array[None], taken), batch.spaces)
