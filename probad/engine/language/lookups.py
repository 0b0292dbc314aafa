"""Searching, interpolation and counting: `searchsorted`, `interp` and `bincount`."""

from typing import Any

import numpy as np
from numba import TypingError, types

from probad.engine.frontend.overloads import reimplement
from probad.engine.language.axes import as_vector, constant, is_none, ndim_of


def _count_before(ordered: Any, x: Any, includes_equal: bool) -> int:
    """Count the entries before x by bisection, with NaN as the largest number."""
    low, high = 0, ordered.size
    while low < high:
        middle = (low + high) >> 1
        entry = ordered[middle]
        if includes_equal:
            is_before = entry <= x or x != x
        else:
            is_before = entry < x or (x != x and entry == entry)
        low, high = (middle + 1, high) if is_before else (low, middle)
    return low


@reimplement(np.searchsorted, method="searchsorted")
def _searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    """Search a sorted vector. Numba's version reads the first entry of an empty `v`."""
    if (name := constant(side, "side")) not in ("left", "right") or ndim_of(a) != 1:
        raise TypingError("searchsorted takes a vector, and 'left' or 'right'")
    is_right = name == "right"

    def of_many(a: Any, v: Any, side: Any) -> Any:
        ordered, values = as_vector(a), np.asarray(v)
        result = np.empty(values.size, np.intp)
        for index, x in enumerate(values.flat):
            result[index] = _count_before(ordered, x, is_right)
        return result.reshape(values.shape)

    if ndim_of(v):
        return of_many
    return lambda a, v, side: _count_before(as_vector(a), v, is_right)


def _interpolated(x: Any, knots: Any, heights: Any, left: Any, right: Any) -> Any:
    """Interpolate, with the slope of the next or last segment on a knot. Numba's is 0 there."""
    if knots.size == 0 or knots.size != heights.size:
        raise ValueError("xp and fp must have the same length, and not be empty")
    if x < knots[0]:
        return (heights[0] if left is None else left) * 1.0
    if x > knots[-1]:
        return (heights[-1] if right is None else right) * 1.0
    if knots.size == 1:
        return heights[0] * 1.0
    above = min(_count_before(knots, x, True), knots.size - 1)
    width = knots[above] - knots[above - 1]
    slope = (heights[above] * 1.0 - heights[above - 1]) / width
    near = above if x == knots[above] else above - 1
    if x == knots[near] and not np.isfinite(slope):
        return heights[near] * 1.0
    return heights[near] + slope * (x - knots[near])


@reimplement(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    def at_one(x: Any, xp: Any, fp: Any, left: Any, right: Any) -> Any:
        return _interpolated(x * 1.0, as_vector(xp), as_vector(fp), left, right)

    def at_many(x: Any, xp: Any, fp: Any, left: Any, right: Any) -> Any:
        points, knots, heights = np.asarray(x), as_vector(xp), as_vector(fp)
        result = np.empty(points.size)
        for index, point in enumerate(points.flat):
            result[index] = _interpolated(point * 1.0, knots, heights, left, right)
        return result.reshape(points.shape)

    if ndim_of(xp) != 1 or ndim_of(fp) != 1:
        raise TypingError("xp and fp must be vectors")
    return at_many if ndim_of(x) else at_one


@reimplement(np.bincount)
def _bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    """Count each value. Numba's version takes a negative first entry as an index from the end."""
    kind = types.intp if is_none(weights) else types.float64

    def count(x: Any, weights: Any, minlength: Any) -> Any:
        if weights is not None and len(weights) != len(x):
            raise ValueError("the weights and list don't have the same length")
        length = minlength
        for code in x:
            if code < 0:
                raise ValueError("bincount takes no negative entries")
            length = max(length, np.intp(code) + 1)
        totals = np.zeros(length, kind)
        for index, code in enumerate(x):
            totals[code] += 1 if weights is None else weights[index]
        return totals

    return count
