"""Shows why policy gradient methods differ, on a task that is small enough to solve exactly."""

from plaudit.studies.lessons.api import explain
from plaudit.studies.lessons.lesson import Lesson

__all__ = ["Lesson", "explain"]
