"""Create the matplotlib figure that holds a result's panels."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from probad.inference.optional_imports import import_optional
from probad.inference.problems import Problem
from probad.plotting.panels import WARNING


def require_matplotlib() -> None:
    """Raise if matplotlib is missing. A plot calls this before any slow computation."""
    import_optional("matplotlib", "Plotting")


def new_figure(
    title: str, problems: Sequence[Problem], rows: int, columns: int, height: float = 3.8
) -> tuple[Any, NDArray[Any]]:
    """Return a figure and its grid of axes. The title lists any problems, to be seen with it."""
    import matplotlib.pyplot as plt

    size = max(4.8 * columns, 6.0), 0.4 + height * rows
    figure, grid = plt.subplots(rows, columns, figsize=size, squeeze=False, layout="constrained")
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    codes = ", ".join(dict.fromkeys(problem.code for problem in problems))
    style = {"color": WARNING} if codes else {}
    figure.suptitle(f"{title} ({codes})" if codes else title, parse_math=False, wrap=True, **style)
    return figure, grid
