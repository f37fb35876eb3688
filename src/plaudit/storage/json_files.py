"""JSON files that carry the format's version."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from plaudit.storage.atomic import atomic_write, reading
from plaudit.storage.versions import FORMAT_VERSION, check_version, damaged


def read_json(path: Path) -> dict[str, Any]:
    with reading(path):
        text = path.read_text(encoding="utf-8-sig")
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise damaged(path, error) from error
    check_version(path, document.get("format_version") if isinstance(document, dict) else None)
    return document


def write_json(path: Path, document: Mapping[str, Any]) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **document}, indent=2)
    atomic_write(path, f"{text}\n".encode())
