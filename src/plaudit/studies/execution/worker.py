"""A worker process, as its parent sees it. The parent, which may be Dask's worker, needs no JAX for this."""

import os
from multiprocessing.connection import Connection

from plaudit.core.errors import PlauditError
from plaudit.core.processes import Child
from plaudit.studies.execution.messages import Ended, News

# With one device and one thread each, workers don't fight over cores, and their results don't depend on how many.
ONE_CORE = dict.fromkeys(
    ("JAX_NUM_CPU_DEVICES", "PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)
PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"  # unless this is off, the first worker takes most of a GPU's memory


def start_worker() -> Child:
    return Child("Its worker process", _live, variables=ONE_CORE | {PREALLOCATE: os.environ.get(PREALLOCATE, "false")})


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


def _live(connection: Connection) -> None:
    from plaudit.studies.execution.service import serve

    serve(connection)
