"""Adaptive quadrature by bisection, with extrapolation at a pole or a heavy tail.

Each half of the range is a *side*, with a variable u that runs from 0 at its limit to ½ in the
middle, so that floats resolve both limits. An interval is a side, two values of u, and a rule.

When a limit moves, the nodes within its *zone* of u stretch with it, as a pole there needs. The
zone ends before any jump of f, which would move through those nodes unseen by their derivatives.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre

from probad.engine.rules.expansions import increment
from probad.engine.runtime.solver_failures import Failure
from probad.solvers import _adaptive
from probad.solvers._common import as_number, report
from probad.solvers._error_norms import INTERVAL_ERRORS
from probad.special._core.implicit import stop_gradient

# The rules. The first has nodes on both ends, so that no jump or peak hides between two intervals.
# The second has none at 0. Each that gives no finite result yields to the next.
_LOBATTO, _RADAU, _GAUSS, _EXTRAPOLATED = range(4)
_POINTS = 20
_PANELS = 4  # of an extrapolation, each half as wide as the last
_NEAR_LIMIT = 2.0**-10  # the u below which a pole is extrapolated
_PROBE = 1e-6  # a value of u
_MOST_INTERVALS = 4000
_MOST_SEARCHED = 1000  # intervals, while f is 0 at every node
_SIDE, _LEFT, _RIGHT, _RULE, _ZONE = range(5)  # the entries that describe an interval


def _rules() -> tuple[Any, Any]:
    """Return each rule's nodes, and its weights for the integral and for two estimates of error."""
    last, before, third = np.eye(_POINTS + 1)[:-4:-1]
    nodes = np.array([legendre.legroots(x).real for x in (last - third, last - before, last)])
    nodes[_LOBATTO, 0], nodes[: _RADAU + 1, -1] = -1.0, 1.0
    # The interpolating polynomial's first coefficient is its integral, and the last are errors.
    weights = np.linalg.inv(legendre.legvander(nodes, _POINTS - 1))[:, [0, -2, -1]]
    return (nodes + 1) / 2, np.ascontiguousarray(weights)


_NODES, _WEIGHTS = _rules()
# The weights that extrapolate Radau's nodes to the open end.
_AT_LIMIT = (-1.0) ** np.arange(_POINTS) @ np.linalg.inv(
    legendre.legvander(2 * _NODES[_RADAU] - 1, _POINTS - 1)
)


class Range(NamedTuple):
    lower: float
    upper: float
    rtol: float


def integral(integrand: Any, lower: float, upper: float, rtol: float) -> float:
    if lower == upper and abs(lower) == math.inf:
        return 0.0
    is_reversed = upper < lower
    limits = Range(upper if is_reversed else lower, lower if is_reversed else upper, rtol)
    result = _adaptive.adaptively(integrand, limits, _solve, _replay)
    return -result if is_reversed else result


def _place(own: float, other: float, direction: float, u: float) -> tuple[float, float]:
    """Return x and |dx/du| on the side of the limit `own`, from which x moves in `direction`."""
    finite = own if abs(own) < math.inf else other
    scale = max(1.0, 1e-6 * abs(finite))
    if abs(own) < math.inf and abs(other) < math.inf:
        return own + u * (other - own), abs(other - own)
    if abs(own) < math.inf:
        return own + direction * scale * u / (1 - u), scale / (1 - u) ** 2
    if abs(other) < math.inf:
        return other - direction * scale * (1 - u) / u, scale / u / u
    return -direction * (0.5 - u) / u, 0.5 / u / u


def _estimates(
    integrand: Any, limits: Range, interval: Any, with_errors: bool
) -> tuple[float, float, float]:
    """Return the integral over an interval, and two estimates of its error."""
    args, f = integrand
    left, right, rule, zone = (
        interval[_LEFT],
        interval[_RIGHT],
        int(interval[_RULE]),
        interval[_ZONE],
    )
    is_upper = interval[_SIDE] > 0
    limit, direction = (limits.upper, -1.0) if is_upper else (limits.lower, 1.0)
    own, other = stop_gradient(limit), stop_gradient(limits.lower if is_upper else limits.upper)
    shift = increment(limit) if right <= zone and abs(own) < math.inf else 0.0
    # One more node, far nearer to a finite limit, shows a jump or a peak that the others miss.
    unseen = right * _NODES[_RADAU, 0]
    has_probe = with_errors and rule == _RADAU and unseen > _PROBE and abs(own) < math.inf
    panels, first, second, surprise, gross = np.empty(_PANELS), 0.0, 0.0, 0.0, 0.0
    count, rule = (_PANELS, _LOBATTO) if rule == _EXTRAPOLATED else (1, rule)
    for panel in range(count):
        if count > 1:
            right = left if panel else right
            left = right / 2
        total = 0.0
        for k in range(_POINTS + has_probe):
            u = left + (right - left) * _NODES[rule, k] if k < _POINTS else _PROBE
            x, slope = _place(own, other, direction, u)
            value = as_number(f(x + (1 - u / zone) * shift, *args))
            term = value * ((right - left) * (slope - direction / zone * shift))
            if k < _POINTS:
                total += _WEIGHTS[rule, 0, k] * term
                first += _WEIGHTS[rule, 1, k] * term
                second += _WEIGHTS[rule, 2, k] * term
                surprise, gross = surprise - _AT_LIMIT[k] * term, max(gross, abs(term))
            elif abs(surprise + term) > 0.01 * gross:  # less may be rounding, as in 0 / 0
                second += (surprise + term) * _NODES[_RADAU, 0] if abs(term) < math.inf else 0.0
        panels[panel] = total
    if count == 1:
        return panels[0], first, second
    total, error = _extrapolated(panels)
    return total, error, first + second


def _extrapolated(panels: Any) -> tuple[float, float]:
    """Sum the series that begins with these terms, if they fall as those of a pole do, or give NaN.

    Aitken's method removes the power law, and Richardson's the next power.
    """
    partial = geometric = better = error = 0.0
    for k in range(_PANELS - 1):
        ratio = panels[k + 1] / panels[k]
        if not 0.55 < ratio < 1 - 1e-6:
            return math.nan, math.nan
        partial += panels[k]
        geometric, before = partial + panels[k + 1] / (1 - ratio), geometric
        better, before = geometric + (geometric - before) * ratio / (2 - ratio), better
        error = (better - before) / (1 - ratio)
    return better, error


def _solve(integrand: Any, limits: Range, log: int) -> float:
    tolerances = _adaptive.tolerances((limits.lower, limits.upper, integrand), limits.rtol, 0.0)
    is_empty = limits.lower == limits.upper
    intervals, estimates = _first_intervals(limits), np.empty((0, 4))
    sources = np.full(len(intervals), -1)
    while len(intervals) <= _MOST_INTERVALS:
        count, known = len(intervals), estimates
        estimates, shares = np.empty((count, 4)), np.empty(count + 1)
        for k in range(count):
            estimates[k, 3] = log != _adaptive.NO_LOG and _is_beside_limit(limits, intervals[k])
            for column in range(3 if sources[k] >= 0 else 0):
                estimates[k, column] = known[sources[k], column]
            if sources[k] < 0 and not _evaluate(integrand, limits, intervals[k], estimates[k]):
                if is_empty:  # at a pole
                    return 0.0
                report(Failure.INTEGRAND)
                return math.nan
        INTERVAL_ERRORS(0, shares, estimates, tolerances)
        intervals, sources = _adaptive.as_constant(_next_intervals, intervals, shares, is_empty)
        if len(intervals) == count and sources.min() >= 0:
            total = 0.0
            for k in range(count):
                own, total = intervals[k], total + estimates[k, 0]
                _adaptive.record(log, (own[_SIDE], own[_LEFT], own[_RIGHT], own[_RULE], own[_ZONE]))
            return total
        if not len(intervals):
            break
    report(Failure.QUADRATURE_LIMIT)
    return math.nan


def _is_beside_limit(limits: Range, interval: Any) -> bool:
    """Return whether to ignore an interval's error in the direction that moves all f's inputs.

    One of those may be the limit itself, and then that direction moves a pole into the range.
    """
    limit = limits.upper if interval[_SIDE] else limits.lower
    span = limits.upper - limits.lower
    rounded = 2.0**-17 * abs(limit) / (span if span < math.inf else 1.0)
    return interval[_RIGHT] <= (
        min(rounded, _NEAR_LIMIT) if 2.0**-34 < rounded < math.inf else 2.0**-34
    )


def _evaluate(integrand: Any, limits: Range, interval: Any, estimates: Any) -> bool:
    """Fill in an interval's estimates by the first rule that gives finite ones, if any does."""
    while True:
        mark = _adaptive.mark()
        estimates[0], estimates[1], estimates[2] = _estimates(integrand, limits, interval, True)
        _adaptive.release(mark)
        is_finite = abs(estimates[0]) < math.inf
        if is_finite or interval[_RULE] == _GAUSS:
            return is_finite
        interval[_RULE] = _RADAU if interval[_RULE] == _EXTRAPOLATED else _GAUSS


def _replay(integrand: Any, limits: Range, log: Any) -> float:
    total = 0.0 if len(log) or limits.lower == limits.upper else math.nan
    for k in range(len(log) // 5):
        total += _estimates(integrand, limits, log[5 * k : 5 * k + 5], False)[0]
    return total


def _describe(interval: Any, side: float, left: float, right: float, zone: float) -> None:
    rule = _LOBATTO if left else _EXTRAPOLATED if right <= _NEAR_LIMIT else _RADAU
    interval[_SIDE], interval[_LEFT], interval[_RIGHT] = side, left, right
    interval[_RULE], interval[_ZONE] = rule, zone


def _first_intervals(limits: Range) -> Any:
    """Cut each side in four, or for an infinite range in eight that halve towards its limit."""
    is_finite = limits.upper - limits.lower < math.inf
    count = 4 if is_finite else 8
    intervals = np.empty((2 * count, 5))
    for side in range(2):
        left = 0.0
        for k in range(count):
            right = (k + 1) / 8 if is_finite else 1 / (1 << (count - k))
            _describe(intervals[side * count + k], side, left, right, 0.5)
            left = right
    return intervals


def _next_intervals(intervals: Any, shares: Any, is_empty: bool) -> tuple[Any, Any]:
    """Bisect the intervals of largest error, and give the old index of each that is unchanged.

    With none changed the integral is done, and with none left it has failed.
    """
    count = len(intervals)
    is_searching = not (shares[count] or is_empty) and count < _MOST_SEARCHED
    total, largest, zones = 0.0, 0.0, np.ones(2)
    for k in range(count):
        total, largest = total + shares[k], max(largest, shares[k])
        side, left, right = int(intervals[k, _SIDE]), intervals[k, _LEFT], intervals[k, _RIGHT]
        zones[side] = min(zones[side], intervals[k, _ZONE])
        while right - left < left / 64 and zones[side] > left:  # f may jump here
            zones[side] /= 2
    result, sources, size = np.empty((8 * count, 5)), np.empty(8 * count, np.int64), 0
    for k in range(count):
        side, left, right = intervals[k, _SIDE], intervals[k, _LEFT], intervals[k, _RIGHT]
        zone, cuts = zones[int(side)], 0
        if is_searching or (total > 1 and shares[k] > max(0.5 / count, 0.01 * largest)):
            cuts = 7 if is_searching and left == 0 else 1
            if right - left < 1e-15 * right or right < 1e-290:
                return result[:0], sources[:0]
        for piece in range(cuts + 1):
            end = left + (right - left) / (1 << (cuts - piece))
            _describe(result[size], side, result[size - 1, _RIGHT] if piece else left, end, zone)
            is_same = not cuts and (zone == intervals[k, _ZONE] or left >= intervals[k, _ZONE])
            sources[size] = k if is_same else -1
            result[size, _RULE] = intervals[k, _RULE] if is_same else result[size, _RULE]
            size += 1
    return result[:size], sources[:size]
