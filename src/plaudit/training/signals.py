"""Holds Ctrl-C and SIGTERM back until the run has been saved."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yields a list that a signal is added to. On leaving, the program's own handler is put back and gets it.

    A second Ctrl-C does not wait.
    """
    caught: list[int] = []

    def note(number: int, frame: Any) -> None:
        if number == signal.SIGINT and number in caught:
            raise KeyboardInterrupt
        caught.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    theirs = {number: signal.getsignal(number) for number in numbers}
    theirs = {number: handler for number, handler in theirs.items() if handler not in (None, signal.SIG_IGN)}
    for number in theirs:
        signal.signal(number, note)
    try:
        yield caught
    finally:
        for number, handler in theirs.items():
            signal.signal(number, handler)
    if caught:
        sys.stdout.flush()  # SIGTERM's usual handler ends the process without doing so
        signal.raise_signal(caught[0])
