"""Arguments that several subcommands share."""

import ast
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
