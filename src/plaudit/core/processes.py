"""Child processes, and arrays shared with them.

`multiprocessing` starts a child either by forking, which is unsafe once JAX runs, or by importing the
user's script again, which needs a `__main__` guard. These children are fresh interpreters that do neither.
"""

import contextlib
import math
import mmap
import multiprocessing.connection
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
import uuid
import weakref
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np
import psutil

from plaudit.core.errors import EnvError, PlauditError
from plaudit.core.shipping import ship_or_refuse

WATCH_SECONDS = 0.25  # how often each side checks that the other is alive
EXIT_SECONDS = 3.0  # how long a child may take to tidy up
CACHE_LINE = 64
BOOTSTRAP = (
    "import sys; handle, parent, *sys.path[:] = sys.argv[1:]; del sys.argv[1:]; "
    "from plaudit.core.processes import run_child; run_child(int(handle), int(parent))"
)


class SharedArrays(dict[str, np.ndarray]):
    """Zeroed arrays, from {name: (shape, dtype)}, that a `Child` shares when they are one of its arguments.

    The memory has no name in the file system, so it goes with its last process, however that ends.
    """

    def __init__(self, layout: Mapping[str, tuple[tuple[int, ...], Any]], handle: Any = None) -> None:
        self._layout = dict(layout)
        sizes = [math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in layout.values()]
        offsets = np.cumsum([0, *(size + CACHE_LINE - size % CACHE_LINE for size in sizes)]).tolist()
        if sys.platform == "win32":
            self.handle = handle or f"plaudit-{uuid.uuid4()}"
            memory = mmap.mmap(-1, offsets[-1], tagname=self.handle)
        else:
            self.handle = _nameless_file(offsets[-1]) if handle is None else handle
            weakref.finalize(self, os.close, self.handle)
            memory = mmap.mmap(self.handle, offsets[-1])
        for (name, (shape, dtype)), offset in zip(layout.items(), offsets, strict=False):
            self[name] = np.ndarray(shape, dtype, memory, offset)

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedArrays, (self._layout, self.handle)


class ChildTraceback(Exception):
    """The traceback of an exception in a child, as text. It is the `__cause__` of the parent's error."""


class Failure(NamedTuple):
    """An exception as text, which can cross between processes whatever its class."""

    kind: type[PlauditError] | None  # None unless plaudit raised it on purpose
    message: str
    traceback: str

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        if isinstance(error, PlauditError):
            return cls(type(error), str(error), _format(error.__cause__ or error))
        return cls(None, f"{type(error).__name__}: {error}", _format(error))

    @property
    def cause(self) -> ChildTraceback:
        return ChildTraceback(self.traceback)

    def as_error(self, culprit: str) -> PlauditError:
        return self.kind(self.message) if self.kind else EnvError(f"{culprit} raised {self.message}")


class Child:
    """A process that runs `function(connection, *args)`, which may be a lambda or a closure.

    The function talks to the parent with `connection.send` and `connection.recv`; once the parent has
    closed, those raise, which ends the child quietly. The child outlives SIGINT and SIGTERM, so that the
    parent can still save a checkpoint, but never outlives the parent. `variables` are added to its environment.
    """

    def __init__(
        self, name: str, function: Callable[..., None], *args: Any, variables: Mapping[str, str] | None = None
    ) -> None:
        self.name = name
        job = ship_or_refuse((function, args), name)
        self.connection, theirs = multiprocessing.Pipe()
        with theirs:
            shared = [argument.handle for argument in args if isinstance(argument, SharedArrays)]
            self._process = _spawn(theirs.fileno(), shared, variables or {})
        self.pid = self._process.pid
        weakref.finalize(self, _stop, self._process, self.connection, EXIT_SECONDS)
        self.send(job)

    def send(self, message: Any) -> None:
        """Send something picklable. If the child has ended, the next `receive` says why."""
        with contextlib.suppress(ConnectionError):
            self.connection.send_bytes(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))

    def has_spoken(self) -> bool:
        """Whether `receive` would return, or raise, at once."""
        return self.connection.poll() or self._process.poll() is not None

    def receive(self, timeout: float = math.inf) -> Any:
        """The child's next message. Raises a PlauditError if it raised, died or stays silent."""
        waited = 0.0  # counted, not read from a clock, so that time spent suspended is left out
        try:
            while not self.connection.poll(min(WATCH_SECONDS, timeout)):
                waited += WATCH_SECONDS
                # Processes that the child forked can hold the pipe open after its death.
                if self._process.poll() is not None and not self.connection.poll():
                    raise EOFError
                if waited >= timeout:
                    self.close(patience=0)
                    raise EnvError(f"{self.name} gave no answer for {timeout:g} seconds, and was stopped.")
            message = pickle.loads(self.connection.recv_bytes())
        except (EOFError, ConnectionError):
            self.close()
            raise EnvError(f"{self.name} {_describe_exit(self._process.returncode)}.") from None
        if isinstance(message, Failure):
            raise message.as_error(self.name) from message.cause
        return message

    def close(self, patience: float = EXIT_SECONDS) -> None:
        """Hang up. If the child has not ended in `patience` seconds, kill it and all that it started."""
        _stop(self._process, self.connection, patience)


def close_all(children: Sequence[Child]) -> None:
    """Close children, which tidy up at the same time. Safe to call twice."""
    for child in children:
        child.connection.close()
    deadline = time.monotonic() + EXIT_SECONDS
    for child in children:
        child.close(max(0, deadline - time.monotonic()))


def run_child(handle: int, parent_pid: int) -> None:
    """The child's whole life."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)  # programs that the child starts would inherit SIG_IGN
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()
    if sys.platform == "win32":
        connection = multiprocessing.connection.PipeConnection(handle)
    else:
        os.set_inheritable(handle, False)
        connection = Connection(handle)
    try:
        function, args = pickle.loads(connection.recv())
        function(connection, *args)
    except Exception as error:
        with contextlib.suppress(ConnectionError):  # the parent has hung up
            send_exception(connection, error)


def send_exception(connection: Connection, error: Exception) -> None:
    """From a child: have the parent's `receive` raise this."""
    connection.send(Failure.of(error))


def usable_cores() -> int:
    """How many cores this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _format(error: BaseException) -> str:
    return "\n" + "".join(traceback.format_exception(error)).rstrip()


def _nameless_file(size: int) -> int:
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("plaudit")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, size)
    return descriptor


def _spawn(pipe: int, shared: list[Any], variables: Mapping[str, str]) -> subprocess.Popen:
    command = [sys.executable, "-c", BOOTSTRAP, str(pipe), str(os.getpid()), *map(str, sys.path)]
    options: dict[str, Any]
    # In a process group of its own, Ctrl-C cannot reach a child that has yet to set its handlers.
    if sys.platform == "win32":
        os.set_handle_inheritable(pipe, True)
        options = {
            "startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [pipe]}),
            "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP,
        }
    else:
        options = {"pass_fds": [pipe, *shared], "process_group": 0}
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, env={**os.environ, **variables}, **options)


def _stop(process: subprocess.Popen, connection: Connection, patience: float) -> None:
    connection.close()
    try:
        process.wait(patience)
    except subprocess.TimeoutExpired:
        _kill_descendants(process.pid)
        process.kill()
        process.wait()


def _kill_descendants(pid: int) -> None:
    with contextlib.suppress(psutil.Error):
        for descendant in psutil.Process(pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                descendant.kill()


def _exit_with_parent(parent_pid: int) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(WATCH_SECONDS)
    time.sleep(WATCH_SECONDS)  # an idle child has seen the pipe close, and is tidying up
    _kill_descendants(os.getpid())
    os._exit(1)


def _describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    hint = ", perhaps for lack of memory" if -code == signal.SIGKILL else ""
    return f"was ended by signal {-code} ({signal.strsignal(-code)}){hint}"
