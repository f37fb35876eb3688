"""What `explain` returns."""

from dataclasses import dataclass
from pathlib import Path

from plaudit.storage.atomic import PathLike, atomic_write
from plaudit.studies.lessons import figures, layout
from plaudit.studies.lessons.findings import Findings
from plaudit.studies.pages.output import page_path, save_figures


@dataclass(frozen=True, eq=False, repr=False)
class Lesson(Findings):
    """The findings, and the ways to show them."""

    path: Path | None  # of the page that `explain` wrote

    def __repr__(self) -> str:
        return f"<Lesson on {self.studied.task.name}>"

    def summary(self) -> str:
        """The main numbers as plain text."""
        return layout.summary(self)

    def save(self, out: PathLike) -> Path:
        """Write the page, as lesson.html in a folder or as the .html file named."""
        path = page_path(out, "lesson.html")
        atomic_write(path, layout.render(self))
        return path

    def save_figures(self, folder: PathLike, kind: str = "png") -> list[Path]:
        """Write each chart as "png", "svg" or "pdf"."""
        return save_figures([chart(self) for chart in figures.CHARTS], folder, kind)
