"""From a run's folder back to its plan, and the command that asks for that."""

import shlex
from typing import Any

from plaudit.algorithms import ALGORITHMS, Algorithm
from plaudit.core.errors import UsageError
from plaudit.core.options import RunOptions
from plaudit.policies.architecture import CODE_SETTINGS
from plaudit.storage.checkpoints import Checkpoints
from plaudit.storage.run_folder import RunFolder
from plaudit.storage.versions import damaged
from plaudit.training.plan import Plan, algorithm_class, resolve


def plan_again(folder: RunFolder, config: dict[str, Any], env: Any, algorithm: Any, changes: dict[str, Any]) -> Plan:
    try:
        name, stored_env, stored = config["algorithm"], config["env"], {**config["run"], **config["settings"]}
    except (KeyError, TypeError) as error:
        raise damaged(folder.config, f"it lacks {error}") from None
    if config.get("part_of_run"):
        raise UsageError(f"{folder.path} is one seed of a larger run. Resume that: {folder.path.resolve().parent}")
    changeable = RunOptions.declarations().keys() - {"seed", "seeds", "preset", "start_from", "ignore_keys", "twin"}
    if fixed := changes.keys() - changeable - set(CODE_SETTINGS):
        raise UsageError(
            f"A resumed run cannot change {', '.join(sorted(fixed))}. It can change {', '.join(sorted(changeable))}. "
            f"For the rest, begin a new run with start_from={str(folder.path)!r}."
        )
    if isinstance(algorithm, Algorithm):
        changes = {key: value for key, value in algorithm.given.items() if key in CODE_SETTINGS} | changes
    given = changes | {"env": env, "algorithm": algorithm}
    if lacking := [key for key in _code_in(config) if given.get(key) is None]:
        raise UsageError(
            f"The run in {folder.path} was made with code of your own, which a folder does not hold. Pass it "
            f"again from Python: {_resume_call(folder, lacking)}"
        )
    kind = algorithm_class(algorithm or name)
    if kind.name != name:
        raise UsageError(f"The run in {folder.path} is {name}'s, not {kind.name}'s. Pass the algorithm it began with.")

    if "steps" in changes and RunOptions(steps=changes["steps"]).steps != stored["steps"]:
        stored["target"] = None
    if env is not None and not isinstance(env, str) and stored_env is not None:
        stored["env_kwargs"] = None  # they were the id's
    # The stored settings have the preset in them, and a checkpoint has the starting policy.
    stored["preset"] = None
    if Checkpoints(folder.checkpoint).exists():
        stored["start_from"] = None
    return resolve(kind, stored_env if env is None else env, stored, changes)


def resume_command(folder: RunFolder, plan: Plan) -> str:
    """What to type to go on: in a shell, or in Python if the run needs code of the user's."""
    on_cluster = plan.client is not None
    if code := _code_in(plan.config()):
        return _resume_call(folder, code + ["cluster"] * on_cluster)
    return f"plaudit resume {shlex.quote(str(folder.path))}" + " --cluster ADDRESS" * on_cluster


def _code_in(config: dict[str, Any]) -> list[str]:
    """The arguments that were code, which a folder does not hold."""
    networks = [name for name in CODE_SETTINGS if config["settings"].get(name)]
    return networks + ["env"] * (config["env"] is None) + ["algorithm"] * (config["algorithm"] not in ALGORITHMS)


def _resume_call(folder: RunFolder, keywords: list[str]) -> str:
    return f"plaudit.resume({str(folder.path)!r}{''.join(f', {name}=...' for name in keywords)})"
