"""The life of a worker process: it takes one task after another, and so compiles a program only once."""

import pickle
import queue
import threading
import traceback
import warnings
from contextlib import closing, suppress
from multiprocessing.connection import Connection

import gymnasium

from plaudit.core.errors import DivergedError, PlauditError
from plaudit.envs.sources import EnvSource
from plaudit.runners.process_tuning import tune_jax
from plaudit.storage.atomic import atomic_write
from plaudit.storage.run_folder import RunFolder
from plaudit.studies.execution.messages import DONE_FILE, STOP, Advanced, Ended, Notice, Order
from plaudit.studies.execution.mirror import Watcher
from plaudit.training.api import check_plan, drive
from plaudit.training.display import Observer


def serve(connection: Connection) -> None:
    tune_jax(cpu_devices=1)
    inbox: queue.SimpleQueue[tuple[Order, list[int]] | None] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(connection, inbox), daemon=True).start()
    warnings.showwarning = lambda message, *_, **__: connection.send(Notice(str(message)))  # type: ignore[assignment]
    for order, stops in iter(inbox.get, None):
        relay = _Relay(connection, order)
        try:
            ended = _carry_out(order, relay, stops)
        except Exception as error:
            ended = _failure(error)
        relay.saved()
        connection.send(ended)


def _listen(connection: Connection, inbox: queue.SimpleQueue) -> None:
    """In a thread, so that a stop is heard in the middle of a task."""
    stops: list[int] = []
    with suppress(EOFError, ConnectionError):
        while True:
            message = connection.recv()
            if message == STOP:
                stops.append(0)
            else:
                stops = []
                inbox.put((message, stops))
    stops.append(0)
    inbox.put(None)


def _carry_out(order: Order, relay: Observer, stops: list[int]) -> Ended:
    plan, make_callback = pickle.loads(order.parcel)
    if isinstance(plan.source, EnvSource) and (registration := plan.source.probe.registration):
        gymnasium.registry[registration.id] = registration  # the user may have given a stock id a new meaning
    check_plan(plan)
    with closing(RunFolder(order.folder)) as folder:
        is_new = not folder.config.exists()
        if not is_new:
            folder.open()
        drive(plan, folder, [make_callback(order.folder)] if make_callback else [], relay, stops, is_new)
    if stops:
        return Ended("stopped")
    atomic_write(order.folder / DONE_FILE, b"")
    return Ended("done")


def _failure(error: Exception) -> Ended:
    if isinstance(error, DivergedError):
        return Ended("diverged", str(error))
    message = str(error) if isinstance(error, PlauditError) else f"{type(error).__name__}: {error}"
    cause: BaseException | None = error
    while cause and not isinstance(cause, ImportError):
        cause = cause.__cause__
    return Ended("unfit" if cause else "failed", message, "".join(traceback.format_exception(error)))


class _Relay(Observer):
    def __init__(self, connection: Connection, order: Order) -> None:
        self._connection = connection
        self._watcher = Watcher(order.folder) if order.is_mirrored else None
        if self._watcher:
            self._watcher.look()  # the other side has these files

    def update(self, steps: int, recent_return: float | None, is_last: bool = False) -> None:
        self._connection.send(Advanced(steps))

    def saved(self) -> None:
        for file in self._watcher.changes() if self._watcher else ():
            self._connection.send(file)

    def say(self, message: str) -> None:
        self._connection.send(Notice(message))
