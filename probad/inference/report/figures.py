"""The figure around a result's panels."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from probad.inference.extras import import_extra
from probad.inference.problems import Problem
from probad.plotting.panels import ALARM


def pyplot() -> Any:
    return import_extra("matplotlib.pyplot", "plot", "Plotting")


def new_figure(
    title: str, problems: Sequence[Problem], rows: int, columns: int, height: float = 3.8
) -> tuple[Any, NDArray[Any]]:
    """A figure and its grid of axes. Its title shows any problems, since it may travel alone."""
    size = max(4.8 * columns, 6.0), 0.4 + height * rows
    figure, grid = pyplot().subplots(
        rows, columns, figsize=size, squeeze=False, layout="constrained"
    )
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    codes = ", ".join(dict.fromkeys(problem.code for problem in problems))
    look = {"color": ALARM} if codes else {}
    figure.suptitle(f"{title} ({codes})" if codes else title, parse_math=False, wrap=True, **look)
    return figure, grid


def percent(level: float) -> str:
    return f"{100 * level:g}%"
