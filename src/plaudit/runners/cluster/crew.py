"""A run's collectors on a cluster: asks them, hears their answers, and replaces those that are lost."""

import asyncio
import concurrent.futures
import math
import pickle
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from distributed import Actor, Client

from plaudit.core.cluster import check_workers, reaching_scheduler, workers_of
from plaudit.core.errors import ClusterError
from plaudit.core.processes import EXIT_SECONDS, Failure
from plaudit.core.shipping import ship_or_refuse
from plaudit.envs.workers import START_SECONDS
from plaudit.runners.cluster.resident import CLOSE, OPEN, Resident
from plaudit.runners.job import Job

ANSWER_EVERY_SECONDS = 1.0  # a collector reports at least this often, so that silence means a hang
ROLL_CALL_SECONDS = 1.0
VACANCY_SECONDS = 30.0  # how long to wait for a worker, or for a free thread on one
LISTED_SECONDS = 2.0  # how long the scheduler may still list a worker that has died
# Pre-emption does not strike one post this often, so the simulator must be to blame:
MOST_LOSSES_IN_A_ROW = 3  # with nothing delivered in between
MOST_RECENT_LOSSES, RECENT_MINUTES = 5, 10


class Reply(NamedTuple):
    post: int
    method: str  # `OPEN` means that a new collector, which knows nothing yet, has taken the post
    answer: Any


class Link:
    """The way to one `Resident`. No request is ever sent twice."""

    def __init__(self, client: Client, address: str) -> None:
        self.address, self._client = address, client
        with reaching_scheduler(), client.as_current():  # an Actor binds to the current client
            self._task = client.submit(Resident, actor=True, workers=[address], pure=False, priority=1)
            self._actor = Actor(Resident, address, self._task.key)

    def send(self, method: str, request: bytes, patience: float) -> None:
        self.method, self._patience, self._sent_at = method, patience, time.perf_counter()
        loop: Any = self._client.loop
        self.reply = asyncio.run_coroutine_threadsafe(self._ask(request), loop.asyncio_loop)

    def overdue(self) -> str | None:
        """What is wrong, if the answer should have come by now."""
        waited = time.perf_counter() - self._sent_at
        if self._task.status == "pending" and waited > VACANCY_SECONDS:
            return f"had no free thread for {VACANCY_SECONDS:g} seconds"
        if waited > self._patience + ANSWER_EVERY_SECONDS:
            return f"gave no answer for {self._patience:g} seconds (step_timeout)"
        return None

    def drop(self) -> None:
        self.reply.cancel()
        if self._client.status == "running":
            with suppress(ClusterError), reaching_scheduler():
                self._task.cancel()

    async def _ask(self, request: bytes) -> bytes:
        while self._task.status == "pending":
            await asyncio.sleep(0.005)
        if self._task.status == "error":
            await self._task  # raises what went wrong
        return await self._actor.ask(request)


class Crew:
    """`size` posts, each held by what `recipe(post)()` makes on a worker, and asked one thing at a time."""

    def __init__(self, job: Job, size: int, recipe: Callable[[int], Callable[[], Any]]) -> None:
        self._client, self._name, self._step_timeout, self._recipe = (
            job.client,
            job.source.name,
            job.step_timeout,
            recipe,
        )
        self.losses = [0] * size  # in a row: whoever takes a post's work sets its count back
        self._lost_at: list[list[float]] = [[] for _ in range(size)]
        self._links: dict[int, Link] = {}
        self._busy: set[int] = set()
        self._answered: SimpleQueue[tuple[int, Link]] = SimpleQueue()
        self._vacant_since = dict.fromkeys(range(size), time.perf_counter())
        self._shunned_until: dict[str, float] = {}
        self._checked = set(workers_of(self._client))
        self._crowded: tuple[int, str] | None = None  # a post, and a worker that has less to do than its own
        self._last_loss = "none has joined"
        self._next_roll_call = 0.0
        try:
            for _ in self.replies(math.inf):
                pass
        except BaseException:
            self.close()
            raise

    @property
    def is_busy(self) -> bool:
        return bool(self._busy or self._vacant_since)

    def idle_posts(self) -> list[int]:
        return [post for post in self._links if post not in self._busy]

    def ask(self, post: int, method: str, *arguments: Any, steps: int = 1) -> None:
        """Call a method of an idle post's object. It may be silent for as long as this many steps can take."""
        request = pickle.dumps((method, arguments), pickle.HIGHEST_PROTOCOL)
        self._send(post, method, request, steps * self._step_timeout)

    def move_if_crowded(self, post: int) -> bool:
        """Give an idle post that shares a worker to one that has joined since, and say whether that happened."""
        if self._crowded is None or self._crowded[0] != post:
            return False
        self._links.pop(post).drop()
        self._fill(*self._crowded)
        return True

    def replies(self, deadline: float) -> Iterator[Reply]:
        """The answers as they come, until the deadline has passed or none is due."""
        while self.is_busy:
            if time.perf_counter() >= self._next_roll_call:
                self._call_the_roll()
            try:
                post, link = self._answered.get(
                    timeout=max(0, min(deadline, self._next_roll_call) - time.perf_counter())
                )
            except Empty:
                pass
            else:
                if self._links.get(post) is link:  # what a replaced collector still says is never heard
                    yield from self._hear(post, link)
            if time.perf_counter() >= deadline:
                return

    def close(self) -> None:
        links, self._links = list(self._links.values()), {}
        if self._client.status == "running":
            for link in links:
                link.reply.cancel()
                link.send(CLOSE, pickle.dumps((CLOSE, ())), EXIT_SECONDS)
            concurrent.futures.wait([link.reply for link in links], ANSWER_EVERY_SECONDS + EXIT_SECONDS)
        for link in links:
            link.drop()

    def _send(self, post: int, method: str, request: bytes, patience: float) -> None:
        link, answered = self._links[post], self._answered
        self._busy.add(post)
        link.send(method, request, patience)
        link.reply.add_done_callback(lambda _: answered.put((post, link)))

    def _hear(self, post: int, link: Link) -> Iterator[Reply]:
        try:
            data = link.reply.result()
        except Exception as error:
            workers_of(self._client)  # raises if it is the scheduler that has gone
            died = isinstance(error, OSError) or "Actor was lost" in str(error)
            self._lose(post, "died" if died else f"failed ({error})", LISTED_SECONDS)
            return
        self._busy.remove(post)
        answer = pickle.loads(data)
        if not isinstance(answer, Failure):
            yield Reply(post, link.method, answer)
        elif link.method == OPEN:
            raise ClusterError(
                f"The worker at {link.address} cannot make {self._name}: {answer.message.rstrip('.')}. Give every "
                "worker the modules, packages and files that it needs here. Client.upload_file sends a module."
            ) from answer.cause
        else:
            fault = answer.as_error(f"The collector of {self._name}")
            fault.add_note(f"That was on the worker at {link.address}.")
            raise fault from answer.cause

    def _call_the_roll(self) -> None:
        """Notice who is gone or silent, fill the vacant posts, and look for one that could have a worker to itself."""
        workers = set(workers_of(self._client))
        for post in list(self._busy):
            link = self._links[post]
            if link.reply.done():
                continue
            if link.address not in workers:
                self._lose(post, "died", LISTED_SECONDS)
            elif complaint := link.overdue():
                self._lose(post, complaint, math.inf)

        now = time.perf_counter()
        usable = sorted(address for address in workers if now >= self._shunned_until.get(address, 0))
        load = Counter(link.address for link in self._links.values())
        for post, since in list(self._vacant_since.items()):
            if usable:
                self._fill(post, address := min(usable, key=load.__getitem__))
                load[address] += 1
            elif now - since > min(VACANCY_SECONDS, self._step_timeout):
                raise self._give_up(f"No worker is left to step {self._name}")
        self._crowded = None
        if usable:
            post = max(self._links, key=lambda post: load[self._links[post].address])
            freest = min(usable, key=load.__getitem__)
            self._crowded = (post, freest) if load[self._links[post].address] > load[freest] + 1 else None
        self._next_roll_call = time.perf_counter() + ROLL_CALL_SECONDS

    def _fill(self, post: int, address: str) -> None:
        request = ship_or_refuse((OPEN, (self._recipe(post),)), f"A collector of {self._name}")
        if address not in self._checked:
            check_workers(self._client, [address])
            self._checked.add(address)
        self._links[post], self._crowded = Link(self._client, address), None
        self._vacant_since.pop(post, None)
        self._send(post, OPEN, request, max(self._step_timeout, START_SECONDS))

    def _lose(self, post: int, complaint: str, shun_seconds: float) -> None:
        link, now = self._links.pop(post), time.perf_counter()
        link.drop()
        self._busy.remove(post)
        self._checked.discard(link.address)  # another worker may come to have its address
        self._vacant_since[post], self._shunned_until[link.address] = now, now + shun_seconds
        self._last_loss, self._next_roll_call, self._crowded = f"the worker at {link.address} {complaint}", 0, None
        self.losses[post] += 1
        recent = self._lost_at[post] = [then for then in self._lost_at[post] if now - then < 60 * RECENT_MINUTES] + [
            now
        ]
        if self.losses[post] >= MOST_LOSSES_IN_A_ROW or len(recent) >= MOST_RECENT_LOSSES:
            times = max(self.losses[post], len(recent))
            raise self._give_up(f"A collector of {self._name} was lost {times} times in quick succession")
        warnings.warn(f"A collector of {self._name} is being replaced: {self._last_loss}.", stacklevel=1)

    def _give_up(self, what: str) -> ClusterError:
        return ClusterError(
            f"{what}: {self._last_loss}. A simulator that crashes, hangs or runs out of memory takes its worker "
            "with it, so see the workers' logs, and try the run without the cluster."
        )
