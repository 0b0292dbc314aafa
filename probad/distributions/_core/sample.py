"""A small weighted sample of the data, from which families compute starting values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from probad.errors import DataError

Floats = NDArray[np.float64]
Params = Mapping[str, Any]  # parameter values by name

# Enough rows for starting values within a few per cent. No temporary array is longer.
_SIZE = 8192

# More than the rounding error in a running sum of the weights.
_ROUNDING = 1e-11


@dataclass(frozen=True)
class Sample:
    """Sorted values with positive weights that sum to 1. They include the data's extremes."""

    values: Floats
    weights: Floats

    @classmethod
    def of(cls, x: NDArray[Any], weights: NDArray[Any] | None) -> "Sample":
        if not len(x) or (weights is not None and not weights.max() > 0):
            raise DataError("there is no row with a positive weight")
        if len(x) <= _SIZE:
            values, masses = next(_blocks(x, np.ones(len(x)) if weights is None else weights))
        else:
            values = _stratified_sample(x, weights)
            masses = np.full(len(values), 1 / _SIZE)
            masses[:2] = 1 / len(x)
        order = np.argsort(values)
        return cls(values[order], masses[order] / masses.sum())

    @property
    def lowest(self) -> float:
        return self.values[0]

    @property
    def highest(self) -> float:
        return self.values[-1]

    def mean(self, terms: Floats) -> float:
        """Return the weighted mean of one term per value."""
        return (self.weights * terms).sum()

    def root_mean_square(self, terms: Floats) -> float:
        largest = np.abs(terms).max()  # factored out, against overflow and underflow
        return largest and largest * np.sqrt(self.mean((terms / largest) ** 2))

    def log_ratios(self, unit: float) -> Floats:
        """Return log(value/unit) for positive values, however far apart they are."""
        return np.log(self.values) - np.log(unit)

    def geometric_mean(self) -> float:
        return np.clip(np.exp(self.mean(np.log(self.values))), self.lowest, self.highest)

    def quantiles(self, probabilities: ArrayLike) -> Floats:
        midpoints = np.cumsum(self.weights) - self.weights / 2
        return np.interp(np.asarray(probabilities, dtype=float), midpoints, self.values)

    def median(self) -> float:
        """Return the weighted median, or the midpoint of the two values that qualify."""
        ends = np.searchsorted(np.cumsum(self.weights), [0.5 - _ROUNDING, 0.5 + _ROUNDING])
        return self.values[ends[0]] / 2 + self.values[ends[1]] / 2

    def shrinkage(self) -> float:
        """Return n/(n + 20), a factor that shrinks a shape estimated from few rows."""
        return 1 / (1 + 20 * self.mean(self.weights))

    def spread(self) -> float:
        """Return the standard deviation, or another positive scale if all values are equal."""
        deviation = self.root_mean_square(self.values - self.mean(self.values))
        return deviation if self.lowest < self.highest else abs(self.lowest) or 1.0

    def distances_from(self, centre: float) -> "Sample":
        distances = np.abs(self.values - centre)
        order = np.argsort(distances)
        return Sample(distances[order], self.weights[order])

    def excess_over_loc(self, fixed: Params) -> tuple[float, "Sample"]:
        """Return a lower endpoint `loc`, and the positive excesses of the values over it."""
        if "loc" in fixed:
            loc = fixed["loc"]
        else:
            gap = (self.quantiles([0.5])[0] - self.lowest) or self.spread()
            loc = min(self.lowest - gap / 4, np.nextafter(self.lowest, -np.inf))
        above = self.values > loc
        if not above.any():
            return loc, Sample(np.ones(1), np.ones(1))
        return loc, Sample(
            self.values[above] - loc, self.weights[above] / self.weights[above].sum()
        )


def _blocks(x: NDArray[Any], weights: NDArray[Any]) -> Iterator[tuple[Floats, Floats]]:
    """Yield the values and weights of the rows with a positive weight, in blocks."""
    for first in range(0, len(x), _SIZE):
        rows = slice(first, first + _SIZE)
        is_positive = weights[rows] > 0
        if is_positive.any():
            yield x[rows][is_positive].astype(float), weights[rows][is_positive].astype(float)


def _stratified_sample(x: NDArray[Any], weights: NDArray[Any] | None) -> Floats:
    """Return the two extremes, then a stratified sample: one row per 1/_SIZE of the weight."""
    # The jitter avoids aliasing with periodic data. Its fixed seed keeps the fit repeatable.
    targets = (np.arange(_SIZE) + np.random.default_rng(0).random(_SIZE)) / _SIZE
    if weights is None:
        return np.concatenate([[x.min(), x.max()], x[(targets * len(x)).astype(int)]], dtype=float)
    targets *= weights.sum(dtype=float)
    chosen, lowest, highest, before = [], np.inf, -np.inf, 0.0
    for values, masses in _blocks(x, weights):
        ends = before + np.cumsum(masses)
        first, last = np.searchsorted(targets, [before, ends[-1]])
        chosen.append(values[np.searchsorted(ends, targets[first:last])])
        lowest, highest, before = min(lowest, values.min()), max(highest, values.max()), ends[-1]
    return np.concatenate([[lowest, highest], *chosen])
