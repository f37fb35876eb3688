"""Draws a policy's advantages: on the task's map if it has one, and otherwise as a table of colours."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import FuncNorm, LinearSegmentedColormap

from plaudit.studies.lessons.exact import Solution
from plaudit.studies.lessons.task import Task
from plaudit.studies.pages.charts import COLORS, FAINT
from plaudit.studies.pages.wording import number

MOST_CELLS, MOST_COLUMNS, MOST_ROWS = 400, 16, 24
SHADES = LinearSegmentedColormap.from_list("advantage", [COLORS[3], "#f7f7f7", COLORS[0]], 49)
SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


def headings(task: Task) -> np.ndarray | None:
    """Each action's usual move (x, y), if the four of them are a map's four directions."""
    if task.grid is None or task.shape[1] != 4 or task.shape[0] > MOST_CELLS:
        return None
    moves = _cells(task)[task.next_state] - _cells(task)[:, None, None]
    chances = task.probability * (abs(moves).sum(axis=-1) == 1)
    drift = (chances[..., None] * moves).sum(axis=(0, 2))
    usual = np.sign(drift) * (abs(drift) > abs(drift[:, ::-1]))
    return usual if len({tuple(move) for move in usual if move.any()}) == 4 else None


def is_wide(task: Task) -> bool:
    return task.grid is not None and task.grid[1] >= 2 * task.grid[0]


def draw_advantages(solution: Solution, visits: np.ndarray, axes: Axes) -> None:
    """`visits` picks the states that are shown."""
    moves, advantages = headings(solution.task), solution.advantages
    if moves is None:
        states = np.sort(np.argsort(-visits.round(12), kind="stable")[: min(MOST_COLUMNS, np.count_nonzero(visits))])
        values = advantages[states, :MOST_ROWS]
        shapes = np.indices(values.shape).reshape(2, -1).T[:, None] + SQUARE
        axes.set_xticks(range(len(states)), map(str, states), fontsize=8, rotation=90 * (states.max() > 99))
        axes.set(yticks=range(values.shape[1]), ylabel="action", xlabel="state")
    else:
        cells, values = _cells(solution.task), advantages[visits > 0]
        sideways = moves[:, ::-1]
        triangles = np.stack([0 * moves, moves + sideways, moves - sideways], axis=1) / 2
        shapes = (cells[visits > 0, None, None] + 0.94 * triangles).reshape(-1, 3, 2)
        axes.add_collection(PolyCollection(list(cells[visits == 0, None] + 0.94 * SQUARE), facecolors=FAINT))
        axes.plot(*cells[solution.task.start > 0].T, "o", color="black", markeredgecolor="white")
        axes.set(aspect="equal", xticks=[], yticks=[])

    # By square roots, or one cliff would wash out everything else.
    most = abs(values).max() or 1
    scale = FuncNorm((lambda x: np.sign(x) * np.sqrt(abs(x)), lambda x: x * abs(x)), -most, most)
    colored = PolyCollection(list(shapes), array=values.ravel(), cmap=SHADES, norm=scale, edgecolors="#c9ced6", lw=0.4)
    axes.add_collection(colored)
    axes.margins(0.005)
    axes.autoscale_view()
    axes.invert_yaxis()
    axes.grid(False)
    axes.spines[:].set_visible(False)

    ticks = most * np.array([-1, -0.25, 0, 0.25, 1])
    side = "bottom" if moves is not None and is_wide(solution.task) else "right"
    bar = axes.figure.colorbar(
        colored, ax=axes, location=side, ticks=ticks, aspect=25, fraction=0.2, pad=0.04, shrink=0.9
    )
    bar.set_ticklabels([number(tick).replace("-", "−") for tick in ticks])
    bar.outline.set_visible(False)  # type: ignore[operator]
    bar.solids.set(rasterized=False, edgecolor="face")  # type: ignore[union-attr]


def _cells(task: Task) -> np.ndarray:
    """Each state's (x, y)."""
    assert task.grid
    return np.stack(np.divmod(np.arange(task.shape[0]), task.grid[1])[::-1], axis=1)
