"""What a Dask worker runs: it hands a task to a worker process of ours, and passes on that one's news.

The run stays alive from start to end, so that it computes just what it would at home. The process of its own
keeps it apart from whatever else the Dask worker has done with JAX.
"""

import pickle
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from plaudit.core.processes import Child
from plaudit.studies.execution.messages import STOP, Advanced, Ended, File, Order
from plaudit.studies.execution.mirror import apply
from plaudit.studies.execution.worker import news_from, start_worker

SECONDS_A_TURN = 0.5  # between reports of progress, and looks for a stop
SPARE_SECONDS = 15.0  # how long a worker process waits for the same study's next task


class Began(NamedTuple):
    address: str  # of the Dask worker


class Spare(NamedTuple):
    channel: str
    worker: Child
    since: float


_spares: list[Spare] = []


def host(channel: str, shipment: bytes) -> Ended:
    """Carry out a task. `channel` names the study's queue of news and its stop."""
    import distributed

    dask_worker, client = distributed.get_worker(), distributed.get_client()
    key, stop = dask_worker.get_current_task(), distributed.Event(channel, client)

    def is_wanted() -> bool:
        """The scheduler cancels the tasks of a client that has died."""
        return getattr(dask_worker.state.tasks.get(key), "state", None) == "executing"

    with (
        closing(distributed.Queue(channel, client)) as queue,
        tempfile.TemporaryDirectory(dir=dask_worker.local_directory) as folder,
    ):

        def send(news: Any) -> None:
            queue.put((key, pickle.dumps(news)))

        send(Began(dask_worker.address))
        order = _unpack(shipment, Path(folder).absolute())
        worker = next((spare.worker for spare in list(_spares) if spare.channel == channel and _claim(spare)), None)
        worker, ended = worker or start_worker(), None
        try:
            worker.send(order)
            ended = _relay(worker, send, stop.is_set, is_wanted)
        finally:
            if ended is None or ended.how == "lost":
                worker.close()
            else:
                _keep(Spare(channel, worker, time.monotonic()))
    return ended or Ended("stopped")


def pack(parcel: bytes, files: list[File]) -> bytes:
    return pickle.dumps((parcel, files))


def _unpack(shipment: bytes, folder: Path) -> Order:
    parcel, files = pickle.loads(shipment)
    for file in files:
        apply(file, folder)
    return Order(parcel, folder, is_mirrored=True)


def _relay(
    worker: Child, send: Callable[[Any], None], is_stopped: Callable[[], bool], is_wanted: Callable[[], bool]
) -> Ended | None:
    next_turn, progress = 0.0, None
    while is_wanted():
        worker.connection.poll(SECONDS_A_TURN)
        for news in news_from(worker):
            if isinstance(news, Ended):
                return news
            if isinstance(news, Advanced):
                progress = news
            else:
                send(news)
        if time.monotonic() >= next_turn:
            next_turn = time.monotonic() + SECONDS_A_TURN
            if progress:
                send(progress)
            if is_stopped():
                worker.send(STOP)
    return None


def _keep(spare: Spare) -> None:
    _spares.append(spare)
    timer = threading.Timer(SPARE_SECONDS, lambda: spare.worker.close() if _claim(spare) else None)
    timer.daemon = True
    timer.start()


def _claim(spare: Spare) -> bool:
    """True for only one of the threads that want it."""
    with suppress(ValueError):
        _spares.remove(spare)
        return True
    return False
