"""Where a page and its figures go. They replace earlier ones, and never a file of the user's own."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from plaudit.core.errors import FileError, UsageError
from plaudit.storage.atomic import PathLike, atomic_write, reading
from plaudit.studies.pages.charts import METADATA, Chart
from plaudit.studies.pages.markup import SIGNATURE


def page_path(out: PathLike, name: str) -> Path:
    """`out` is the folder for a page called `name`, unless it names an .html file itself."""
    path = Path(out).expanduser()
    path = path if path.suffix.lower() == ".html" and not path.is_dir() else path / name
    if path.parent.is_file():
        raise FileError(f"{path.parent} is a file. Give a folder to write in, or a name that ends in .html.")
    require_replaceable(path)
    return path


def require_replaceable(path: Path, signature: str = SIGNATURE) -> None:
    with reading(path):
        if path.exists() and signature.encode() not in path.read_bytes().replace(b"\r", b""):
            raise FileError(f"{path} exists, and is not as plaudit writes it. Move it away, or choose another folder.")


def figure_kind(kind: str) -> str:
    folded = str(kind).lower().removeprefix(".")
    if folded not in METADATA:
        raise UsageError(f"Figures can be saved as {', '.join(METADATA)}; got {kind!r}.")
    return folded


def save_figures(charts: Iterable[Chart], folder: PathLike, kind: str) -> list[Path]:
    kind = figure_kind(kind)
    files: Mapping[Path, Chart] = {Path(folder, f"{chart.name}.{kind}").expanduser(): chart for chart in charts}
    for path in files:
        require_replaceable(path)
    for path, chart in files.items():
        atomic_write(path, chart.file(kind))
    return list(files)
