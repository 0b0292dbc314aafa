"""The figure of a posterior: each entry's density and trace."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.errors import ProbadError
from probad.inference.intervals.entries import chosen_entries
from probad.inference.problems import Problem
from probad.inference.report.figures import new_figure
from probad.modeling.layout import Layout
from probad.plotting.traces import draw_chains

_MOST_UNASKED, _MOST_ASKED = 12, 100  # entries in a figure of draws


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
