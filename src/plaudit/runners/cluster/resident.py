"""An object that lives on a Dask worker. The scheduler imports this too, so it stays free of JAX."""

import asyncio
import pickle
import threading
import weakref
from concurrent.futures import Future
from contextlib import ExitStack, closing
from queue import SimpleQueue
from typing import Any, TypeAlias

from plaudit.core.processes import Failure

OPEN, CLOSE = "open", "close"

Requests: TypeAlias = SimpleQueue[tuple[bytes, Future[bytes]] | None]


class Resident:
    """A Dask actor. It gets a pickled (method, arguments), and gives a pickled answer or `Failure`.

    `OPEN` brings the function that makes the object. The object has a thread of its own, because a worker's
    actors share one, and a simulator that hangs there would stop everyone else's.
    """

    def __init__(self) -> None:
        self._requests: Requests = SimpleQueue()
        threading.Thread(target=_serve, args=(self._requests,), name="plaudit collector", daemon=True).start()
        # Dask drops an actor when its client does, or dies.
        weakref.finalize(self, self._requests.put, None)

    async def ask(self, request: bytes) -> bytes:
        reply: Future[bytes] = Future()
        reply.set_running_or_notify_cancel()  # so that a caller who hangs up cannot cancel it under the thread
        self._requests.put((request, reply))
        return await asyncio.wrap_future(reply)


def _serve(requests: Requests) -> None:
    served: Any = None
    with ExitStack() as stack:
        for request, reply in iter(requests.get, None):
            answer = None
            try:
                method, arguments = pickle.loads(request)
                if method == OPEN:
                    served = stack.enter_context(closing(arguments[0]()))
                elif method == CLOSE:
                    stack.close()
                else:
                    answer = getattr(served, method)(*arguments)
            except BaseException as error:  # a simulator's sys.exit() would end the thread without a word
                answer = Failure.of(error)
            reply.set_result(pickle.dumps(answer, pickle.HIGHEST_PROTOCOL))
