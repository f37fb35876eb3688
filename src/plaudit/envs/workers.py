"""Environments stepped in worker processes. Arrays cross in shared memory; a pipe says when."""

import os
import time
from collections.abc import Callable
from contextlib import closing, suppress
from itertools import pairwise
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any

import numpy as np

from plaudit.core.errors import EnvError, PlauditError
from plaudit.core.processes import Child, SharedArrays, close_all, send_exception
from plaudit.core.records import Observation, Parts, Snapshot, Step
from plaudit.envs.reading import Reader
from plaudit.envs.replay import Episode, Replayable

if TYPE_CHECKING:
    from plaudit.envs.sources import EnvSource

LINGER_SECONDS = 0.001
START_SECONDS = 300  # a short limit for steps must not cut off the imports


class Share:
    """Some of the copies, which read their actions from the shared arrays and write their results there."""

    def __init__(self, source: "EnvSource", copies: range, key: bytes, shared: SharedArrays) -> None:
        self._envs = source.open_here(copies, key)
        self._rows = slice(copies.start, copies.stop)
        self._arrays = {name: array[self._rows] for name, array in shared.items()}
        self._actions = tuple(_group(self._arrays, "action"))
        self._current, self._reached = _group(self._arrays, "current"), _group(self._arrays, "reached")

    def reset(self) -> None:
        _write(self._current, self._envs.reset())

    def step(self, all_active: bool) -> None:
        arrays = self._arrays
        step = self._envs.step(self._actions, None if all_active else arrays["active"])
        _write(self._current, step.observation)
        _write(self._reached, step.next_observation)
        arrays["reward"][:] = step.reward
        arrays["terminated"][:] = step.terminated
        arrays["truncated"][:] = step.truncated

    def episodes(self) -> list[Episode]:
        return self._envs.episodes()

    def rewind(self, episodes: list[Episode]) -> None:
        self._envs.rewind(episodes[self._rows])

    def close(self) -> None:
        self._envs.close()


def serve(connection: Connection, make_share: Callable[..., Share], *arguments: Any) -> None:
    """A worker's life: call the methods of its share that the parent names, until the parent hangs up."""
    with closing(make_share(*arguments)) as share:
        connection.send(None)
        while True:
            _linger(connection)
            method, *values = connection.recv()
            try:
                answer = getattr(share, method)(*values)
            except PlauditError as error:
                send_exception(connection, error)
            else:
                connection.send(answer)


def _linger(connection: Connection) -> None:
    """Stay awake a moment for the next request. Workers that sleep are often woken on the same core."""
    if hasattr(os, "sched_yield"):
        deadline = time.perf_counter() + LINGER_SECONDS
        while not connection.poll() and time.perf_counter() < deadline:
            os.sched_yield()


class WorkerEnvs(Replayable):
    """`HostEnvs` divided among `n_workers` processes, and with `also_here` this process too."""

    def __init__(
        self,
        source: "EnvSource",
        n_envs: int,
        key: bytes,
        n_workers: int,
        timeout: float,
        also_here: bool = False,
        make_share: Callable[..., Share] = Share,
    ) -> None:
        super().__init__(source.name, n_envs, source.spaces)
        self._timeout = timeout
        self._reader = Reader(self.spaces, n_envs)
        self._shared = SharedArrays(self._layout())
        self._actions = _group(self._shared, "action")
        self._current, self._reached = _group(self._shared, "current"), _group(self._shared, "reached")
        self._workers: list[Child] = []
        self._here: Share | None = None
        self._steps = 0
        self._restoring = False
        self._failure: BaseException | None = None
        n_shares = n_workers + also_here
        shares = [range(*ends) for ends in pairwise(n_envs * i // n_shares for i in range(n_shares + 1))]
        try:
            for index, copies in enumerate(shares[also_here:]):
                held = f"copy {copies[0]}" if len(copies) == 1 else f"copies {copies[0]} to {copies[-1]}"
                name = f"worker {index} ({held} of {self.name})"
                self._workers.append(Child(name, serve, make_share, source, copies, key, self._shared))
            if also_here:
                self._here = Share(source, shares[0], key, self._shared)
            for worker in self._workers:
                worker.receive(max(timeout, START_SECONDS))
        except BaseException:
            self.close()
            raise

    def reset(self) -> Observation:
        self._calls += 1
        self._ask("reset")
        return self._copy(self._current)

    def step(self, actions: Parts, active: np.ndarray | None = None) -> Step:
        self._calls += 1
        self._steps += 1
        shared = self._shared
        for target, array in zip(self._actions, actions, strict=True):
            target[:] = array
        if active is not None:
            shared["active"][:] = active
        self._ask("step", active is None)
        return Step(
            self._copy(self._current),
            self._copy(self._reached),
            shared["reward"].copy(),
            shared["terminated"].copy(),
            shared["truncated"].copy(),
            None if active is None else shared["active"].copy(),
        )

    def episodes(self) -> list[Episode]:
        return [episode for share in self._ask("episodes") for episode in share]

    def rewind(self, episodes: list[Episode]) -> None:
        self._ask("rewind", episodes)

    def restore(self, snapshot: Snapshot) -> Observation | None:
        self._restoring = True  # a fault then only means that the replay failed, so the workers must stay
        try:
            return super().restore(snapshot)
        finally:
            self._restoring = False

    def close(self) -> None:
        self._consistent = False
        workers, here, self._workers, self._here = self._workers, self._here, [], None
        close_all(workers)
        if here:
            here.close()

    def _ask(self, method: str, *values: Any) -> list[Any]:
        """Have every share call a method, and return their answers. A failure leaves no worker behind."""
        if not self._workers:
            raise self._failure or EnvError(f"The workers of {self.name} have been closed.")
        self._consistent = False
        answers, waiting = [], list(self._workers)
        try:
            for worker in waiting:
                worker.send((method, *values))
            if self._here:
                answers.append(getattr(self._here, method)(*values))
            while waiting:
                answers.append(self._answer(waiting.pop(0)))
        except BaseException as error:
            if self._restoring and isinstance(error, EnvError) and self._drain(waiting):
                raise
            self._failure = error
            self.close()
            raise
        self._consistent = True
        return answers

    def _answer(self, worker: Child) -> Any:
        try:
            return worker.receive(self._timeout)
        except EnvError as error:
            if not worker.connection.closed:
                raise
            raise EnvError(
                f"At step {self._steps}, {error} With n_workers=0, a debugger can follow the environment."
            ) from None

    def _drain(self, waiting: list[Child]) -> bool:
        """Take the answers that are still due, and say whether every worker lives."""
        for worker in waiting:
            with suppress(EnvError):
                worker.receive(self._timeout)
        return not any(worker.connection.closed for worker in self._workers)

    def _copy(self, columns: list[np.ndarray]) -> Observation:
        return self._reader.observation([column.copy() for column in columns])

    def _layout(self) -> dict[str, tuple[tuple[int, ...], Any]]:
        rows = (self.n_envs,)
        layout: dict[str, tuple[tuple[int, ...], Any]] = {"reward": (rows, np.float32)}
        layout |= dict.fromkeys(("terminated", "truncated", "active"), (rows, bool))
        for index, part in enumerate(self.spaces.action.parts):
            layout[f"action {index}"] = (rows + part.shape, part.dtype)
        for index, column in enumerate(self._reader.layout):
            layout[f"current {index}"] = layout[f"reached {index}"] = column
        return layout


def _group(arrays: dict[str, np.ndarray], prefix: str) -> list[np.ndarray]:
    return [array for name, array in arrays.items() if name.startswith(f"{prefix} ")]


def _write(columns: list[np.ndarray], observation: Observation) -> None:
    for column, array in zip(columns, (*observation.parts, observation.mask), strict=False):
        column[:] = array
