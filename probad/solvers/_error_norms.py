"""Operations that compare error estimates with their tolerances, in every component of a jet.

Their last argument is that of `_adaptive.tolerances`. A derivative that is not finite is ignored,
so that the value is still found.
"""

import math

from probad.engine.matrices import jets
from probad.engine.matrices.dense import entry
from probad.engine.matrices.jets import Call, MatrixJet, component
from probad.engine.rules.operations import MatrixOperation

_RTOL, _ATOL, _UNIT = range(3)
_TINY = 1e-300


def _size(a: MatrixJet, k: int, i: int, j: int) -> float:
    own = component(a, k)
    return abs(entry(own, i, j)[0]) if own.address else 0.0


def _unit(tolerances: MatrixJet, k: int) -> float:
    """Return the factor for an absolute tolerance, which is less than 1 for a small tangent."""
    size = _size(tolerances, k, _UNIT, 0)
    return size if 0 < size < 1 else 1.0


def step_error(call: Call) -> None:
    """Give the largest ratio of a step's error to its tolerance, for the value and for tangents.

    The step's first row is the new state, and its second an error estimate. A third is of a lower
    order, and is used as Dormand and Prince do.
    """
    worst = component(jets.output(call, 0), 0)
    step, old, tolerances = jets.argument(call, 1), jets.argument(call, 2), jets.argument(call, 3)
    rtol, atol = _size(tolerances, 0, _RTOL, 0), _size(tolerances, 0, _ATOL, 0)
    for k in range(call.components):
        floor, error, coarse = atol * _unit(tolerances, k) + _TINY, 0.0, 0.0
        for i in range(step.columns):
            size = _size(step, k, 0, i)
            scale = floor + rtol * max(size, _size(old, k, i, 0))
            ratio = _size(step, k, 1, i) / scale
            if size < math.inf and ratio < math.inf:
                error = max(error, ratio)
                coarse = max(coarse, _size(step, k, 2, i) / scale if step.rows > 2 else 0.0)
            elif k == 0:
                error = math.inf
        if 0 < error < math.inf and coarse < math.inf:
            error /= math.sqrt(1.0 + (coarse / error) ** 2)
        own = entry(worst, min(k, 1), 0)
        own[0] = max(own[0], error)


def interval_errors(call: Call) -> None:
    """Give each interval's share of the tolerance for a sum, from its value and two estimates.

    One more entry says whether anything was not 0. If an interval has a fourth entry that is not 0,
    its tangents in the innermost sweep are ignored.
    """
    shares = component(jets.output(call, 0), 0)
    intervals, tolerances = jets.argument(call, 1), jets.argument(call, 2)
    rtol, floor = _size(tolerances, 0, _RTOL, 0), 0.0
    for k in range(call.components):
        values, total, gross = component(intervals, k), 0.0, 0.0
        is_innermost = 2 * k >= call.components
        for i in range(intervals.rows if values.address else 0):
            if not (is_innermost and _size(intervals, 0, i, 3)):
                total += entry(values, i, 0)[0]
                gross += abs(entry(values, i, 0)[0])
        # An integral that cancels is known only to a fraction of the integral of its magnitude.
        scale = max(
            rtol * abs(total), max(1e-4 * rtol, 1e-14) * gross, floor * _unit(tolerances, k), _TINY
        )
        floor = floor if k else rtol * gross
        for i in range(intervals.rows if gross < math.inf else 0):
            share = (_size(intervals, k, i, 1) + _size(intervals, k, i, 2)) / scale
            own = entry(shares, i, 0)
            if share > own[0] and not (is_innermost and _size(intervals, 0, i, 3)):
                own[0] = share
        if gross > 0:
            entry(shares, intervals.rows, 0)[0] = 1.0


STEP_ERROR, INTERVAL_ERRORS = MatrixOperation(step_error), MatrixOperation(interval_errors)
