"""Nonparametric estimates of a distribution from censored values: Kaplan–Meier and Turnbull.

SciPy's `ecdf` takes neither weights nor interval-censored values.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array

Indices = NDArray[np.intp]

_MAX_INTERVALS = 500  # beyond which Turnbull's are merged, at a resolution no figure shows
_MAX_EM_STEPS = 5000
_TOLERANCE = 1e-8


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
    """Compute the nonparametric MLE. An interval includes its lower end only for counts."""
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


def _product_limit(
    first: Indices, is_event: NDArray[np.bool_], fractions: Array, count: int
) -> Array:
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
        if np.abs(masses - previous).max() < _TOLERANCE:
            break
    return masses / masses.sum()
