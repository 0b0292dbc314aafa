"""The figure of a result's latent variables."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from probad._typing import Array
from probad.data.labels import AxisLabels, subscripts
from probad.data.names import require_known
from probad.errors import ProbadError
from probad.inference.intervals.options import normal_quantile
from probad.inference.marginal.latent_tables import COLUMNS, LatentTables
from probad.inference.optional_imports import require_matplotlib
from probad.inference.report.text import counted, percent
from probad.plotting import latents, panels

_MOST_PANELS, _MOST_COLUMNS = 12, 3
_HEIGHT, _HEIGHT_OF_LABEL = 3.8, 0.19  # in inches


class _LatentPanel(NamedTuple):
    """The rows of a latent's table along one of its axes, which may have labels."""

    name: str
    table: Array
    labels: AxisLabels | None


def latent_figure(
    owner: str, codes: list[str], tables: LatentTables, name: str | None, level: float, ax: Any
) -> Any:
    """Return the figure of `plot_latent`. `codes` are those of the result's problems."""
    z = normal_quantile(level)
    if not tables:
        raise ProbadError(f"{owner} has no latent variables to draw.")
    if name is not None and not isinstance(name, str):
        raise TypeError(f"name must be that of one latent variable, not {name!r}.")
    names = list(tables) if name is None else [name]
    require_known("plot_latent", names, tables, f"the latents of {owner}")
    found = [panel for each in names for panel in _panels(tables, each)]
    require_matplotlib()
    title = f"Latents of {owner}"
    if ax is None:
        title += f": {_MOST_PANELS} of {len(found):,} panels" * (len(found) > _MOST_PANELS)
        figure, grid = _new_grid(title, codes, found := found[:_MOST_PANELS])
    elif len(grid := list(np.ravel(ax))) == len(found):
        for axes in grid:
            figure, _ = panels.new_figure(title, codes, 1, 1, ax=axes)
            axes.set_title(axes.get_title(), pad=20, color=axes.title.get_color())  # for the legend
    else:
        raise ValueError(
            f"The figure has {counted(len(found), 'panel')}, so ax must be as many Axes, not "
            f"{len(grid)}. Each term of each latent has one."
        )
    legend = f"{percent(level)} interval"
    for axes, (label, table, levels) in zip(grid, found, strict=True):
        modes, _, errors = table.T
        if levels:
            latents.draw_caterpillar(axes, modes, z * errors, levels.values, levels.name, legend)
            axes.set_xlabel(label)
        else:
            latents.draw_series(axes, modes, z * errors, legend)
            axes.set_ylabel(label)
    return figure


def _new_grid(title: str, codes: list[str], found: list[_LatentPanel]) -> tuple[Any, list[Any]]:
    """Put caterpillar plots side by side, and lines one above another."""
    counts = [len(each.table) for each in found if each.labels]
    rows = -(-len(found) // _MOST_COLUMNS) if counts else len(found)
    labelled = max((count for count in counts if count <= latents.MOST_LABELS), default=0)
    height = max(_HEIGHT, 1 + _HEIGHT_OF_LABEL * labelled) if counts or rows == 1 else _HEIGHT / 1.6
    figure, grid = panels.new_figure(title, codes, rows, -(-len(found) // rows), height)
    for unused in grid.flat[len(found) :]:
        unused.remove()
    if not counts:
        figure.set_figwidth(1.5 * figure.get_figwidth())
    return figure, list(grid.flat[: len(found)])


def _panels(tables: LatentTables, name: str) -> Iterator[_LatentPanel]:
    """Split a latent into vectors along its axis of levels, or else along its longest."""
    shape, labels = tables.axes[name]
    shape = shape or (1,)
    labels = labels or (None,) * len(shape)
    of_levels = [k for k, own in enumerate(labels) if own and own.is_index]
    axis = of_levels[0] if of_levels else int(np.argmax(shape))
    others = [each[:axis] + each[axis + 1 :] for each in (shape, labels)]
    values = np.moveaxis(tables.array(name).reshape(*shape, len(COLUMNS)), axis, -2)
    terms = subscripts(*others, display=True)  # type: ignore[arg-type]
    for term, table in zip(terms, values.reshape(-1, shape[axis], len(COLUMNS)), strict=True):
        yield _LatentPanel(f"{name}: {term}" if term else name, table, labels[axis])
