"""The figure around a result's panels, and the figures of profiles and draws."""

import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad.errors import ProbadError, ProbadWarning
from probad.inference.extras import import_extra
from probad.inference.intervals import chosen_entries, has_top, normal_quantile, profile_curve
from probad.inference.optimum import Optimum
from probad.inference.outline import require_density
from probad.inference.problems import Problem
from probad.modeling.layout import Layout
from probad.optim.objective import Array
from probad.plotting.panels import ALARM, draw_profile
from probad.plotting.traces import draw_chains

_MOST_UNASKED, _MOST_ASKED = 12, 100  # entries in a figure of draws
_BEYOND = 0.6  # standard errors past its interval that a profile is drawn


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


def profile_figure(optimum: Optimum, name: str, level: float) -> Any:
    density, z = require_density(optimum.chart.density, "A profile"), normal_quantile(level)
    pyplot()  # before the work, in case it is missing
    with warnings.catch_warnings(action="ignore", category=ProbadWarning):
        if not has_top(optimum):
            raise ProbadError("The fit found no maximum, so there is no profile. See its problems.")
    wider = min(math.erf((z + _BEYOND) / math.sqrt(2)), 1 - 1e-15)
    values, drops = profile_curve(optimum, name, wider)
    (index,) = chosen_entries(density.layout, name)
    error = math.nan
    if optimum.is_trusted[index]:
        error = float(np.linalg.norm(optimum.chart.tangents(optimum.x, optimum.root)[index]))
    what = "log-posterior" if density.has_prior else "log-likelihood"
    figure, ((axes,),) = new_figure(f"Profile {what} of {density.name}", optimum.problems, 1, 1)
    label = f"{percent(level)} interval"
    draw_profile(axes, values, drops, optimum.theta[index], error, z**2 / 2, label)
    axes.set_xlabel(density.layout.entry_names()[index])
    return figure


def draws_figure(
    title: str,
    problems: Sequence[Problem],
    layout: Layout,
    theta: Array,
    diverging: NDArray[np.bool_] | None,
    names: str | Iterable[str] | None,
) -> Any:
    chosen = chosen_entries(layout, names)
    if not chosen or not theta.size:
        raise ProbadError("There is nothing to draw: no parameter has draws that vary.")
    if names is None and len(chosen) > _MOST_UNASKED:
        title += f": {_MOST_UNASKED} of {len(chosen):,} entries"
        chosen = _some_of_each(layout, chosen)
    if len(chosen) > _MOST_ASKED:
        raise ValueError(
            f"A figure holds at most {_MOST_ASKED} entries, not {len(chosen):,}. "
            "Name single ones, as in plot(['beta[0]', 'beta[1]'])."
        )
    marks = np.zeros(theta.shape[:2], bool) if diverging is None else np.asarray(diverging, bool)
    (figure, grid), labels = new_figure(title, problems, len(chosen), 2, 1.6), layout.entry_names()
    for (density, trace), index in zip(grid, chosen, strict=True):
        draw_chains(density, trace, theta[..., index], marks)
        density.set_ylabel(labels[index])
    grid[-1, 1].set_xlabel("draw")
    if marks.any():
        grid[0, 0].legend(frameon=False)
    return figure


def _some_of_each(layout: Layout, entries: list[int]) -> list[int]:
    """The first entry of every parameter comes before the second of any."""
    depths = np.concatenate([np.arange(len(span)) for span in layout.positions.values()])
    return sorted(sorted(entries, key=lambda index: depths[index])[:_MOST_UNASKED])
