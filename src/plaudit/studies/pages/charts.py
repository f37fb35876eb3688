"""A chart is drawn once for a page, where its panels flow to fit the screen, and once as a file for a paper."""

import io
import math
import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from plaudit.studies.pages.markup import MOST_SERIES, SIGNATURE, Html, tag
from plaudit.studies.pages.wording import printable

INK, FAINT, RULE = "#1d2433", "#5d6778", "#e2e5ea"
# The first six stay apart for colour-blind readers. The rest are dashed as well.
COLORS = "#1f6fb5 #e08214 #1a9e77 #c8423b #8a63b8 #45505f #4fb0e0 #b8a012 #6aa83c #e06fb0 #8c5a3c #929aa6".split()  # noqa: SIM905
WIDTH = 4.4  # of a panel, in inches
LONGEST_LABEL = 44
# With no dates, so that the same chart gives the same bytes.
METADATA: dict[str, dict[str, Any]] = {
    "png": {"Software": SIGNATURE},
    "svg": {"Creator": SIGNATURE, "Date": None},
    "pdf": {"Creator": SIGNATURE, "CreationDate": None},
}
STYLE = {
    "text.parse_math": False,
    "svg.hashsalt": "plaudit",
    "pdf.fonttype": 42,
    "font.size": 10,
    "text.color": INK,
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.labelcolor": FAINT,
    "axes.edgecolor": "#b9bfc9",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.xmargin": 0.02,
    "grid.color": RULE,
    "lines.linewidth": 1.7,
    "lines.markersize": 5,
    "xtick.bottom": False,
    "ytick.left": False,
    "xtick.labelcolor": FAINT,
    "ytick.labelcolor": FAINT,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Series:
    """One entry of a legend. On a page, a click on it brings out everything drawn with its `style`."""

    index: int
    label: str

    @property
    def color(self) -> str:
        return COLORS[self.index % MOST_SERIES]

    @property
    def is_dashed(self) -> bool:
        return self.index >= MOST_SERIES // 2

    @property
    def style(self) -> dict[str, Any]:
        return {"color": self.color, "gid": f"series-{self.index}"} | ({"linestyle": "--"} if self.is_dashed else {})


@dataclass(frozen=True)
class Panel:
    title: str
    draw: Callable[[Axes], None]
    height: float = 2.9  # in inches
    left: float = 0.72  # the room for the y axis
    bottom: float = 0.52  # and for the x axis


@dataclass(frozen=True)
class Chart:
    name: str  # the stem of its file
    panels: Sequence[Panel]
    legend: Sequence[Series] = ()

    def html(self) -> Html:
        with _house_style({"svg.fonttype": "none"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # the browser sets text
            panels = [
                tag("div", tag("h3", panel.title), tag("div", _inline(panel), role="img", aria_label=panel.title))
                for panel in self.panels
            ]
        legend = [tag("div", *map(_legend_entry, self.legend), class_="legend")] if self.legend else []
        return tag(
            "figure", *legend, tag("div", *panels, class_="panels few" if len(panels) in (1, 2, 4) else "panels")
        )

    def file(self, kind: str) -> bytes:
        """The whole chart as "png", "svg" or "pdf"."""
        columns = 2 if len(self.panels) == 4 else min(len(self.panels), 3)
        rows = math.ceil(len(self.panels) / columns)
        labels = [printable(series.label, LONGEST_LABEL) for series in self.legend]
        abreast = max(1, int(WIDTH * columns / (0.8 + 0.085 * max(map(len, labels), default=0))))
        height = rows * (max(panel.height for panel in self.panels) + 0.3) + 0.22 * math.ceil(len(labels) / abreast)
        with _house_style({}):
            figure = Figure((WIDTH * columns, height), layout="constrained")
            figure.get_layout_engine().set(wspace=0.06, hspace=0.06)  # type: ignore[union-attr, call-arg]
            for place, panel in enumerate(self.panels, 1):
                axes = figure.add_subplot(rows, columns, place)
                axes.set_title(printable(panel.title, LONGEST_LABEL), loc="left")
                panel.draw(axes)
            if labels:
                lines = [Line2D([], [], **series.style) for series in self.legend]
                legend = figure.legend(lines, ["-"] * len(lines), loc="outside lower center", ncols=abreast)
                for text, label in zip(legend.get_texts(), labels, strict=True):
                    text.set_text(label)  # afterwards, or a label that starts with _ would be dropped
            contents = io.BytesIO()
            figure.savefig(contents, format=kind, dpi=200, metadata=METADATA[kind])
        return contents.getvalue()


def set_ticks(axis: Axis, label: str = "", log: bool = False) -> None:
    """A few short ticks, such as 250k."""
    if log:
        axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
        axis.set_minor_locator(NullLocator())
        low, high = axis.get_data_interval()
        axis.set_major_locator(LogLocator(subs=(1, 3) if high < 300 * low else (1,), numticks=6))
    else:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda value, _: short(value)))
    axis.set_label_text(label)


def short(value: float) -> str:
    size, suffix = (1e6, "M") if 1e6 <= abs(value) < 1e10 else (1e3, "k") if 1e3 <= abs(value) < 1e6 else (1, "")
    return f"{value / size + 0.0:.6g}{suffix}".replace("-", "−")


def _house_style(extra: dict[str, Any]) -> AbstractContextManager[None]:
    """Neither heeds the user's own matplotlib settings nor leaves them changed."""
    return matplotlib.style.context(STYLE | extra, after_reset=True)


def _inline(panel: Panel) -> Html:
    # Fixed margins, since working them out would draw each panel twice.
    figure, bottom, top, right = Figure((WIDTH, panel.height)), panel.bottom, 0.1, 0.2
    box = panel.left / WIDTH, bottom / panel.height, 1 - (panel.left + right) / WIDTH, 1 - (bottom + top) / panel.height
    panel.draw(figure.add_axes(box))
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    svg = "<svg" + text.getvalue().partition("<svg")[2]
    svg = re.sub(r'<g id="(series-\d+)"', r'<g class="series \1"', svg)
    svg = re.sub(r'<g id="[^"]*"', "<g", svg)  # they would repeat from panel to panel
    return Html(re.sub(r' d="M[^"<>]*"', _shorten_path, svg))


def _shorten_path(path: re.Match[str]) -> str:
    """A tenth of a point is finer than a screen, and halves the page."""
    return re.sub(r"(?<=\.\d)\d+|\n", "", path[0])


def _legend_entry(series: Series) -> Html:
    line = f"border-top-color: {series.color}; border-top-style: {'dashed' if series.is_dashed else 'solid'}"
    return tag(
        "label", tag("input", type="checkbox", class_=f"pick-{series.index}"), tag("i", style=line), series.label
    )
