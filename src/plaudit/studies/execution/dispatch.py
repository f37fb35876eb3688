"""Hands tasks to workers, wherever they are, and hears how they end."""

from collections import Counter, deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any, Protocol

from plaudit.core.cluster import connect
from plaudit.core.settings import Settings, setting
from plaudit.storage.atomic import atomic_write, delete
from plaudit.studies.execution.board import Board
from plaudit.studies.execution.messages import Advanced, Ended, News, Notice
from plaudit.studies.execution.pool import Pool
from plaudit.studies.execution.remote import RemotePool
from plaudit.studies.execution.tasks import Task
from plaudit.training.signals import deferred_signals

SECONDS_A_TURN = 0.25  # between looks at signals
MOST_DEATHS = 3  # of one task's workers; then the task itself is the likely cause
ERROR_FILE = "error.txt"


class Workers(Protocol):
    @property
    def has_room(self) -> bool: ...

    def check(self, tasks: Iterable[Task]) -> None:
        """Raise if these workers cannot carry out one of the tasks."""

    def start(self, task: Task) -> None: ...

    def collect(self, seconds: float) -> list[tuple[Task, News]]:
        """The news, after waiting up to this long for some. A task's folder is up to date once it has `Ended`."""

    def stop(self) -> None:
        """Have every task save and end."""

    def close(self) -> None: ...


class _Staffing(Settings):
    jobs: int | None = setting(None, "Tasks at once.", at_least=1)


@contextmanager
def hire(jobs: int | None, cluster: Any) -> Iterator[Workers]:
    jobs = _Staffing(jobs=jobs).jobs
    if cluster is None:
        with closing(Pool(jobs)) as pool:
            yield pool
    else:
        with connect(cluster) as client, closing(RemotePool(client, jobs)) as remote:
            yield remote


def dispatch(workers: Workers, waiting: deque[Task], board: Board) -> Generator[tuple[Task, Ended], None, None]:
    """Yields each task as it is done, diverges or fails. Between two, the caller may add to `waiting`.

    On Ctrl-C or SIGTERM every task saves, and the workers end, before the signal takes its course.
    """
    running, is_stopping = 0, False
    deaths: Counter[Task] = Counter()
    with deferred_signals() as signals:
        while running or (waiting and not signals):
            if signals and not is_stopping:
                is_stopping = True
                workers.stop()
            while waiting and not signals and workers.has_room:
                task = waiting.popleft()
                delete(task.folder / ERROR_FILE)
                workers.start(task)
                running += 1
            for task, news in workers.collect(SECONDS_A_TURN):
                match news:
                    case Advanced(steps):
                        board.advance(task, steps)
                    case Notice(text):
                        board.say(f"warning: {task.subject}: {text}", always=True)
                    case Ended(how, message):
                        running -= 1
                        board.retract(task)
                        deaths[task] += how == "lost"
                        if how == "lost" and deaths[task] < MOST_DEATHS:
                            board.say(f"warning: {task.label}: {message} It goes on from its checkpoint.", always=True)
                            waiting.appendleft(task)
                        elif how != "stopped":
                            yield task, _with_traceback_filed(task, news)
        if signals:
            workers.close()
            board.close()
            board.say("Stopped and saved. To go on, run the same again.", always=True)
    if signals:  # the program's own handler has let it live, but the work is not complete
        raise KeyboardInterrupt


def _with_traceback_filed(task: Task, ended: Ended) -> Ended:
    if not ended.traceback:
        return ended
    atomic_write(task.folder / ERROR_FILE, ended.traceback.encode(errors="replace"))
    return ended._replace(message=f"{ended.message} (The traceback is in {task.folder / ERROR_FILE}.)")
