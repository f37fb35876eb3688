"""Where steps come from: an id, a factory, an environment, a vector environment or EnvPool."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import SyncVectorEnv, VectorEnv

from plaudit.core.errors import PlauditError, UsageError
from plaudit.core.protocols import HostEnvs, JaxEnv
from plaudit.core.spaces import Spaces
from plaudit.envs import atari, pool
from plaudit.envs.cloning import clone
from plaudit.envs.faults import blame
from plaudit.envs.local import LocalEnvs
from plaudit.envs.placement import open_where_fastest
from plaudit.envs.probe import Probe, is_held_by, name_of, probe
from plaudit.envs.registry import explain_missing, find_spec, make_registered
from plaudit.envs.seeds import root_key
from plaudit.envs.vector import VectorEnvs
from plaudit.envs.workers import WorkerEnvs

POOL_PREFIX = "envpool:"


def env_source(
    env: Any, env_kwargs: Mapping[str, Any] | None = None, ignore_keys: Iterable[str] | str = ()
) -> "EnvSource":
    """Describe whatever a user gave as an environment. Nothing is made until it is needed."""
    if not isinstance(env_kwargs, Mapping | None):
        raise UsageError(f"env_kwargs must be a dictionary of keyword arguments, not {env_kwargs!r}.")
    kwargs = dict(env_kwargs or {})
    ignored = (ignore_keys,) if isinstance(ignore_keys, str) else tuple(map(str, ignore_keys))
    source = partial(EnvSource, env_kwargs=kwargs, ignore_keys=ignored)
    if isinstance(env, str) and env.startswith(POOL_PREFIX):
        task = pool.find_task(env.removeprefix(POOL_PREFIX), kwargs)
        return source(env, partial(pool.Pool, task), id=env, is_atari=pool.is_atari(task), is_pool=True)
    if isinstance(env, str):
        spec = find_spec(env)
        env_id = env[: env.rfind(":") + 1] + spec.id
        return source(spec.id, partial(make_registered, spec), id=env_id, is_atari=atari.is_atari(spec, kwargs))
    if isinstance(env, gymnasium.Env | VectorEnv):
        if kwargs:
            raise UsageError("env_kwargs cannot change an environment that is made already. Pass a factory.")
        return source(name_of(env), lambda: env)
    if callable(env):
        function = env.func if isinstance(env, partial) else env
        name = getattr(function, "__name__", type(function).__name__)
        return source("the environment" if name == "<lambda>" else name, env)
    raise _not_an_env(f"{env!r} is not an environment", env)


@dataclass(frozen=True, eq=False)
class EnvSource:
    """A way to make an environment. `open` gives as many copies as a runner wants to step."""

    label: str  # what to call it until one has been made
    factory: Callable[..., Any]
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    ignore_keys: tuple[str, ...] = ()
    id: str | None = None  # set only if this and `env_kwargs` are enough to make it again
    is_atari: bool = False
    is_pool: bool = False

    @cached_property
    def probe(self) -> Probe:
        env = self._make()
        borrowed = is_held_by(self.factory, env)
        try:
            return probe(self.label if self.id else name_of(env), env, self.ignore_keys, borrowed)
        finally:
            if not borrowed:
                env.close()

    @property
    def name(self) -> str:
        return self.label if self.id else self.probe.name

    @property
    def spaces(self) -> Spaces:
        return self.probe.spaces

    @property
    def max_episode_steps(self) -> int | None:
        return self.probe.max_episode_steps

    @property
    def shares_state(self) -> bool:
        """Whether every `open` steps the same object, so that a second one would disturb the first."""
        return self.id is None and self.probe.borrowed

    @property
    def fixed_n_envs(self) -> int | None:
        """The only number of copies that can be opened, if there is only one."""
        return None if self.id else self.probe.vector_size or (1 if self.shares_state else None)

    def copy(self) -> "EnvSource | None":
        """A source that can be opened without disturbing this one, if a faithful one can be had."""
        if not self.shares_state:
            return self
        template = clone(self._make())
        if template is None:
            return None
        return dataclasses.replace(self, factory=partial(copy.deepcopy, template), env_kwargs={})

    def open(
        self,
        n_envs: int,
        seed: np.random.SeedSequence,
        n_workers: int | None = None,
        *,
        step_timeout: float = 300,
        expected_steps: int = 10_000,
    ) -> HostEnvs:
        """Make `n_envs` copies, in `n_workers` processes: 0 is this one, and None chooses.

        `expected_steps`, over all copies, only helps to judge whether workers would repay their start.
        """
        if n_envs < 1 or (n_workers or 0) < 0:
            raise UsageError(f"n_envs must be at least 1 and n_workers at least 0, not {n_envs} and {n_workers}.")
        if self.fixed_n_envs not in (None, n_envs):
            raise UsageError(
                f"{self.name} comes as {self.fixed_n_envs} environment(s), so n_envs cannot be {n_envs}. "
                "Leave n_envs out, or pass an id or a factory of single environments."
            )
        key = root_key(seed)
        if self.probe.vector_size or self.shares_state:
            if n_workers:
                raise UsageError(
                    f"n_workers cannot be {n_workers}, because workers make single environments of their "
                    f"own, and {self.name} is an object or a vector. Pass an id or a factory instead."
                )
            return self._open_vector(n_envs, key) if self.probe.vector_size else self.open_here(range(1), key)
        if n_workers is None:
            return open_where_fastest(self, n_envs, key, step_timeout, expected_steps)
        if n_workers:
            return WorkerEnvs(self, n_envs, key, min(n_workers, n_envs), step_timeout)
        return self.open_here(range(n_envs), key)

    def open_here(self, copies: range, key: bytes) -> LocalEnvs:
        """Make some of the copies in this process."""
        if registration := self.probe.registration:
            gymnasium.registry.setdefault(registration.id, registration)
        with ExitStack() as closing:
            envs = [self._make(closing) for _ in copies]
            if len({id(env.unwrapped) for env in envs}) < len(envs):
                raise UsageError(f"The factory of {self.name} gave the same object twice. Make a new one each time.")
            return LocalEnvs(self.name, envs, self.spaces, self.probe.mask_place, key, closing.pop_all(), copies.start)

    def unregister(self) -> None:
        """Take back what `open_here` added to the registry of a process that will outlive the run."""
        registration = self.probe.registration
        if registration and gymnasium.registry.get(registration.id) is registration:
            del gymnasium.registry[registration.id]

    def make_one(self, render_mode: str | None = None) -> gymnasium.Env:
        """One plain environment, to watch. Closing it leaves a user's own object open."""
        if self.is_pool or (self.id is None and self.probe.vector_size):
            raise UsageError(f"{self.name} is a vector environment. To watch, pass a single environment.")
        if self.shares_state:
            return _Borrowed(self._make())
        if render_mode is None:
            return self._make()
        if self.id or "render_mode" in inspect.signature(self.factory).parameters:
            return self._make(render_mode=render_mode)
        env = self._make()
        if render_mode in env.metadata.get("render_modes", ()):
            env.unwrapped.render_mode = render_mode
        return env

    def _open_vector(self, n_envs: int, key: bytes) -> HostEnvs:
        closing = ExitStack()
        env = self._make(closing, **({"num_envs": n_envs} if self.is_pool else {}))
        if type(env) is SyncVectorEnv:
            # It only loops over its members. Our own loop can also pause them and replay their episodes.
            return LocalEnvs(self.name, env.envs, self.spaces, self.probe.mask_place, key, closing)
        return VectorEnvs(self.name, env, self.spaces, self.probe.mask_place, key, closing)

    def _make(self, closing: ExitStack | None = None, **extra_kwargs: Any) -> Any:
        try:
            env = self.factory(**self.env_kwargs | extra_kwargs)
        except PlauditError:
            raise
        except Exception as error:
            raise self._explain(error) from error
        if not isinstance(env, gymnasium.Env | VectorEnv):
            raise _not_an_env(f"The factory of {self.label} returned {env!r}", env)
        if closing is not None and not self.shares_state:
            closing.callback(env.close)
        return env

    def _explain(self, error: Exception) -> PlauditError:
        if missing := explain_missing(error):
            return missing
        if isinstance(error, TypeError) and (self.env_kwargs or "required" in str(error)):
            reason = str(error).partition(" was raised from the environment creator")[0]
            return UsageError(f"Cannot make {self.label} with env_kwargs={self.env_kwargs}: {reason}.")
        made_with = f" with env_kwargs={self.env_kwargs}" if self.env_kwargs else ""
        return blame(self.label, None, f"while being made{made_with}", error)


class _Borrowed(gymnasium.Wrapper):
    def close(self) -> None:
        """The environment is its owner's to close."""


def _not_an_env(what: str, value: Any) -> UsageError:
    if isinstance(value, JaxEnv) and not hasattr(value, "close"):
        return UsageError(f"{what}, which is a JAX environment. Pass that object itself, not a factory.")
    return UsageError(
        f"{what}. Give a Gymnasium id such as 'CartPole-v1', a gymnasium.Env or VectorEnv, or a function "
        "that returns one. A class of your own, or one written for the old Gym, must inherit gymnasium.Env."
    )
