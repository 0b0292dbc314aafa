"""Damped Newton steps to the maximum of a well-behaved function, in loops that can be compiled.

In a small fit, Python's share of a step would cost several times the pass over the data. This
search cannot tell why it fails, so the caller then turns to `newton`, whose test of convergence
it shares. A step moves the logarithm of the gap to a limit, or the logit between two.
"""

import math
from typing import Any

import numpy as np

from probad._typing import Array
from probad.optim.newton import is_near_minimum, is_noise

GOING, CONVERGED, GAVE_UP = 0.0, 1.0, 2.0

# The state is some numbers, then vectors, then matrices. The caller reads and sets the first few.
OUTCOME, TRIAL_VALUE, _DIM, _STRIDE, VALUE, _DISTANCE, _SHARE, _IS_NEWTON, TRIAL = range(9)
_TRIAL, _BEST, _LOWER, _UPPER, _STEP, _SLOPES, _SCALE, _VECTORS = range(8)

_LEAST_SHIFT = 0.05  # of the diagonal
_MOST_SHIFT = 100.0


def first_state(start: Array, lower: Array, upper: Array, stride: float) -> Array:
    """No step will change the gap to a limit by more than `stride` e-folds."""
    dim, numbers = start.size, (GOING, 0.0, start.size, stride, -math.inf, 0.0, 0.0, 0.0)
    return np.concatenate([numbers, start, start, lower, upper, np.zeros(3 * dim * (1 + dim))])


def advance(state: Any, gradient: Any, hessian: Any) -> int:
    """Take in the derivatives at the trial point, the Hessian being flat, and set the next one.

    On convergence the trial point and `VALUE` are those of the maximum.
    """
    dim = int(state[_DIM])
    if not _is_higher(state, gradient, hessian, dim):
        state[_SHARE], state[_IS_NEWTON] = 0.25 * state[_SHARE], 0.0
        state[OUTCOME] = GOING if state[_SHARE] else GAVE_UP
        return _move(state, dim)
    state[VALUE], previous = state[TRIAL_VALUE], state[_DISTANCE]
    change = _curvature_change(state, dim) if state[_IS_NEWTON] else math.inf
    for i in range(dim):
        state[_at(_BEST, i, dim)] = state[_at(_TRIAL, i, dim)]
        state[_at(_SCALE, i, dim)] = math.sqrt(abs(state[_entry(0, i, i, dim)]))
    shift = 0.0
    while shift < _MOST_SHIFT and not _factorise(state, dim, shift):
        shift = max(2 * shift, _LEAST_SHIFT)
    if shift >= _MOST_SHIFT or (shift and not _factorise(state, dim, 2 * shift)):
        state[OUTCOME] = GAVE_UP
        return 0
    state[_DISTANCE], longest = _solve(state, dim), 0.0
    for i in range(dim):
        if math.isfinite(state[_at(_LOWER, i, dim)]) or math.isfinite(state[_at(_UPPER, i, dim)]):
            longest = max(longest, abs(state[_at(_STEP, i, dim)]))
    state[_SHARE] = state[_STRIDE] / longest if longest > state[_STRIDE] else 1.0
    state[_IS_NEWTON] = 1.0 if shift == 0.0 and state[_SHARE] == 1.0 else 0.0
    if state[_IS_NEWTON] and is_near_minimum(state[_DISTANCE], previous, change):
        state[OUTCOME], state[VALUE] = CONVERGED, state[VALUE] + 0.5 * state[_DISTANCE] ** 2
    return _move(state, dim)


def _at(vector: int, i: int, dim: int) -> int:
    return TRIAL + vector * dim + i


def _entry(matrix: int, i: int, j: int, dim: int) -> int:
    """Matrix 0 is minus the Hessian in the steps' coordinates, 1 its scaled factor, 2 spare."""
    return _at(_VECTORS + matrix * dim + i, j, dim)


def _gaps(state: Any, vector: int, i: int, dim: int) -> tuple[float, float]:
    x = state[_at(vector, i, dim)]
    return x - state[_at(_LOWER, i, dim)], state[_at(_UPPER, i, dim)] - x


def _slope_and_bend(below: float, above: float) -> tuple[float, float]:
    """The first two derivatives of an entry in its step."""
    if above == math.inf:
        return (1.0, 0.0) if below == math.inf else (below, below)
    if below == math.inf:
        return above, -above
    slope = below * (above / (below + above))
    return slope, slope * (above - below) / (below + above)


def _is_higher(state: Any, gradient: Any, hessian: Any, dim: int) -> bool:
    """If so, the derivatives have been carried over to the steps' coordinates."""
    gain, total = state[TRIAL_VALUE] - state[VALUE], state[TRIAL_VALUE]
    if not (gain > 0 or (state[_IS_NEWTON] and is_noise(0.5 * state[_DISTANCE] ** 2, gain, total))):
        return False
    for i in range(dim):
        slope, bend = _slope_and_bend(*_gaps(state, _TRIAL, i, dim))
        state[_at(_SLOPES, i, dim)] = slope * gradient[i]
        for j in range(dim):
            entry = slope * _slope_and_bend(*_gaps(state, _TRIAL, j, dim))[0] * hessian[i * dim + j]
            state[_entry(0, i, j, dim)] = entry = -entry - (bend * gradient[i] if i == j else 0.0)
            total += entry
    return math.isfinite(total)


def _factorise(state: Any, dim: int, shift: float) -> bool:
    """Cholesky's method, which fails unless the shifted matrix is positive definite."""
    for i in range(dim):
        for j in range(i + 1):
            rest = _scaled(state, i, j, dim) + (shift if i == j else 0.0)
            for k in range(j):
                rest -= state[_entry(1, i, k, dim)] * state[_entry(1, j, k, dim)]
            if i == j and not rest > 0:
                return False
            pivot = math.sqrt(rest) if i == j else state[_entry(1, j, j, dim)]
            state[_entry(1, i, j, dim)] = rest / pivot
    return True


def _scaled(state: Any, i: int, j: int, dim: int) -> float:
    return state[_entry(0, i, j, dim)] / state[_at(_SCALE, i, dim)] / state[_at(_SCALE, j, dim)]


def _whiten(state: Any, first: int, step: int, dim: int) -> float:
    """Solve in place with the factor, for a vector with such places. Returns its squared length."""
    total = 0.0
    for i in range(dim):
        rest = state[first + i * step]
        for k in range(i):
            rest -= state[_entry(1, i, k, dim)] * state[first + k * step]
        state[first + i * step] = rest = rest / state[_entry(1, i, i, dim)]
        total += rest * rest
    return total


def _solve(state: Any, dim: int) -> float:
    """Set the step, and return its length in standard errors."""
    step = _at(_STEP, 0, dim)
    for i in range(dim):
        state[step + i] = state[_at(_SLOPES, i, dim)] / state[_at(_SCALE, i, dim)]
    distance = math.sqrt(_whiten(state, step, 1, dim))
    for i in range(dim - 1, -1, -1):
        for k in range(i + 1, dim):
            state[step + i] -= state[_entry(1, k, i, dim)] * state[step + k]
        state[step + i] /= state[_entry(1, i, i, dim)]
    for i in range(dim):
        state[step + i] /= state[_at(_SCALE, i, dim)]
    return distance


def _curvature_change(state: Any, dim: int) -> float:
    """How far the new matrix is from the identity, in the coordinates that whiten the last."""
    for i in range(dim):
        for j in range(dim):
            state[_entry(2, i, j, dim)] = _scaled(state, i, j, dim)
        _whiten(state, _entry(2, i, 0, dim), 1, dim)
    total = 0.0
    for j in range(dim):
        _whiten(state, _entry(2, 0, j, dim), dim, dim)
        for i in range(dim):
            total += (state[_entry(2, i, j, dim)] - (1.0 if i == j else 0.0)) ** 2
    return math.sqrt(total)


def _move(state: Any, dim: int) -> int:
    """Changes are added to the best point, which keeps its digits within generous limits."""
    for i in range(dim):
        (below, above), step = (
            _gaps(state, _BEST, i, dim),
            state[_SHARE] * state[_at(_STEP, i, dim)],
        )
        if above == math.inf:
            change = step if below == math.inf else below * math.expm1(step)
        elif below == math.inf:
            change = -above * math.expm1(-step)
        else:
            change = below * math.expm1(step) * (above / (above + below * math.exp(step)))
        state[_at(_TRIAL, i, dim)] = state[_at(_BEST, i, dim)] + change
    return 0
