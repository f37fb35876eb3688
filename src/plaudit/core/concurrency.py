"""Lets an update say what may be done in parallel, without knowing about devices."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeAlias

from plaudit.core.arrays import Tree

Work: TypeAlias = Callable[[], Tree]


def _in_turn(first: Work, second: Work) -> tuple[Tree, Tree]:
    return first(), second()


# A runner that has two cores to give sets this while it traces the update.
scheduler: ContextVar[Callable[[Work, Work], tuple[Tree, Tree]]] = ContextVar("scheduler", default=_in_turn)


def _whole(tree: Tree, axis: int | None) -> Tree:
    return tree


# And one that has many devices for one run sets this.
dealer: ContextVar[Callable[[Tree, int | None], Tree]] = ContextVar("dealer", default=_whole)


def dealt(tree: Tree, axis: int | None) -> Tree:
    """The same arrays, shared out among the run's devices along this axis; with None, whole on each."""
    return dealer.get()(tree, axis)


def side_by_side(first: Work, second: Work) -> tuple[Tree, Tree]:
    """`(first(), second())`, computed on different cores where the runner can arrange it."""
    return scheduler.get()(first, second)
