"""Nonparametric estimates of a distribution from weighted values, which may be censored.

SciPy's `ecdf` takes neither weights nor interval-censored values.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array, Mask

_FENCE = 6.0  # interquartile ranges beyond a quartile, past which values are not shown
_MIN_BINS, _MAX_BINS = 5, 80
_USUAL_BARS = 20
_MAX_POINTS = 1000
_MAX_GRID_STEPS = 2000  # in the range of the data, beyond which rounding is invisible
_MAX_INTERVALS = 500  # beyond which Turnbull's are merged, at a resolution no figure shows
_MAX_EM_STEPS = 5000
_EM_TOLERANCE = 1e-8

Indices = NDArray[np.intp]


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
        quartiles = self.values[np.searchsorted(np.cumsum(self.masses), [0.25, 0.75])].astype(float)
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


def _grid_spacing(values: Array) -> float:
    """Return the spacing of the grid that sorted distinct values lie on, or 0 if there is none."""
    gaps = np.diff(values)
    if not gaps.size or values[-1] - values[0] > _MAX_GRID_STEPS * gaps.min():
        return 0.0
    units = gaps / gaps.min()
    is_regular = np.abs(units - units.round()).max() < 0.01
    return float(gaps.sum() / units.round().sum()) if is_regular else 0.0


class Survival(NamedTuple):
    """An estimated distribution: `masses` that sum to 1, each somewhere in its interval."""

    method: str
    starts: Array
    ends: Array
    masses: Array

    def corners(self) -> tuple[Array, Array]:
        """Return the survival curve's vertices. It is linear within each interval."""
        after = (1 - np.cumsum(self.masses)).clip(0)
        x = np.column_stack([self.starts, self.ends]).ravel()
        y = np.column_stack([after + self.masses, after]).ravel()
        return x[np.isfinite(x)], y[np.isfinite(x)]


def survival(lower: Array, upper: Array, weights: Array, is_discrete: bool) -> Survival:
    """Compute Kaplan–Meier or Turnbull. An interval includes its lower end only for counts."""
    lower, upper, weights = (each[weights > 0] for each in (lower, upper, weights))
    values, ranks = np.unique([lower, upper], return_inverse=True)
    left, right = 2 * ranks.reshape(2, -1)
    left = left + (lower < upper) * (not is_discrete)  # an odd key is just above its value
    # Mass can lie only in an innermost interval: from a left end to the very next end, a right one.
    lefts, rights = np.unique(left), np.unique(right)
    following = rights[np.searchsorted(rights, lefts)]
    is_innermost = np.append(lefts[1:] > following[:-1], True)
    starts, ends = lefts[is_innermost], following[is_innermost]
    first, last = np.searchsorted(starts, left), np.searchsorted(ends, right, "right") - 1
    count, fractions = len(starts), weights / weights.sum()
    if ((first == last) | (last == count - 1)).all():
        masses = _product_limit(first, first == last, fractions, count)
        is_right_censored = ((lower == upper) | np.isinf(upper)).all()
        method = "Kaplan–Meier" if is_right_censored else "Turnbull"
        return Survival(method, values[starts // 2], values[ends // 2], masses)
    step = -(-count // _MAX_INTERVALS)
    starts, ends = starts[::step], np.append(ends[step - 1 : -1 : step], ends[-1])
    masses = _self_consistent(first // step, last // step, fractions, len(starts))
    return Survival("Turnbull", values[starts // 2], values[ends // 2], masses)


def _product_limit(first: Indices, is_event: Mask, fractions: Array, count: int) -> Array:
    events = np.bincount(first, fractions * is_event, count)
    later = np.cumsum(np.bincount(first, fractions, count + 1)[::-1])[::-1][1:]
    return -np.diff(np.cumprod(later / (later + events)), prepend=1.0)


def _self_consistent(first: Indices, last: Indices, fractions: Array, count: int) -> Array:
    """Run Turnbull's EM algorithm, which splits each row's weight in proportion to the masses."""
    spans, inverse = np.unique(first * count + last, return_inverse=True)
    (first, last), totals = np.divmod(spans, count), np.bincount(inverse, fractions)
    masses = np.full(count, 1 / count)
    for _ in range(_MAX_EM_STEPS):
        below = np.append(0.0, np.cumsum(masses))
        ratios = totals / np.maximum(below[last + 1] - below[first], totals)
        changes = np.bincount(first, ratios, count + 1) - np.bincount(last + 1, ratios, count + 1)
        previous, masses = masses, masses * np.cumsum(changes[:-1]).clip(0)
        if np.abs(masses - previous).max() < _EM_TOLERANCE:
            break
    return masses / masses.sum()
