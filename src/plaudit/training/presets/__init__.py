"""Tuned settings for known environments: a TOML file for each algorithm, with a table for each group of ids."""

import tomllib
from importlib.resources import files
from typing import Any

ATARI = "atari"  # stands for every ALE id


def tables(algorithm: str) -> dict[str, dict[str, Any]]:
    file = files(__package__) / f"{algorithm}.toml"
    return tomllib.loads(file.read_text(encoding="utf-8")) if file.is_file() else {}


def find_preset(algorithm: str, env_id: str | None, is_atari: bool) -> tuple[str | None, dict[str, Any]]:
    """The preset's name and settings, or (None, {}). A table serves the ids in its `envs`, or else its namesake."""
    if env_id is not None:
        wanted = ATARI if is_atari else env_id.rpartition(":")[2].rpartition("-v")[0]
        for name, settings in tables(algorithm).items():
            if wanted in settings.pop("envs", [name]):
                return name, settings
    return None, {}
