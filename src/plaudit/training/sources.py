"""Whatever a user calls an environment, as a source of steps."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from plaudit.core.errors import UsageError
from plaudit.core.protocols import JaxEnv
from plaudit.core.spaces import Space, Spaces
from plaudit.envs.compiled.source import JaxSource
from plaudit.envs.sources import EnvSource, env_source

Source: TypeAlias = EnvSource | JaxSource


def source_of(env: Any, env_kwargs: Mapping[str, Any] | None = None, ignore_keys: tuple[str, ...] = ()) -> Source:
    if not isinstance(env, JaxEnv) or (hasattr(env, "unwrapped") and hasattr(env, "close")):
        return env_source(env, env_kwargs, ignore_keys)
    if isinstance(env, type):
        return JaxSource(env(**env_kwargs or {}), ignore_keys)
    if env_kwargs:
        raise UsageError("env_kwargs cannot change a JAX environment that is made already. Make it with them.")
    return JaxSource(env, ignore_keys)


def require_fit(spaces: Spaces, source: Source) -> None:
    """Raise unless a policy for these spaces can act in the environment."""

    def outline(space: Space) -> list[Any]:
        # Observations may range differently in a variant of the task, and that does a policy no harm.
        return [part if part.is_discrete else (part.path, part.shape, part.stored_dtype) for part in space.parts]

    theirs = source.spaces
    if outline(spaces.observation) != outline(theirs.observation) or spaces.action != theirs.action:
        raise UsageError(
            f"The policy maps {spaces.observation} to {spaces.action}, but {source.name} has {theirs.observation} "
            f"and {theirs.action}. Use the environment that it was trained on, with the same wrappers."
        )
