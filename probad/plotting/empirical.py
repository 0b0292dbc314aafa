"""The empirical distribution of weighted values: its histogram and its quantiles."""

import math
from typing import NamedTuple

import numpy as np

from probad._typing import Array

_FENCE = 6.0  # interquartile ranges beyond a quartile, past which values are not shown
_MIN_BINS, _MAX_BINS = 5, 80
_USUAL_BARS = 20
_MAX_POINTS = 1000
_MAX_GRID_STEPS = 2000  # in the range of the data, beyond which rounding is invisible


class Histogram(NamedTuple):
    edges: Array
    heights: Array  # densities
    outside: float  # the fraction of the weight beyond the edges


class WeightedSample:
    """Sorted distinct `values`, with `masses` that sum to 1 and an effective sample `size`."""

    def __init__(self, values: Array, weights: Array | None, size: float) -> None:
        if weights is None:
            self.values, totals = np.unique(values, return_counts=True)
        else:
            self.values, inverse = np.unique(values[weights > 0], return_inverse=True)
            totals = np.bincount(inverse, weights[weights > 0])
        self.masses, self.size = totals / totals.sum(), size
        self.positions = np.cumsum(self.masses) - self.masses / 2

    def histogram(self, is_discrete: bool) -> Histogram:
        """Bin the values. For counts or rounded data, each bin spans equally many grid points."""
        quartiles = self._quartiles()
        iqr = quartiles[1] - quartiles[0]
        fence = max(_FENCE * iqr, _USUAL_BARS) if is_discrete else _FENCE * iqr or math.inf
        shown = self.values[np.abs(self.values - self.values.clip(*quartiles)) <= fence]
        low, high = shown[[0, -1]].astype(float)
        # Freedman and Diaconis's rule, which alone is too coarse for more than one peak.
        count = (high - low) * self.size ** (1 / 3) / (2 * iqr) if iqr else 0
        count = min(max(math.ceil(count), math.isqrt(int(self.size)), _MIN_BINS), _MAX_BINS)
        if unit := 1.0 if is_discrete else _grid_spacing(shown):
            points = round((high - low) / unit) + 1
            has_bars = is_discrete and points <= max(_USUAL_BARS, 2 * count)
            step = 1 if has_bars else math.ceil(points / count)
            edges = low + unit * (step * np.arange(math.ceil(points / step) + 1) - 0.5)
        else:
            margin = 0.0 if high > low else 0.1 * abs(low) or 0.5
            edges = np.linspace(low - margin, high + margin, count + 1)
        edges = np.unique(edges)
        masses = np.histogram(self.values, edges, weights=self.masses)[0]
        is_outside = (self.values < edges[0]) | (self.values > edges[-1])
        return Histogram(edges, masses / np.diff(edges), float(self.masses[is_outside].sum()))

    def qq_points(self) -> tuple[Array, Array]:
        """Return values and their plotting positions. Many are thinned, but not in the tails."""
        count = len(self.values)
        if count <= _MAX_POINTS:
            return self.values, self.positions
        half = np.geomspace(1, count / 2, _MAX_POINTS // 2).astype(np.intp) - 1
        kept = np.union1d(half, count - 1 - half)
        return self.values[kept], self.positions[kept]

    def _quartiles(self) -> Array:
        return self.values[np.searchsorted(np.cumsum(self.masses), [0.25, 0.75])].astype(float)


def _grid_spacing(values: Array) -> float:
    """Return the spacing of the grid that sorted distinct values lie on, or 0 if there is none."""
    gaps = np.diff(values)
    if not gaps.size or values[-1] - values[0] > _MAX_GRID_STEPS * gaps.min():
        return 0.0
    units = gaps / gaps.min()
    is_regular = np.abs(units - units.round()).max() < 0.01
    return float(gaps.sum() / units.round().sum()) if is_regular else 0.0
