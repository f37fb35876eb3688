"""Reads a study file: shared settings at the top, `envs`, and `variants`."""

from pathlib import Path
from typing import Any

from plaudit.core.errors import UsageError
from plaudit.storage.atomic import PathLike
from plaudit.storage.settings_file import by_name, read_document
from plaudit.studies.grid import Grid


def read_study(path: PathLike) -> Grid:
    path = Path(path).expanduser()
    try:
        document = by_name(read_document(path))
        for key, example in (("envs", "CartPole-v1"), ("variants", "ppo")):
            if key not in document:
                raise UsageError(f'it has no {key}. Give a list at the top, such as ["{example}"], or a table of them.')
        variants, envs = (_entries(document.pop(key), path) for key in ("variants", "envs"))
        return Grid.of(variants, envs, _settings(document, path, "the top"))
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error.__cause__


def _entries(entries: Any, path: Path) -> Any:
    if isinstance(entries, list) and any(isinstance(entry, dict) for entry in entries):
        raise UsageError('a list can hold only names. Put settings under a name, as in [variants."clip 0.2"].')
    if not isinstance(entries, dict):
        return entries
    tables: dict[str, Any] = {
        name: {} if entry is None else entry for name, entry in entries.items()
    }  # YAML's bare `ppo:`
    return {
        name: _settings(by_name(entry), path, repr(name)) if isinstance(entry, dict) else entry
        for name, entry in tables.items()
    }


def _settings(settings: dict[str, Any], path: Path, place: str) -> dict[str, Any]:
    for name, value in settings.items():
        if isinstance(value, dict) and name != "env_kwargs":
            raise UsageError(
                f"{place} holds a table {name!r}, where only settings belong. In TOML, a name with a point in it "
                'needs quotes: [variants."clip 0.2"].'
            )
    if isinstance(settings.get("config"), str):
        return settings | {"config": path.parent / Path(settings["config"]).expanduser()}
    return settings
