"""What runs on a cluster's worker for a synchronous algorithm: some of the copies, and a collector over them."""

import time
from collections.abc import Sequence
from contextlib import ExitStack

import jax

from plaudit.core.arrays import Array
from plaudit.core.records import Transition
from plaudit.envs.sources import EnvSource
from plaudit.runners.learner import Briefing, Learner
from plaudit.runners.standing import ResumableCollector, Standing


class Share:
    def __init__(
        self, source: EnvSource, copies: range, key: bytes, learner: Learner, briefing: Briefing, seconds_a_call: float
    ) -> None:
        with ExitStack() as closing:
            closing.callback(source.unregister)
            envs = source.open_here(copies, key)
            closing.callback(envs.close)
            self._collector = ResumableCollector(envs, learner, briefing.policy.initial_memory(len(copies)))
            self.close = closing.pop_all().close
        self._briefing, self._seconds_a_call = briefing, seconds_a_call
        self._structure = jax.tree.structure(briefing)

    def resume(self, standing: Standing | None) -> tuple[bool, Standing | None]:
        """Whether the episodes under way, if there were any, go on; and where the copies now stand."""
        return standing is None or self._collector.resume(standing), self._collector.standing()

    def collect(self, arrays: Sequence[Array] | None) -> tuple[Transition, Standing | None] | None:
        """Begin with a briefing's arrays, or go on. None means that the iteration is not over yet.

        Only arrays come, because a user's network would be a new class, to compile again, with every pickle.
        """
        if arrays is not None:
            self._briefing = jax.tree.unflatten(self._structure, arrays)
        steps = self._collector.collect(self._briefing, time.perf_counter() + self._seconds_a_call)
        return None if steps is None else (steps, self._collector.standing())
