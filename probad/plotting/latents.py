"""The panels of latent variables with their intervals, for any number of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from probad._typing import Array
from probad.plotting.panels import DATA, FIT

MOST_LABELS = 40
_MOST_INTERVALS = 300  # beyond which evenly spread ranks stand for all
_MOST_POINTS = 2000  # of a line, beyond which it shows the extremes in runs of them
_LONGEST_LABEL = 30


def draw_caterpillar(
    axes: Any, modes: Array, reaches: Array, labels: Sequence[Any], name: str, legend: str
) -> None:
    """Draw sorted modes, each with an interval of its reach to both sides unless that is NaN."""
    order, count = np.argsort(modes, kind="stable"), len(modes)
    ranks, is_few = np.arange(1, count + 1), count <= MOST_LABELS
    shown = np.unique(np.linspace(0, count - 1, min(count, _MOST_INTERVALS)).round().astype(int))
    middles, halves = modes[order[shown]], reaches[order[shown]]
    if np.isfinite(halves).any():
        label = legend + f", {shown.size} of {count:,} shown" * (shown.size < count)
        style = {"color": FIT, "linewidth": 1.5 if is_few else 0.8, "alpha": 0.8 if is_few else 0.5}
        axes.hlines(ranks[shown], middles - halves, middles + halves, label=label, **style)
    if shown.size < count:
        axes.plot(modes[order], ranks, color=DATA, linewidth=1.5, label="mode")
    else:
        axes.plot(middles, ranks, "o", color=DATA, markersize=4 if is_few else 2, label="mode")
    if is_few:
        axes.set_yticks(ranks, [_shortened(str(labels[k])) for k in order], parse_math=False)
        axes.set_ylim(0.3, count + 0.7)
    if modes.min() <= 0 <= modes.max():
        axes.axvline(0, color=DATA, linewidth=0.6, linestyle=":", zorder=0)
    axes.set_ylabel(name if is_few else f"rank among {count:,} levels" + f" of {name}" * bool(name))
    _legend_above(axes)


def draw_series(axes: Any, modes: Array, reaches: Array, legend: str) -> None:
    """Draw modes against their positions, within a band of their reach unless that is NaN."""
    starts = np.arange(0, len(modes), -(-len(modes) // _MOST_POINTS))

    def envelope(lower: Array, upper: Array) -> tuple[Array, Array]:
        return np.fmin.reduceat(lower, starts), np.fmax.reduceat(upper, starts)

    if np.isfinite(reaches).any():
        band = envelope(modes - reaches, modes + reaches)
        if len(modes) > 1:
            axes.fill_between(starts, *band, color=FIT, alpha=0.25, linewidth=0, label=legend)
        else:
            axes.vlines(starts, *band, color=FIT, label=legend)
    if starts.size < len(modes):
        extremes = np.column_stack(envelope(modes, modes)).ravel()
        axes.plot(starts.repeat(2), extremes, color=FIT, linewidth=0.5, label="mode")
    else:
        marker = "o" if len(modes) <= MOST_LABELS else ""
        width = 1.5 if len(modes) <= _MOST_INTERVALS else 0.7
        axes.plot(modes, color=FIT, marker=marker, markersize=4, linewidth=width, label="mode")
    axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    axes.set_xlabel("position")
    _legend_above(axes)


def _legend_above(axes: Any) -> None:
    place = {"loc": "lower center", "bbox_to_anchor": (0.5, 1.0), "borderaxespad": 0}
    axes.legend(frameon=False, ncols=2, columnspacing=1, fontsize="small", **place)


def _shortened(label: str) -> str:
    half = _LONGEST_LABEL // 2
    return label if len(label) <= _LONGEST_LABEL else f"{label[:half]}…{label[1 - half :]}"
