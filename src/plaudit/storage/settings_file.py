"""Reads the file that `--config` names: a run's config.json, typed settings, or RL Zoo's hyperparameters."""

import json
import re
import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import yaml

from plaudit.core.errors import FileError, UsageError
from plaudit.storage import zoo
from plaudit.storage.atomic import PathLike, reading
from plaudit.storage.versions import check_version, damaged


def read_settings_file(path: PathLike, env_id: str | None) -> dict[str, Any]:
    """A file's settings under plaudit's names. Their values are not yet converted or checked."""
    path = Path(path).expanduser()
    try:
        document = read_document(path)
        if "format_version" in document:
            return _from_run_config(path, document)
        if zoo.is_keyed_by_environment(document):
            return zoo.translate(by_name(zoo.find_entry(document, env_id)), env_id, whole_entry=True)
        return zoo.translate(by_name(document), env_id, whole_entry=False)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def read_document(path: Path) -> dict[str, Any]:
    """What a YAML, JSON or TOML file holds. A UsageError's message is to follow the file's name."""
    with reading(path):
        text = path.read_text(encoding="utf-8-sig")
    parse = _PARSERS.get(path.suffix.lower())
    if parse is None:
        raise UsageError(f"the name does not tell its format. End it with one of {', '.join(_PARSERS)}.")
    try:
        document = parse(text)
    except UsageError:
        raise
    except (yaml.YAMLError, ValueError, LookupError, RecursionError) as error:
        raise FileError(f"{path} is not valid {path.suffix[1:].upper()}. Correct this: {error}") from error
    if not document or not isinstance(document, dict):
        raise UsageError("it holds no names with values. In YAML, write one on each line, as in 'gamma: 0.98'.")
    return document


def _from_run_config(path: Path, config: dict[str, Any]) -> dict[str, Any]:
    check_version(path, config["format_version"])
    try:
        return {"algorithm": config["algorithm"], "env": config["env"], **config["run"], **config["settings"]}
    except (KeyError, TypeError) as error:
        raise damaged(path, "it needs the keys algorithm, env, run and settings") from error


def by_name(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings, with their names spelt as keywords."""
    return _unique((re.sub(r"[-\s]+", "_", key.strip("- ").lower()), value) for key, value in settings.items())


def _unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise UsageError(f"{key!r} is given twice. Keep one.")
        mapping[key] = value
    return mapping


class _YamlLoader(yaml.SafeLoader):
    """YAML as people mean it.

    Left alone, PyYAML takes 010 for 8, 1:30 for 90, 1e-3 for text and the key `no` for False, and lets a
    repeated key overwrite the first.
    """

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        tag = super().resolve(kind, value, implicit)
        if kind is not yaml.ScalarNode or not implicit[0]:
            return tag
        if re.fullmatch(r"[-+]?\d+(_\d+)*", value):
            return "tag:yaml.org,2002:int"
        if re.fullmatch(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|\.inf)", value, re.IGNORECASE):
            return "tag:yaml.org,2002:float"
        return tag if tag.endswith(("bool", "null", "merge")) else self.DEFAULT_SCALAR_TAG

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        # Here `<<` has not yet merged in the keys of an anchor, which a mapping may override.
        node = super().compose_mapping_node(anchor)
        keys = [key for key, _ in node.value if isinstance(key, yaml.ScalarNode) and key.value != "<<"]
        _unique((key.value, None) for key in keys)
        for key in keys:
            key.tag = self.DEFAULT_SCALAR_TAG
        return node


_YamlLoader.add_constructor("tag:yaml.org,2002:int", lambda _, node: int(node.value))


def _parse_yaml(text: str) -> Any:
    try:
        return yaml.load(text, _YamlLoader)
    except yaml.MarkedYAMLError as error:
        line = f" (at line {error.problem_mark.line + 1})" if error.problem_mark else ""
        raise ValueError(f"{error.problem}{line}") from error


def _parse_json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=_unique)


def _parse_toml(text: str) -> Any:
    try:
        return tomllib.loads(text + "\n")
    except tomllib.TOMLDecodeError as error:
        # tomllib gives a line's number but not its text, and so does not name a repeated key.
        if line := re.search(r"at line (\d+)", str(error)):
            raise ValueError(f"{error}: {text.splitlines()[int(line[1]) - 1]}") from error
        raise


_PARSERS: dict[str, Callable[[str], Any]] = {
    ".yaml": _parse_yaml,
    ".yml": _parse_yaml,
    ".json": _parse_json,
    ".toml": _parse_toml,
}
