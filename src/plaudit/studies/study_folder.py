"""The folder of a study: which folder each name has, and which tasks are in it already."""

import itertools
import json
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import plaudit
from plaudit.core.errors import FileError, UsageError
from plaudit.storage.atomic import PathLike, atomic_write, make_folder, writing
from plaudit.storage.json_files import read_json, write_json
from plaudit.storage.run_folder import LONGEST_STEM, RunFolder, lock_folder
from plaudit.storage.versions import damaged
from plaudit.studies.continuity import differences, inheritance
from plaudit.studies.execution.tasks import Task, cut, seeds_in
from plaudit.studies.grid import Cell
from plaudit.training.plan import Plan

SLUG = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)
OUR_FILES = ("study.json", "variant.json", "results.csv", "report.html", "config.json", "search.json")
WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


class StudyFolder:
    """The caller is its only writer, until `close`."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()
        self._index = self.path / "study.json"
        self._lock = lock_folder(self.path, "study")
        try:
            self._variants, self._envs, self._release = self._read_index()
        except BaseException:
            self.close()
            raise

    def tasks(self, cells: Sequence[Cell]) -> list[Task]:
        """Every task of these cells, done or not: the first seeds of all, then the next. Nothing is written."""
        ranked: list[tuple[int, Task]] = []
        for cell in cells:
            _name_folder(self._variants, cell.variant, (path.name for path in self.path.iterdir()))
            _name_folder(self._envs, cell.env, ())
            parent = self.path / self._variants[cell.variant] / self._envs[cell.env]
            folders = {folder: seeds for folder in parent.glob("seed*") if (seeds := seeds_in(folder))}
            plan, begun = self._plan_for(cell, folders), folders.values()
            wanted = set(plan.seeds)
            groups = [seeds for seeds in begun if not wanted.isdisjoint(seeds)]
            groups += cut(plan, wanted.difference(*begun))
            ranked += enumerate(
                Task.of(cell.subject, plan, parent, seeds) for seeds in sorted(groups, key=lambda seeds: seeds[0])
            )
        return [task for _, task in sorted(ranked, key=lambda pair: pair[0])]

    def label(self, variants: Sequence[str]) -> None:
        """Record the folders that `tasks` chose. Variants take this order, after any that only earlier studies had."""
        names = [name for name in self._variants if name not in variants]
        self._variants = {name: self._variants[name] for name in [*names, *variants] if name in self._variants}
        write_json(self._index, {"begun_by": self._release, "variants": self._variants, "envs": self._envs})
        for order, (name, folder) in enumerate(self._variants.items()):
            atomic_write(self.path / folder / "variant.json", json.dumps({"name": name, "order": order}).encode())

    def split(self, batch: Task) -> list[Task]:
        """Replace a batch with a task for each seed, from the start, since one seed's fault stops them all."""
        parent = batch.folder.parent
        tasks = [Task.of(batch.subject, batch.plan, parent, range(seed, seed + 1)) for seed in batch.plan.seeds]
        with writing(parent):
            if batch.folder.exists():
                shutil.rmtree(batch.folder)
            for task in tasks:
                make_folder(task.folder)  # so that a rerun does not batch them again
        return tasks

    def close(self) -> None:
        self._lock.release()

    def _read_index(self) -> tuple[dict[str, str], dict[str, str], str | None]:
        if not self._index.exists():
            require_unused(self.path, "study")
            return {}, {}, plaudit.__version__
        index = read_json(self._index)
        try:
            if not all(SLUG.fullmatch(name) for key in ("variants", "envs") for name in index[key].values()):
                raise ValueError("it names a folder outside the study")
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise damaged(self._index, error) from error
        return index["variants"], index["envs"], index.get("begun_by")

    def _plan_for(self, cell: Cell, begun: Iterable[Path]) -> Plan:
        """The cell's plan, which must be that of the runs which it has already."""
        stored = {run.config: run.read_config() for run in map(RunFolder, begun) if run.config.exists()}
        plan = cell.plan
        if stored and cell.replan:
            path = min(stored)
            if inherited := inheritance(cell.subject, self._release, stored[path], plan.config(), path):
                plan = cell.replan(inherited)
        for path, config in stored.items():
            if changes := differences(config, plan.config(), path):
                raise UsageError(
                    f"{cell.subject} has changed since it was run in {self.path}: {changes}. Put that back, give the "
                    f"variant a new name, choose another folder, or delete {path.parent.parent} to train it anew."
                )
        return plan


def require_unused(folder: Path, kind: str, *names: str) -> None:
    """Raise if a new study or search would overwrite, or be mixed with, something else."""
    if taken := [name for name in (*OUR_FILES, *names) if (folder / name).exists()]:
        raise FileError(f"{folder} holds {taken[0]}, and is not a {kind}'s folder. Choose another.")


def slug(name: str) -> str:
    """A folder's name that any file system takes."""
    stem = re.sub(r"[^\w.]+", "-", name, flags=re.ASCII)[:LONGEST_STEM].strip("._-") or "unnamed"
    return f"x-{stem}" if WINDOWS_DEVICE.match(stem) else stem


def _name_folder(folders: dict[str, str], name: str, others: Iterable[str]) -> None:
    """Give a name a folder that differs from the rest by more than letter case."""
    if name in folders:
        return
    stem = slug(name)
    taken = {each.casefold() for each in (*folders.values(), *others, *OUR_FILES)}
    candidates = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    folders[name] = next(each for each in candidates if each.casefold() not in taken)
