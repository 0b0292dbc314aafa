"""The figure of a posterior: each entry's density and trace."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.errors import ProbadError
from probad.inference.intervals.entries import chosen_entries
from probad.inference.problems import Problem
from probad.inference.report.figures import new_figure, require_matplotlib
from probad.modeling.layout import Layout
from probad.plotting.traces import draw_chains

_MAX_BY_DEFAULT, _MAX_ENTRIES = 12, 100  # in one figure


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
    if names is None and len(chosen) > _MAX_BY_DEFAULT:
        title += f": {_MAX_BY_DEFAULT} of {len(chosen):,} entries"
        chosen = _round_robin(layout, chosen)
    if len(chosen) > _MAX_ENTRIES:
        raise ValueError(
            f"A figure holds at most {_MAX_ENTRIES} entries, not {len(chosen):,}. "
            "Name single ones, as in plot(['beta[0]', 'beta[1]'])."
        )
    require_matplotlib()
    is_divergent = np.asarray(np.zeros(theta.shape[:2]) if diverging is None else diverging, bool)
    (figure, grid), labels = new_figure(title, problems, len(chosen), 2, 1.6), layout.entry_names()
    for (density, trace), index in zip(grid, chosen, strict=True):
        draw_chains(density, trace, theta[..., index], is_divergent)
        density.set_ylabel(labels[index])
    grid[-1, 1].set_xlabel("draw")
    if is_divergent.any():
        grid[0, 0].legend(frameon=False)
    return figure


def _round_robin(layout: Layout, entries: list[int]) -> list[int]:
    """Choose the default entries: the first of every parameter before the second of any."""
    offsets = np.concatenate([np.arange(len(span)) for span in layout.positions.values()])
    return sorted(sorted(entries, key=lambda index: offsets[index])[:_MAX_BY_DEFAULT])
