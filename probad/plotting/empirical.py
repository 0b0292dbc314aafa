"""What weighted values look like with no model: a histogram and quantiles."""

import math
from typing import NamedTuple

import numpy as np

from probad._typing import Array

_FENCE = 6.0  # interquartile ranges beyond a quartile, where the view of a long tail ends
_FEWEST_BINS, _MOST_BINS = 5, 80
_USUAL_BARS = 20
_MOST_POINTS = 1000
_MOST_UNITS = 2000  # in the range of the data, beyond which their rounding does not show


class Histogram(NamedTuple):
    edges: Array
    heights: Array  # the share of all the weight, for each unit of width
    hidden: float  # the share beyond the edges


class Empirical:
    """Distinct `values` in order, with `shares` that sum to 1, worth `size` observations."""

    def __init__(self, values: Array, weights: Array | None, size: float) -> None:
        if weights is None:
            self.values, totals = np.unique(values, return_counts=True)
        else:
            self.values, places = np.unique(values[weights > 0], return_inverse=True)
            totals = np.bincount(places, weights[weights > 0])
        self.shares, self.size = totals / totals.sum(), size
        self.positions = np.cumsum(self.shares) - self.shares / 2

    def histogram(self, is_discrete: bool) -> Histogram:
        """Each bin holds equally many possible values, if these are counts or were rounded."""
        quartiles = self._quartiles()
        spread = quartiles[1] - quartiles[0]
        reach = max(_FENCE * spread, _USUAL_BARS) if is_discrete else _FENCE * spread or math.inf
        seen = self.values[np.abs(self.values - self.values.clip(*quartiles)) <= reach]
        low, high = seen[[0, -1]].astype(float)
        # Freedman and Diaconis's rule, which alone is too coarse for more than one peak.
        count = (high - low) * self.size ** (1 / 3) / (2 * spread) if spread else 0
        count = min(max(math.ceil(count), math.isqrt(int(self.size)), _FEWEST_BINS), _MOST_BINS)
        if unit := 1.0 if is_discrete else _rounding(seen):
            places = round((high - low) / unit) + 1
            has_bars = is_discrete and places <= max(_USUAL_BARS, 2 * count)
            step = 1 if has_bars else math.ceil(places / count)
            edges = low + unit * (step * np.arange(math.ceil(places / step) + 1) - 0.5)
        else:
            margin = 0.0 if high > low else 0.1 * abs(low) or 0.5
            edges = np.linspace(low - margin, high + margin, count + 1)
        edges = np.unique(edges)
        shares = np.histogram(self.values, edges, weights=self.shares)[0]
        is_hidden = (self.values < edges[0]) | (self.values > edges[-1])
        return Histogram(edges, shares / np.diff(edges), float(self.shares[is_hidden].sum()))

    def thinned(self) -> tuple[Array, Array]:
        """Values and their plotting positions. Of very many, those in the tails are all kept."""
        count = len(self.values)
        if count <= _MOST_POINTS:
            return self.values, self.positions
        half = np.geomspace(1, count / 2, _MOST_POINTS // 2).astype(np.intp) - 1
        kept = np.union1d(half, count - 1 - half)
        return self.values[kept], self.positions[kept]

    def _quartiles(self) -> Array:
        return self.values[np.searchsorted(np.cumsum(self.shares), [0.25, 0.75])].astype(float)


def _rounding(values: Array) -> float:
    """The spacing of the grid that distinct, rising values lie on. 0 if there is none."""
    gaps = np.diff(values)
    if not gaps.size or values[-1] - values[0] > _MOST_UNITS * gaps.min():
        return 0.0
    units = gaps / gaps.min()
    is_regular = np.abs(units - units.round()).max() < 0.01
    return float(gaps.sum() / units.round().sum()) if is_regular else 0.0
