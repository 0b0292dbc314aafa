"""Panels that compare data with a fit, each drawn on a matplotlib `Axes`."""

from typing import Any, NamedTuple

import numpy as np

from probad._typing import Array
from probad.plotting.empirical import Histogram
from probad.plotting.survival import Survival

# These are distinguishable by colour-blind readers.
DATA, FIT, WARNING = "#4d4d4d", "#0072b2", "#d55e00"
_BARS = "#cccccc"


class Curve(NamedTuple):
    """A fitted curve. `band` has the lower and upper edges, or is None without standard errors."""

    label: str
    x: Array
    y: Array
    band: Array | None
    band_label: str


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


def _draw_curve(axes: Any, curve: Curve, step: str | None = None) -> None:
    drawstyle = f"steps-{step}" if step else "default"
    axes.plot(curve.x, curve.y, color=FIT, drawstyle=drawstyle, label=curve.label)
    if curve.band is not None:
        style = {"color": FIT, "alpha": 0.25, "linewidth": 0, "zorder": 1.5}
        axes.fill_between(curve.x, *curve.band, step=step, label=curve.band_label, **style)
