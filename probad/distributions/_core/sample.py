"""A small stand-in for the data, from which families work out where to start a fit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from probad.errors import DataError

Floats = NDArray[np.float64]
Params = Mapping[str, Any]  # parameter values by name

# Enough rows for a start within a few per cent. No temporary array is longer.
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
            values, shares = next(_blocks(x, np.ones(len(x)) if weights is None else weights))
        else:
            values = _thin(x, weights)
            shares = np.full(len(values), 1 / _SIZE)
            shares[:2] = 1 / len(x)
        order = np.argsort(values)
        return cls(values[order], shares[order] / shares.sum())

    @property
    def lowest(self) -> float:
        return self.values[0]

    @property
    def highest(self) -> float:
        return self.values[-1]

    def mean(self, terms: Floats) -> float:
        """The weighted mean of one term per value."""
        return (self.weights * terms).sum()

    def root_mean_square(self, terms: Floats) -> float:
        largest = np.abs(terms).max()  # taken out, so that squares neither overflow nor vanish
        return largest and largest * np.sqrt(self.mean((terms / largest) ** 2))

    def logs_over(self, unit: float) -> Floats:
        """log(value/unit) for positive values, however far apart they are."""
        return np.log(self.values) - np.log(unit)

    def geometric_mean(self) -> float:
        return np.clip(np.exp(self.mean(np.log(self.values))), self.lowest, self.highest)

    def quantiles(self, probabilities: ArrayLike) -> Floats:
        midpoints = np.cumsum(self.weights) - self.weights / 2
        return np.interp(np.asarray(probabilities, dtype=float), midpoints, self.values)

    def median(self) -> float:
        """The value nearest to all others in the mean, or the midpoint of two that tie."""
        ends = np.searchsorted(np.cumsum(self.weights), [0.5 - _ROUNDING, 0.5 + _ROUNDING])
        return self.values[ends[0]] / 2 + self.values[ends[1]] / 2

    def trust(self) -> float:
        """n/(n + 20), by which to shrink a shape: few rows say little about it."""
        return 1 / (1 + 20 * self.mean(self.weights))

    def spread(self) -> float:
        """A positive length in the data's units, even if all values are equal."""
        deviation = self.root_mean_square(self.values - self.mean(self.values))
        return deviation if self.lowest < self.highest else abs(self.lowest) or 1.0

    def distances_from(self, centre: float) -> "Sample":
        distances = np.abs(self.values - centre)
        order = np.argsort(distances)
        return Sample(distances[order], self.weights[order])

    def above_edge(self, fixed: Params) -> tuple[float, "Sample"]:
        """A `loc` for a support that begins there, and the values' positive distances from it."""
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
    """The values and weights of the rows that count, a few at a time."""
    for first in range(0, len(x), _SIZE):
        rows = slice(first, first + _SIZE)
        counts = weights[rows] > 0
        if counts.any():
            yield x[rows][counts].astype(float), weights[rows][counts].astype(float)


def _thin(x: NDArray[Any], weights: NDArray[Any] | None) -> Floats:
    """The two extremes, then one row from each of _SIZE equal slices of the total weight."""
    # A fixed jitter keeps the fit repeatable, and periodic data from showing only one phase.
    marks = (np.arange(_SIZE) + np.random.default_rng(0).random(_SIZE)) / _SIZE
    if weights is None:
        return np.concatenate([[x.min(), x.max()], x[(marks * len(x)).astype(int)]], dtype=float)
    marks *= weights.sum(dtype=float)
    chosen, lowest, highest, passed = [], np.inf, -np.inf, 0.0
    for values, shares in _blocks(x, weights):
        ends = passed + np.cumsum(shares)
        first, last = np.searchsorted(marks, [passed, ends[-1]])
        chosen.append(values[np.searchsorted(ends, marks[first:last])])
        lowest, highest, passed = min(lowest, values.min()), max(highest, values.max()), ends[-1]
    return np.concatenate([[lowest, highest], *chosen])
