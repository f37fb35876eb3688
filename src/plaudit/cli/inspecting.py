"""The subcommands that look at a policy or an environment."""

import json as json_module
import math
from pathlib import Path

import plaudit
from plaudit.cli.arguments import EnvKwargs, Switch, parse_env_kwargs
from plaudit.core.errors import UsageError


def evaluate(
    policy: str,
    /,
    *,
    env: str | None = None,
    env_kwargs: EnvKwargs = None,
    episodes: int = 100,
    seed: int = 0,
    max_steps: int | None = None,
    stochastic: Switch = False,
    json: Switch = False,
) -> None:
    """Play episodes with a saved policy, and report its mean return.

    Args:
        policy: A run's folder, or a .safetensors file from one.
        env: The environment. By default the one that it was trained on.
        episodes: How many episodes to play.
        seed: The seed of those episodes.
        max_steps: Where an episode is cut short. By default its time limit, or 10,000.
        stochastic: Sample actions, in place of taking the likeliest.
        json: Print JSON.
    """
    settings = {"seed": seed, "max_steps": max_steps, "env_kwargs": parse_env_kwargs(env_kwargs)}
    result = plaudit.evaluate(policy, env, episodes, deterministic=not stochastic, **settings)  # type: ignore[arg-type]
    if json:
        interval = [bound if math.isfinite(bound) else None for bound in result.interval]
        print(json_module.dumps({"mean": result.mean, "interval": interval, "episodes": episodes} | result.to_json()))
    else:
        print(result)


def watch(
    policy: str,
    /,
    *,
    video: str | None = None,
    env: str | None = None,
    env_kwargs: EnvKwargs = None,
    episodes: int = 1,
    seed: int = 0,
    max_steps: int | None = None,
) -> None:
    """Watch a saved policy in a window, or film it.

    Args:
        policy: A run's folder, or a .safetensors file from one.
        video: An .mp4 or .gif file to write. With no display, an .mp4 is written beside the policy.
        env: The environment. By default the one that it was trained on.
        episodes: How many episodes to play.
        seed: The seed of those episodes.
        max_steps: Where an episode is cut short. By default its time limit, or 10,000.
    """
    from plaudit.training.watching import has_display

    if video is None and not has_display():
        video = str(Path(policy, "policy.mp4") if Path(policy).is_dir() else Path(policy).with_suffix(".mp4"))
    kwargs = parse_env_kwargs(env_kwargs)
    print(plaudit.watch(policy, env, video=video, episodes=episodes, seed=seed, max_steps=max_steps, env_kwargs=kwargs))
    if video:
        print(f"saved in {video}")


def export(policy: str, file: str, /) -> None:
    """Write a saved policy as ONNX, from raw observation to action, and check it in ONNX Runtime.

    Args:
        policy: A run's folder, or a .safetensors file from one.
        file: The .onnx file to write.
    """
    if Path(file).suffix.lower() != ".onnx":
        raise UsageError(f"{file} must end in .onnx, so that no other file is overwritten by mistake.")
    plaudit.export_policy(plaudit.load(policy), file)
    print(f"saved in {file}; ONNX Runtime agrees with predict")


def check(env: str, /, *, env_kwargs: EnvKwargs = None, ignore_keys: str = "") -> None:
    """Try an environment with random actions, to find its faults before training does.

    Args:
        env: A Gymnasium id, module:Id-v0 or envpool:Id.
        ignore_keys: Keys of the observation to leave out, with commas between.
    """
    ignored = [key for key in ignore_keys.split(",") if key]
    report = plaudit.check(env, env_kwargs=parse_env_kwargs(env_kwargs), ignore_keys=ignored)
    print(report)
    if report.fault:
        raise report.fault
