"""The `plaudit` command. Each subcommand imports what it needs only when it runs, so that help is instant."""

import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import Any

from cyclopts import App, CycloptsError

import plaudit
from plaudit.cli import inspecting, learning, reporting, studying
from plaudit.core.errors import EnvError, PlauditError

app = App(
    name="plaudit",
    help="Actor-critic reinforcement learning, from REINFORCE to SAC. Try: plaudit train ppo CartPole-v1",
    version=plaudit.__version__,
    help_format="plaintext",
    result_action="return_value",
)
COMMANDS: list[Any] = [
    learning.train,
    learning.resume,
    inspecting.evaluate,
    inspecting.watch,
    inspecting.export,
    inspecting.check,
    studying.compare,
    studying.study,
    studying.tune,
    reporting.report,
    reporting.explain,
]
for order, command in enumerate(COMMANDS):
    app.command(command, sort_key=order)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    sys.path.append(os.getcwd())  # so that module:Id-v0 finds a module in this folder
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            if arguments[:1] == ["train"] and not {"--help", "-h"}.isdisjoint(arguments):
                return learning.show_training_help(app, arguments[1:])
            return app(arguments, exit_on_error=False, print_error=False) or 0
    except CycloptsError as error:
        error.verbose = False
        return _fail(f"{error} See: plaudit {' '.join(error.command_chain or ())} --help".replace("  ", " "), 2)
    except PlauditError as error:
        if isinstance(error, EnvError) and error.__cause__:
            # It is the user's own code that failed, and this shows them where.
            print("".join(traceback.format_exception(error.__cause__)), file=sys.stderr)
        return _fail("\n".join([str(error), *getattr(error, "__notes__", ())]), 1)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as head, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _fail(message: str, status: int) -> int:
    print(f"error: {message}", file=sys.stderr)
    return status


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)
