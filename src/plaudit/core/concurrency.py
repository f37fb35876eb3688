"""Lets an algorithm say that two parts of its update are independent, without knowing about devices."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeAlias

from plaudit.core.arrays import Tree

Work: TypeAlias = Callable[[], Tree]


def _in_turn(first: Work, second: Work) -> tuple[Tree, Tree]:
    return first(), second()


# A runner that has two cores to give sets this while it traces the update.
scheduler: ContextVar[Callable[[Work, Work], tuple[Tree, Tree]]] = ContextVar("scheduler", default=_in_turn)


def side_by_side(first: Work, second: Work) -> tuple[Tree, Tree]:
    """`(first(), second())`, computed on different cores where the runner can arrange it."""
    return scheduler.get()(first, second)
