"""Whether stored runs and new ones belong together, within one release and across an upgrade."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from plaudit.policies.architecture import CODE_SETTINGS
from plaudit.storage.versions import damaged

# These change neither what a run learns nor what it records. A preset's values are among the settings.
FREE_TO_CHANGE = {"seed", "seeds", "preset", "n_workers", "step_timeout", "device", "save_every", "tensorboard"}


def differences(stored: Mapping[str, Any], config: Mapping[str, Any], path: Path) -> str:
    """How a run's configuration has changed from the one stored at `path`, in words; empty if it has not."""

    def flat(config: Mapping[str, Any]) -> dict[str, Any]:
        return {"algorithm": config["algorithm"], "env": config["env"], **config["run"], **config["settings"]}

    try:
        old, new = flat(stored), flat(config)
    except (KeyError, TypeError) as error:
        raise damaged(path, f"it lacks {error}") from None
    changed = [name for name in new if name not in FREE_TO_CHANGE and old.get(name, new[name]) != new[name]]
    return "; ".join(f"{name} was {old[name]!r} and is now {new[name]!r}" for name in changed)


def inheritance(
    subject: str, begun_by: str | None, stored: Mapping[str, Any], config: Mapping[str, Any], path: Path
) -> dict[str, Any]:
    """What another release resolved, to stand in for this one's presets and defaults. Empty if they agree."""
    if begun_by == config["plaudit_version"]:
        return {}
    changes = differences(stored, config, path)
    if not changes or stored["algorithm"] != config["algorithm"]:
        return {}
    warnings.warn(
        f"{subject} was begun by another release of plaudit, so what you do not set stays as it was ({changes}). "
        "For today's presets, choose another folder.",
        stacklevel=2,
    )
    ours = config["settings"].keys() - CODE_SETTINGS
    kept = {name: value for name, value in stored["settings"].items() if name in ours}
    return kept | {"steps": stored["run"].get("steps"), "preset": None}
