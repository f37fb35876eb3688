"""Arguments that several subcommands share."""

import ast
import re
from typing import Annotated, Any, TypeAlias

from cyclopts import Parameter

from plaudit.core.errors import UsageError

Switch: TypeAlias = Annotated[bool, Parameter(negative="", show_default=False)]
EnvKwargs: TypeAlias = Annotated[
    list[str] | None,
    Parameter(
        consume_multiple=True,
        negative="",
        json_list=False,
        help="Arguments for the environment: KEY=VALUE...",
    ),
]
# Settings are declared by the algorithms, which are slow to import, so their flags are gathered unread.
Flags: TypeAlias = Annotated[str, Parameter(allow_leading_hyphen=True, show=False)]

FLAG = re.compile(r"--([A-Za-z][\w-]*)(?:=(.*))?", re.DOTALL)
WORDS = {"true": True, "false": False, "none": None, "null": None}


def parse_env_kwargs(pairs: list[str] | None) -> dict[str, Any]:
    """A value is a Python literal if it reads as one, and text if not."""
    kwargs = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not key or not equals:
            raise UsageError(f"--env-kwargs takes KEY=VALUE pairs, such as g=9.81; got {pair!r}.")
        try:
            kwargs[key] = WORDS[text.lower()] if text.lower() in WORDS else ast.literal_eval(text)
        except (ValueError, SyntaxError):
            kwargs[key] = text
    return kwargs


def parse_settings(flags: tuple[str, ...], env_kwargs: list[str] | None) -> dict[str, Any]:
    """`--name value...` as {name: value}. A bare `--name` is true, and `--no-name` false."""
    values: dict[str, list[str]] = {}
    for token in flags:
        if flag := FLAG.fullmatch(token):
            name = flag[1].lower().replace("-", "_")
            if name in values:
                raise UsageError(f"--{flag[1]} is given twice. Give it once.")
            values[name] = [] if flag[2] is None else [flag[2]]
        elif values:
            values[name].append(token)
        else:
            raise UsageError(f"{token!r} was not expected. A setting is given as --name value.")
    settings: dict[str, Any] = {"env_kwargs": parse_env_kwargs(env_kwargs)} if env_kwargs else {}
    for name, given in values.items():
        if given:
            settings[name] = given[0] if len(given) == 1 else given
        else:
            settings[name.removeprefix("no_")] = not name.startswith("no_")
    return settings
