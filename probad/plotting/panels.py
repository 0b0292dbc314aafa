"""A matplotlib figure, and the panels that are each drawn on one of its `Axes`."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array, Mask
from probad.plotting.nonparametric import Histogram, Survival

# These are distinguishable by colour-blind readers.
DATA, FIT, WARNING = "#4d4d4d", "#0072b2", "#d55e00"
_BARS = "#cccccc"
_CHAIN_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#8c8c8c")
_BINS = 400
_TRIMMED = 0.002  # of the draws at each end, so that outliers do not flatten the density
_TICKS = {"color": "black", "marker": "|", "markersize": 9, "linestyle": ""}


class Curve(NamedTuple):
    """A fitted curve. `band` has the lower and upper edges, or is None without standard errors."""

    label: str
    x: Array
    y: Array
    band: Array | None
    band_label: str


def new_figure(
    title: str, codes: Iterable[str], rows: int, columns: int, height: float = 3.8, ax: Any = None
) -> tuple[Any, NDArray[Any]]:
    """Return a figure and its grid of axes. The title lists the `codes` of any problems.

    Given a user's `ax`, the grid holds that alone, and the title is put on it.
    """
    import matplotlib.pyplot as plt

    if ax is None:
        size = max(4.8 * columns, 6.0), 0.4 + height * rows
        figure, grid = plt.subplots(
            rows, columns, figsize=size, squeeze=False, layout="constrained"
        )
        set_title: Any = figure.suptitle
        for axes in grid.flat:
            axes.spines[["top", "right"]].set_visible(False)
    elif isinstance(ax, plt.Axes):
        whole: Any = ax.figure
        figure, grid, set_title = whole.figure, np.array([[ax]]), ax.set_title  # past a SubFigure
    else:
        raise TypeError(f"ax must be one Axes of matplotlib, not {type(ax).__name__}.")
    for axes in grid.flat:
        for axis in (axes.xaxis, axes.yaxis):  # their labels are the user's names
            axis.label.set_parse_math(False)
    note = ", ".join(dict.fromkeys(codes))
    style = {"color": WARNING} if note else {}
    wrap = "$" not in title  # wrapping would parse it as a formula
    set_title(f"{title} ({note})" if note else title, parse_math=False, wrap=wrap, **style)
    return figure, grid


def draw_density(axes: Any, data: Histogram, curve: Curve, is_discrete: bool, name: str) -> None:
    edges, heights, outside = data
    has_bars = is_discrete and edges[1] - edges[0] == 1
    middles, widths = (edges[:-1] + edges[1:]) / 2, np.diff(edges) * (0.8 if has_bars else 1.0)
    axes.bar(middles, heights, widths, color=_BARS, edgecolor="white", linewidth=0.5, label="data")
    if has_bars:
        axes.plot(curve.x, curve.y, "o", color=FIT, markersize=4, label=curve.label)
        if curve.band is not None:
            axes.vlines(curve.x, *curve.band, color=FIT, alpha=0.5, label=curve.band_label)
        axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    else:
        _draw_curve(axes, curve)
    top = np.fmax.reduce(curve.y if curve.band is None else curve.band[1], initial=heights.max())
    axes.set_ylim(0, 1.18 * min(top, 2 * heights.max()))  # room for the legend, but not for a pole
    name += f" ({100 * outside:.2g}% of the data lie further out)" if outside else ""
    axes.set(xlabel=name, ylabel="probability" if is_discrete else "density")
    axes.legend(frameon=False, loc="upper center", ncols=3, columnspacing=1, borderaxespad=0)


def draw_survival(axes: Any, estimate: Survival, curve: Curve, is_discrete: bool) -> None:
    _draw_curve(axes, curve, "post" if is_discrete else None)
    axes.plot(*estimate.corners(), color=DATA, linewidth=1.2, label=estimate.method)
    axes.set(ylim=(0, 1.03), xlabel="value", ylabel="chance of a greater value")
    axes.legend(frameon=False)


def draw_quantiles(
    axes: Any, fitted: Array, observed: Array, band: Array | None, label: str
) -> None:
    """Draw a Q-Q plot. `band` is where the observed quantiles should lie if the fit is true."""
    axes.plot(fitted, observed, "o", color=DATA, markersize=3, zorder=3)
    if fitted.size:
        ends = [fitted.min(), fitted.max()]
        axes.plot(ends, ends, color=FIT)
    if band is not None:
        axes.set_ylim(axes.get_ylim())  # the band of an extreme value may be vast
        axes.fill_between(fitted, *band, color=FIT, alpha=0.2, linewidth=0, label=label)
        axes.legend(frameon=False, loc="upper left")
    axes.set(xlabel="fitted quantile", ylabel="observed quantile")


def draw_profile(
    axes: Any, values: Array, drops: Array, estimate: float, error: float, cutoff: float, label: str
) -> None:
    """Draw a profile likelihood, with the `cutoff` of the interval that `label` names."""
    axes.plot(values, drops, color=FIT, label="profile")
    if error > 0:
        x = np.linspace(values[0], values[-1], 200)
        parabola = 0.5 * ((x - estimate) / error) ** 2
        axes.plot(x, parabola, "--", color=DATA, linewidth=1, label="from the standard error")
    axes.axhline(cutoff, color=WARNING, linewidth=1, label=label)
    axes.plot(estimate, 0, "o", color=FIT)
    axes.set_ylim(min(-0.04 * cutoff, 1.1 * drops.min()), 1.08 * max(drops.max(), 1.5 * cutoff))
    axes.set_ylabel("drop from the maximum")
    axes.legend(frameon=False)


def draw_chains(density: Any, trace: Any, draws: Array, diverging: Mask) -> None:
    """Draw each chain of (chain, draw) arrays. Ticks along the bottom mark the divergences."""
    finite = draws[np.isfinite(draws)]
    low, high = np.quantile(finite, [_TRIMMED, 1 - _TRIMMED]) if finite.size else (0.0, 0.0)
    edges = np.linspace(low, high, _BINS + 1)
    for index, chain in enumerate(draws):
        colour = _CHAIN_COLOURS[index % len(_CHAIN_COLOURS)]
        trace.plot(chain, color=colour, linewidth=0.5, alpha=0.7)
        if (np.diff(edges) > 0).all() and np.isfinite(chain).any():
            density.plot((edges[:-1] + edges[1:]) / 2, _kernel_density(chain, edges), color=colour)
        else:
            density.axvline(low, color=colour)
    if diverging.any():
        for axes, x in ((density, draws[diverging]), (trace, diverging.nonzero()[1])):
            bottom = axes.get_xaxis_transform()
            axes.plot(x, np.full(len(x), 0.04), transform=bottom, label="divergence", **_TICKS)
    density.set(ylim=(0, None), yticks=[])
    trace.margins(x=0)


def _kernel_density(chain: Array, edges: Array) -> Array:
    """Estimate a density with Silverman's bandwidth, reflected so that a bound stays sharp."""
    from scipy.ndimage import gaussian_filter1d

    chain, step = chain[np.isfinite(chain)], edges[1] - edges[0]
    quartiles = np.quantile(chain, [0.25, 0.75])
    bandwidth = 0.9 * (quartiles[1] - quartiles[0]) / 1.34 * chain.size**-0.2
    heights = np.histogram(chain, edges)[0] / (chain.size * step)
    return gaussian_filter1d(heights, np.clip(bandwidth / step, 1, _BINS), mode="reflect")


def _draw_curve(axes: Any, curve: Curve, step: str | None = None) -> None:
    drawstyle = f"steps-{step}" if step else "default"
    axes.plot(curve.x, curve.y, color=FIT, drawstyle=drawstyle, label=curve.label)
    if curve.band is not None:
        style = {"color": FIT, "alpha": 0.25, "linewidth": 0, "zorder": 1.5}
        axes.fill_between(curve.x, *curve.band, step=step, label=curve.band_label, **style)
