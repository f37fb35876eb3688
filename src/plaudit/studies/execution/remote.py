"""Tasks on a Dask cluster. Dask places them; the folders stay here, and follow each save."""

import pickle
import time
import uuid
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from plaudit.core.cluster import check_workers, patience, reaching_scheduler
from plaudit.core.errors import ClusterError
from plaudit.studies.execution.messages import Ended, File, News, Notice
from plaudit.studies.execution.mirror import Watcher, apply
from plaudit.studies.execution.outpost import Began, host, pack
from plaudit.studies.execution.tasks import Task

if TYPE_CHECKING:
    from distributed import Client

SECONDS_BETWEEN_COUNTS = 1.0  # of the cluster's workers


@dataclass
class Attempt:
    task: Task
    future: Any
    address: str | None = None  # of the Dask worker, once it has begun


class RemotePool:
    """Keeps one task on each of the cluster's threads, or on `most` of them."""

    def __init__(self, client: "Client", most: int | None) -> None:
        from distributed import Event, Queue

        self._client, self._most, self._channel = client, most, f"plaudit-study-{uuid.uuid4().hex}"
        self._attempts: dict[str, Attempt] = {}
        self._is_stopping = self._is_closed = False
        with reaching_scheduler():
            self._queue, self._stop = Queue(self._channel, client), Event(self._channel, client)
            self._threads: dict[str, int] = client.nthreads()
        self._counted_at = time.monotonic()

    @property
    def has_room(self) -> bool:
        threads = max(1, sum(self._threads.values()))  # a waiting task is what makes an adaptive cluster grow
        return len(self._attempts) < min(threads, self._most or threads)

    def check(self, tasks: Iterable[Task]) -> None:
        """Each worker checks its own memory and extras, as it takes a task."""

    def start(self, task: Task) -> None:
        key = f"plaudit-{uuid.uuid4().hex}"
        shipment = pack(task.parcel(), list(Watcher(task.folder).changes()))
        with reaching_scheduler(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # a replay is large, and is sent only once
            future = self._client.submit(host, self._channel, shipment, key=key)
        self._attempts[key] = Attempt(task, future)

    def collect(self, seconds: float) -> list[tuple[Task, News]]:
        # Noted before the queue is read, so that all which these have sent is in it.
        over = [key for key, attempt in self._attempts.items() if attempt.future.done()]
        with reaching_scheduler():
            self._count_workers()
            letters = self._queue.get(batch=True)
        collected = [news for key, letter in letters if (news := self._hear(key, pickle.loads(letter)))]
        for key, attempt in list(self._attempts.items()):
            if key in over:
                collected.append(self._end(key, self._outcome(attempt)))
            elif attempt.address is None and self._is_stopping:
                collected.append(self._end(key, Ended("stopped")))
            elif attempt.address and attempt.address not in self._threads:
                collected.append(self._end(key, _lost(attempt)))
            elif not self._threads:
                collected.append((attempt.task, Notice("The cluster has no workers left. Waiting for one to join.")))
        if not letters and not over:
            time.sleep(seconds / 2)
        return collected

    def stop(self) -> None:
        self._is_stopping = True
        with reaching_scheduler():
            self._stop.set()

    def close(self) -> None:
        was_closed, self._is_closed = self._is_closed, True
        if not was_closed and self._client.status == "running":
            with suppress(OSError):
                self._client.cancel([attempt.future for attempt in self._attempts.values()])
                self._stop.clear()
                self._queue.close()

    def _count_workers(self, now: bool = False) -> None:
        if self._client.status != "running":
            raise ConnectionError(f"the client is {self._client.status}")
        if now or time.monotonic() - self._counted_at >= SECONDS_BETWEEN_COUNTS:
            known, self._threads, self._counted_at = self._threads, self._client.nthreads(), time.monotonic()
            if joined := [address for address in self._threads if address not in known]:
                check_workers(self._client, joined)

    def _hear(self, key: str, news: Any) -> tuple[Task, News] | None:
        attempt = self._attempts.get(key)
        if attempt is None:
            return None
        if isinstance(news, Began) and attempt.address:
            # Dask has started it again after a death, but from the files as they first were.
            return self._end(key, _lost(attempt))
        if isinstance(news, Began):
            attempt.address = news.address
            with reaching_scheduler():
                self._count_workers(now=news.address not in self._threads)
        elif isinstance(news, File):
            apply(news, attempt.task.folder)
        else:
            return attempt.task, news
        return None

    def _outcome(self, attempt: Attempt) -> Ended:
        from distributed import CancelledError, KilledWorker

        try:
            ended = attempt.future.result(timeout=patience())
        except (CancelledError, KilledWorker, TimeoutError):
            return _lost(attempt)
        except Exception as error:
            raise ClusterError(
                f"The cluster could not run {attempt.task.label}: {type(error).__name__}: {error}. Check that the "
                "scheduler and the workers have the same Python, plaudit and Dask as here, and see their logs."
            ) from error
        if ended.how == "unfit":
            raise ClusterError(
                f"The worker at {attempt.address} cannot run {attempt.task.subject}: {ended.message.rstrip('.')}. "
                "Install the environment, and any modules of your own, on every worker."
            )
        return ended

    def _end(self, key: str, ended: Ended) -> tuple[Task, Ended]:
        attempt = self._attempts.pop(key)
        attempt.future.release()
        return attempt.task, ended


def _lost(attempt: Attempt) -> Ended:
    return Ended("lost", f"Its worker at {attempt.address} was lost.")
