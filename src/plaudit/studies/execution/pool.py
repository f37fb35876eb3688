"""Worker processes on this machine."""

from collections.abc import Iterable
from multiprocessing.connection import wait

from plaudit.core.processes import Child, close_all, usable_cores
from plaudit.runners.memory import experience_bytes, free_bytes
from plaudit.studies.execution.messages import STOP, Ended, News, Order
from plaudit.studies.execution.tasks import Task
from plaudit.studies.execution.worker import news_from, start_worker
from plaudit.training.api import check_plan

BYTES_A_WORKER = 600 * 10**6  # without its experience


class Pool:
    """Starts workers as they are needed, and keeps them. With no `size`, as many as cores and memory allow."""

    def __init__(self, size: int | None) -> None:
        self._size = size
        self._free_bytes, self._bytes_a_worker = free_bytes(), BYTES_A_WORKER
        self._idle: list[Child] = []
        self._busy: dict[Child, Task] = {}

    @property
    def has_room(self) -> bool:
        size = self._size or max(1, min(usable_cores(), self._free_bytes // self._bytes_a_worker))
        return len(self._busy) < size

    def check(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            check_plan(task.plan)
            self._bytes_a_worker = max(self._bytes_a_worker, BYTES_A_WORKER + experience_bytes(task.plan.job))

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
