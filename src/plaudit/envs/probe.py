"""What one look at an environment tells."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.wrappers import TimeLimit

from plaudit.core.errors import UsageError
from plaudit.core.spaces import MASK_KEY, Space, Spaces
from plaudit.envs.faults import blame, cause, checked_reset
from plaudit.envs.reading import MASK_METHOD, MaskPlace


@dataclass(frozen=True)
class Probe:
    name: str
    spaces: Spaces
    mask_place: MaskPlace | None
    max_episode_steps: int | None
    vector_size: int | None  # None for a single environment
    classes: tuple[type, ...]  # of the environment and its wrappers
    registration: EnvSpec | None  # another process needs it, if a factory calls `gymnasium.make`
    borrowed: bool  # whether the environment is the user's own object, and not one made for us


def probe(name: str, env: Any, ignore_keys: Sequence[str], borrowed: bool) -> Probe:
    """Read an environment's spaces, and reset it to see whether it gives masks."""
    is_vector = isinstance(env, VectorEnv)
    prefix = "single_" if is_vector else ""
    described = []
    for root, ignore in (("observation", ignore_keys), ("action", ())):
        space = getattr(env, f"{prefix}{root}_space", None)
        if not isinstance(space, gymnasium.Space):
            raise UsageError(f"{name} must set {prefix}{root}_space to a gymnasium.spaces space, not {space!r}.")
        described.append(Space.of(space, root, ignore))
    observation, action = described
    try:
        _, info = checked_reset(env.reset(seed=0))
        can_mask = any(part.is_discrete for part in action.parts)
        mask_place = _find_mask(env, observation, info) if can_mask else None
    except Exception as error:
        raise blame(name, None, "at its first reset", error) from cause(error)
    spec = getattr(env.unwrapped, "spec", None)
    return Probe(
        name=name,
        spaces=Spaces(observation, action, masked=mask_place is not None),
        mask_place=mask_place,
        max_episode_steps=_time_limit(env),
        vector_size=env.num_envs if is_vector else None,
        classes=tuple(type(layer) for layer in layers(env)),
        registration=gymnasium.registry.get(spec.id) if isinstance(spec, EnvSpec) else None,
        borrowed=borrowed,
    )


def name_of(env: Any) -> str:
    return getattr(env.unwrapped.spec, "id", type(env.unwrapped).__name__)


def layers(env: Any) -> Iterator[Any]:
    """An environment's wrappers from the outside in, and last the environment itself."""
    yield env
    if isinstance(env, gymnasium.Wrapper | VectorWrapper):
        yield from layers(env.env)


def is_held_by(factory: Callable[..., Any], env: Any) -> bool:
    """Whether a factory, like `lambda: env`, hands out an environment that exists already."""
    if not inspect.isfunction(factory):
        return False
    try:
        names = inspect.getclosurevars(factory)
    except ValueError:  # it mentions a variable that has no value yet
        return False
    held = [*names.nonlocals.values(), *names.globals.values(), *(factory.__defaults__ or ())]
    return any(layer is value for layer in layers(env) for value in held)


def vector_mask_method(env: VectorEnv) -> Callable[[], Any] | None:
    """What gives a mask for each row, if a vector environment or its members have `action_masks()`."""
    for layer in layers(env):
        if hasattr(layer, MASK_METHOD):
            return getattr(layer, MASK_METHOD)
    inner = env.unwrapped
    if isinstance(inner, SyncVectorEnv | AsyncVectorEnv) and all(inner.call("has_wrapper_attr", MASK_METHOD)):
        return lambda: inner.call(MASK_METHOD)
    return None


def _find_mask(env: Any, observation: Space, info: Mapping[str, Any]) -> MaskPlace | None:
    if any(part.path[:1] == (MASK_KEY,) for part in observation.parts):
        return "observation"
    if info.get(MASK_KEY) is not None:
        return "info"
    has_method = vector_mask_method(env) if isinstance(env, VectorEnv) else env.has_wrapper_attr(MASK_METHOD)
    return "method" if has_method else None


def _time_limit(env: Any) -> int | None:
    inner = env.unwrapped
    if isinstance(inner, SyncVectorEnv):
        return _time_limit(inner.envs[0])
    if limits := [layer._max_episode_steps for layer in layers(env) if isinstance(layer, TimeLimit)]:
        return min(limits)
    if isinstance(inner, AsyncVectorEnv):
        return getattr(inner.get_attr("spec")[0], "max_episode_steps", None)
    limit = getattr(inner, "max_episode_steps", None) or getattr(inner.spec, "max_episode_steps", None)
    return limit if isinstance(limit, int) else None
