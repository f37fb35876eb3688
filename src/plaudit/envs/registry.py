"""Finds and makes environments by their Gymnasium ids."""

import dataclasses
import importlib
import importlib.util
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id

from plaudit.core.errors import UsageError, missing_extra, suggest
from plaudit.envs.atari import is_atari, make_atari

# Words in the error that Gymnasium gives for a missing dependency, and the extra that has it.
EXTRAS = {"MuJoCo": "mujoco", "Box2D": "box2d", "ale_py": "atari", "opencv": "atari", "pygame": "video"}


def find_spec(env_id: str) -> EnvSpec:
    """The registered spec of `Id-v0` or `module:Id-v0`. Without a version, the latest."""
    module, _, name = env_id.rpartition(":")
    if module:
        try:
            importlib.import_module(module)
        except Exception as error:
            raise explain_missing(error) or UsageError(
                f"Cannot import {module!r}, which should register {name!r}: {type(error).__name__}: {error}. "
                "Install it, or put its folder on PYTHONPATH."
            ) from error
    if spec := _look_up(name):
        return spec
    if importlib.util.find_spec("ale_py"):
        importlib.import_module("ale_py")  # registers its games
        if spec := _look_up(name):
            return spec
    elif name.upper().startswith("ALE/") or "noframeskip" in name.lower():
        raise missing_extra("ale-py", "atari")
    raise UsageError(
        f"No environment is registered as {name!r}. {_nearest(name)} "
        "For one that a package or file of yours registers, write module:Id-v0."
    )


def make_registered(spec: EnvSpec, /, **kwargs: Any) -> gymnasium.Env:
    """`gymnasium.make`, without the wrappers that only check what plaudit checks anyway."""
    spec = dataclasses.replace(spec, order_enforce=False, disable_env_checker=True)
    return make_atari(spec, kwargs) if is_atari(spec, kwargs) else gymnasium.make(spec, **kwargs)


def explain_missing(error: Exception) -> UsageError | None:
    """The error that names an extra, if this one came from lacking it."""
    if isinstance(error, gymnasium.error.DependencyNotInstalled | ModuleNotFoundError):
        for word, extra in EXTRAS.items():
            if f"{word} ".lower() in str(error).lower().replace("'", " "):
                return missing_extra(word, extra)
    return None


def _look_up(name: str) -> EnvSpec | None:
    try:
        namespace, stem, version = parse_env_id(name)
    except gymnasium.error.Error:
        return None
    if version is None and name not in gymnasium.registry:
        name = get_env_id(namespace, stem, find_highest_version(namespace, stem))
    return gymnasium.registry.get(name)


def _stems(spec: EnvSpec) -> tuple[str, str]:
    return spec.name.casefold(), get_env_id(spec.namespace, spec.name, None).casefold()


def _nearest(name: str) -> str:
    """Prefer the same name in its latest version, then the nearest spelling."""
    stem = name.casefold().rsplit("-v", 1)[0]
    same = [spec for spec in gymnasium.registry.values() if stem in _stems(spec)]
    if same and all(spec.id.casefold() != name.casefold() for spec in same):
        return f"Did you mean {max(same, key=lambda spec: spec.version or 0).id!r}?"
    return suggest(name, gymnasium.registry)
