"""The distribution of censored values with no model: Kaplan and Meier's, or Turnbull's.

SciPy's `ecdf` takes neither weights nor values between two ends.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array

Places = NDArray[np.intp]

_MOST_CELLS = 500  # beyond which Turnbull's are merged, far below what a figure can show
_MOST_STEPS = 5000
_TOLERANCE = 1e-8


class Survival(NamedTuple):
    """Each of the `masses` lies somewhere from its start to its end. They sum to 1."""

    method: str
    starts: Array
    ends: Array
    masses: Array

    def corners(self) -> tuple[Array, Array]:
        """Those of the curve, which slopes where the data do not say where it falls."""
        after = (1 - np.cumsum(self.masses)).clip(0)
        x = np.column_stack([self.starts, self.ends]).ravel()
        y = np.column_stack([after + self.masses, after]).ravel()
        return x[np.isfinite(x)], y[np.isfinite(x)]


def survival(lower: Array, upper: Array, weights: Array, is_discrete: bool) -> Survival:
    """The maximum-likelihood estimate. A range includes its lower end only if it is of counts."""
    lower, upper, weights = (each[weights > 0] for each in (lower, upper, weights))
    values, ranks = np.unique([lower, upper], return_inverse=True)
    left, right = 2 * ranks.reshape(2, -1)
    left = left + (lower < upper) * (not is_discrete)  # an odd key is just above its value
    # Mass can lie only in a cell from a left end to a right end that has no other end inside.
    lefts, rights = np.unique(left), np.unique(right)
    following = rights[np.searchsorted(rights, lefts)]
    is_cell = np.append(lefts[1:] > following[:-1], True)
    starts, ends = lefts[is_cell], following[is_cell]
    first, last = np.searchsorted(starts, left), np.searchsorted(ends, right, "right") - 1
    count, shares = len(starts), weights / weights.sum()
    if ((first == last) | (last == count - 1)).all():
        masses = _product_limit(first, first == last, shares, count)
        is_right_censored = ((lower == upper) | np.isinf(upper)).all()
        method = "Kaplan–Meier" if is_right_censored else "Turnbull"
        return Survival(method, values[starts // 2], values[ends // 2], masses)
    step = -(-count // _MOST_CELLS)
    starts, ends = starts[::step], np.append(ends[step - 1 : -1 : step], ends[-1])
    masses = _self_consistent(first // step, last // step, shares, len(starts))
    return Survival("Turnbull", values[starts // 2], values[ends // 2], masses)


def _product_limit(first: Places, is_event: NDArray[np.bool_], shares: Array, count: int) -> Array:
    events = np.bincount(first, shares * is_event, count)
    later = np.cumsum(np.bincount(first, shares, count + 1)[::-1])[::-1][1:]
    return -np.diff(np.cumprod(later / (later + events)), prepend=1.0)


def _self_consistent(first: Places, last: Places, shares: Array, count: int) -> Array:
    """Each row shares its weight among its cells as their masses say, until these settle."""
    spans, places = np.unique(first * count + last, return_inverse=True)
    (first, last), totals = np.divmod(spans, count), np.bincount(places, shares)
    masses = np.full(count, 1 / count)
    for _ in range(_MOST_STEPS):
        below = np.append(0.0, np.cumsum(masses))
        pulls = totals / np.maximum(below[last + 1] - below[first], totals)
        changes = np.bincount(first, pulls, count + 1) - np.bincount(last + 1, pulls, count + 1)
        previous, masses = masses, masses * np.cumsum(changes[:-1]).clip(0)
        if np.abs(masses - previous).max() < _TOLERANCE:
            break
    return masses / masses.sum()
