"""Worker processes on this machine."""

import os
from collections.abc import Iterable
from multiprocessing.connection import wait

from plaudit.core.errors import PlauditError
from plaudit.core.processes import Child, close_all
from plaudit.studies.execution.service import STOP, Order, serve
from plaudit.studies.execution.tasks import Ended, News, Task
from plaudit.training.api import check_plan

# With one device and one thread each, workers don't fight over cores, and their results don't depend on how many.
ONE_CORE = dict.fromkeys(
    ("JAX_NUM_CPU_DEVICES", "PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)
PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"  # or the first worker takes most of a GPU's memory


def start_worker() -> Child:
    return Child("Its worker process", serve, variables=ONE_CORE | {PREALLOCATE: os.environ.get(PREALLOCATE, "false")})


def news_from(worker: Child) -> list[News]:
    """All that a worker has said of its task so far. Its death ends the task."""
    news: list[News] = []
    try:
        while not (news and isinstance(news[-1], Ended)) and worker.has_spoken():
            news.append(worker.receive())
    except PlauditError as error:
        worker.close()
        news.append(Ended("lost", str(error)))
    return news


class Pool:
    """Starts workers as they are needed, and keeps them."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._idle: list[Child] = []
        self._busy: dict[Child, Task] = {}

    @property
    def has_room(self) -> bool:
        return len(self._busy) < self._size

    def check(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            check_plan(task.plan)

    def start(self, task: Task) -> None:
        worker = self._idle.pop() if self._idle else start_worker()
        self._busy[worker] = task
        worker.send(Order(task.parcel(), task.folder.absolute()))

    def collect(self, seconds: float) -> list[tuple[Task, News]]:
        wait([worker.connection for worker in self._busy], seconds)
        collected = []
        for worker, task in list(self._busy.items()):
            for news in news_from(worker):
                collected.append((task, news))
                if isinstance(news, Ended):
                    del self._busy[worker]
                    self._idle += [worker] * (news.how != "lost")
        return collected

    def stop(self) -> None:
        for worker in self._busy:
            worker.send(STOP)

    def close(self) -> None:
        close_all([*self._idle, *self._busy])
