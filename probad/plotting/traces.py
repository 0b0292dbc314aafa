"""The density and the trace of one entry's draws, each drawn on a matplotlib `Axes`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array

_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#8c8c8c")
_BINS = 400
_TRIMMED = 0.002  # of the draws at each end, so that outliers do not flatten the density
_TICKS = {"color": "black", "marker": "|", "markersize": 9, "linestyle": ""}


def draw_chains(density: Any, trace: Any, draws: Array, diverging: NDArray[np.bool_]) -> None:
    """Draw each chain of (chain, draw) arrays. Ticks along the bottom mark the divergences."""
    finite = draws[np.isfinite(draws)]
    low, high = np.quantile(finite, [_TRIMMED, 1 - _TRIMMED]) if finite.size else (0.0, 0.0)
    edges = np.linspace(low, high, _BINS + 1)
    for index, chain in enumerate(draws):
        colour = _COLOURS[index % len(_COLOURS)]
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
