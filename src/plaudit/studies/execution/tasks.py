"""A task is one run folder's worth of training: a seed, or a batch of them."""

import dataclasses
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plaudit.core.errors import UsageError
from plaudit.core.options import RunOptions
from plaudit.core.shipping import ship
from plaudit.envs.compiled.source import JaxSource
from plaudit.experience.kinds import Replay
from plaudit.studies.execution.messages import DONE_FILE
from plaudit.training.plan import Plan
from plaudit.training.results import Callback

SEEDS_IN_A_BATCH = 5
FOLDER_NAME = re.compile(r"seed-(?P<only>\d+)|seeds-(?P<first>\d+)-(?P<last>\d+)")


@dataclass(frozen=True, eq=False)
class Task:
    subject: str  # what messages call the runs, their seeds aside
    plan: Plan
    folder: Path
    make_callback: Callable[[Path], Callback] | None = None  # given the folder where the task runs

    @classmethod
    def of(cls, subject: str, plan: Plan, parent: Path, seeds: range) -> "Task":
        """The part of a plan that has these seeds, in a folder named for them."""
        is_batch = len(seeds) > 1
        name = f"seeds-{seeds[0]}-{seeds[-1]}" if is_batch else f"seed-{seeds[0]}"
        return cls(subject, with_options(plan, seed=seeds[0], seeds=len(seeds) if is_batch else None), parent / name)

    @property
    def label(self) -> str:
        seeds = self.plan.seeds
        return f"{self.subject}, " + (f"seeds {seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else f"seed {seeds[0]}")

    @property
    def steps(self) -> int:
        return self.plan.options.steps * len(self.plan.seeds)

    @property
    def is_done(self) -> bool:
        return (self.folder / DONE_FILE).exists()

    def parcel(self) -> bytes:
        """What a worker needs, code included."""
        try:
            return ship((self.plan, self.make_callback))
        except Exception as error:
            raise UsageError(
                f"{self.subject} cannot be sent to a worker, because it cannot be pickled ({error}). Create locks, "
                "files and connections inside the environment or its factory, not outside."
            ) from error


def with_options(plan: Plan, **changes: Any) -> Plan:
    return dataclasses.replace(plan, options=RunOptions(**plan.options.given | changes))


def cut(plan: Plan, seeds: Iterable[int]) -> list[range]:
    """Seeds, in the groups that train together.

    Batching changes rounding, so the rule must not depend on the machine. A batch is consecutive seeds
    within one block of five, which keeps it the same when a study gains seeds beyond the block.
    """
    size = SEEDS_IN_A_BATCH if _gains_from_batching(plan) else 1
    groups: list[range] = []
    for seed in sorted(seeds):
        joins = groups and groups[-1].stop == seed and seed % size
        groups.append(range(groups.pop().start if joins else seed, seed + 1))
    return groups


def seeds_in(folder: Path) -> range:
    """The seeds that a task's folder is named for; none for any other folder."""
    match = FOLDER_NAME.fullmatch(folder.name)
    return range(int(match["only"] or match["first"]), int(match["only"] or match["last"]) + 1) if match else range(0)


def _gains_from_batching(plan: Plan) -> bool:
    """Small compiled steps do. A replay's minibatches fill a core already, and host environments take turns."""
    algorithm, is_compiled = plan.algorithm, isinstance(plan.source, JaxSource) or plan.job.twin is not None
    return is_compiled and not algorithm.asynchronous and not isinstance(algorithm.experience(), Replay)
