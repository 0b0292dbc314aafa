"""The panels of residuals that should be standard normal, for any number of them."""

import statistics
from typing import Any

import numpy as np

from probad._typing import Array
from probad.plotting.panels import DATA, FIT, WARNING, draw_quantiles

_MOST_POINTS = 3000  # beyond which a shaded grid shows where they are
_CELLS = 90, 60
_MOST_IN_SPARSE_CELL = 2
_LEVELS = 0.1, 0.5, 0.9
_LEAST_IN_GROUP, _MOST_GROUPS = 60, 25
_QUANTILES, _EXTREMES = 300, 50  # in a Q-Q plot: evenly spread ones, and those at each end


def draw_against_predictor(axes: Any, x: Array, y: Array, name: str) -> None:
    """Draw residuals, with their quantiles in groups of x against those of the normal."""
    if len(x) <= _MOST_POINTS:
        size, alpha = (4, 1.0) if len(x) <= 200 else (2.5, 0.5)
        axes.plot(x, y, "o", color=DATA, markersize=size, alpha=alpha, markeredgewidth=0)
    else:
        _draw_shaded(axes, x, y)
    for k, level in enumerate(_LEVELS):
        label = None if k else "normal 10%, 50%, 90%"
        height = statistics.NormalDist().inv_cdf(level)
        axes.axhline(height, color=FIT, linestyle="--", linewidth=1, label=label)
    if (count := min(len(x) // _LEAST_IN_GROUP, _MOST_GROUPS)) > 1:
        groups = np.searchsorted(np.unique(np.quantile(x, np.arange(1, count) / count)), x)
        members = [groups == k for k in np.flatnonzero(np.bincount(groups) >= _LEAST_IN_GROUP / 2)]
        middles = [np.median(x[each]) for each in members]
        quantiles = [np.quantile(y[each], _LEVELS) for each in members]
        lines = axes.plot(middles, quantiles, ".-", color=WARNING, linewidth=1.2, markersize=4)
        lines[0].set_label("observed")
    low, high = min(y.min(initial=0), -2.5), max(y.max(initial=0), 2.5)
    axes.set_ylim(low - 0.04 * (high - low), high + 0.14 * (high - low))  # room for the legend
    axes.set(xlabel=name, ylabel="quantile residual")
    axes.legend(frameon=False, loc="upper center", ncols=2, columnspacing=1, borderaxespad=0)


def _draw_shaded(axes: Any, x: Array, y: Array) -> None:
    """Shade cells by their counts, and draw as points the rows that are nearly alone in theirs."""
    from matplotlib.colors import LinearSegmentedColormap, LogNorm

    edges = [np.histogram_bin_edges(each, n) for each, n in zip((x, y), _CELLS, strict=True)]
    cells = [np.searchsorted(own[1:-1], each) for own, each in zip(edges, (x, y), strict=True)]
    flat = np.ravel_multi_index(cells, _CELLS)
    counts = np.bincount(flat, minlength=np.prod(_CELLS))
    is_alone = counts[flat] <= _MOST_IN_SPARSE_CELL
    shades = np.ma.masked_less_equal(counts, _MOST_IN_SPARSE_CELL).reshape(_CELLS)
    colours = LinearSegmentedColormap.from_list("counts", ["#dddddd", "#666666"])
    norm = LogNorm(_MOST_IN_SPARSE_CELL, max(counts.max(), 10 * _MOST_IN_SPARSE_CELL))
    axes.pcolormesh(*edges, shades.T, cmap=colours, norm=norm, rasterized=True)
    style = {"color": DATA, "markersize": 2, "alpha": 0.5, "markeredgewidth": 0}
    axes.plot(x[is_alone], y[is_alone], "o", **style)
    axes.use_sticky_edges = False


def draw_normal_quantiles(axes: Any, y: Array, level: float | None, label: str) -> None:
    """Draw a normal Q-Q plot, with a pointwise band unless `level` is None."""
    from scipy import special

    count = len(y)
    ranks = np.arange(count)
    if count > _QUANTILES:
        reach = special.ndtri(0.5 / count)
        even = (count * special.ndtr(np.linspace(reach, -reach, _QUANTILES))).astype(np.intp)
        ranks = np.unique(np.concatenate([ranks[:_EXTREMES], even, ranks[-_EXTREMES:]]))
    band = None
    if level is not None:
        tails = np.array([[1 - level], [1 + level]]) / 2
        band = special.ndtri(special.betaincinv(ranks + 1, count - ranks, tails))
    draw_quantiles(axes, special.ndtri((ranks + 0.5) / count), np.sort(y)[ranks], band, label)
    axes.set(xlabel="normal quantile", ylabel="quantile residual")
