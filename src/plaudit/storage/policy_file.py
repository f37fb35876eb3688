"""A policy in one file, which is enough to act with no environment installed."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from plaudit.core.errors import FileError, UsageError
from plaudit.core.pytrees import fill, named_arrays
from plaudit.core.spaces import Spaces
from plaudit.policies.architecture import CODE_SETTINGS, Architecture
from plaudit.policies.policy import Policy
from plaudit.policies.senses import Scaling, Senses, is_normalized
from plaudit.storage.atomic import PathLike
from plaudit.storage.run_folder import RunFolder
from plaudit.storage.tensor_files import MALFORMED, read_tensors, write_tensors
from plaudit.storage.versions import damaged


class Origin(NamedTuple):
    """Where a policy was trained. `env` is None unless it and `env_kwargs` can make the environment again."""

    algorithm: str
    env: str | None
    env_kwargs: dict[str, Any]
    seed: int
    steps: int


def write_policy(path: PathLike, policy: Policy, origin: Origin) -> None:
    facts = {
        "spaces": policy.spaces.to_json(),
        "architecture": policy.architecture.to_json(),
        "family": policy.actor.codec.family,
        "origin": origin._asdict(),
    }
    write_tensors(path, "policy", named_arrays(policy), facts)


def load(
    path: PathLike, *, network: Callable[..., Any] | None = None, encoder: Callable[..., Any] | None = None
) -> Policy:
    """The policy in a run's folder, or in a file such as policy.safetensors or best.safetensors.

    A file holds no code, so a policy with a `network` or an `encoder` of your own needs it passed again.
    """
    return read_policy(path, network=network, encoder=encoder)[0]


def read_policy(path: PathLike, **code: Any) -> tuple[Policy, Origin]:
    path = _policy_path(Path(path).expanduser())
    arrays, facts = read_tensors(path, "policy")
    try:
        settings = dict(facts["architecture"])
        lacking = [name for name in CODE_SETTINGS if settings[name] and not code.get(name)]
        if not lacking:
            settings |= {name: code[name] for name in code if settings[name]}
            template = _blank(Spaces.from_json(facts["spaces"]), Architecture(**settings), facts["family"])
            return fill(template, arrays), Origin(**facts["origin"])
    except (*MALFORMED, MemoryError) as error:
        if any(code.values()):
            raise UsageError(
                f"{path} does not fit the network given ({error}). Pass the one it was trained with."
            ) from None
        raise damaged(path, error) from error
    raise UsageError(
        f"{path} was trained with the {lacking[0]} {settings[lacking[0]]}, and a file holds no code. "
        f"Pass it again from Python: plaudit.load(path, {lacking[0]}=...)."
    )


def _policy_path(path: Path) -> Path:
    if not path.is_dir():
        return path
    folder = RunFolder(path)
    if folder.policy.exists():
        return folder.policy
    if seed_folders := sorted(path.glob("seed-*")):
        raise FileError(f"{path} holds several seeds. Choose one, such as {seed_folders[0]}.")
    folder.read_config()
    raise FileError(f"The run in {path} has not saved a policy yet. Wait for it, or: plaudit resume {path}")


def _blank(spaces: Spaces, architecture: Architecture, family: Any) -> Policy:
    scalings = tuple(
        Scaling.blank(part.size) if architecture.normalize_observations and is_normalized(part) else None
        for part in spaces.observation.parts
    )
    senses = Senses(scalings, spaces.observation, architecture.frame_stack)
    return Policy(senses, architecture.make_actor(spaces, None, family), spaces, architecture)
