"""Damped Newton maximisation of a well-behaved function, in loops that can be compiled.

In a small fit, Python's share of a step would cost several times the pass over the data. This
search cannot tell why it fails, so the caller then turns to `newton`. Steps are taken in the
unconstrained coordinates of `bounds`.
"""

import math
from typing import Any

import numpy as np

from probad._typing import Array
from probad.optim.bounds import after_step, derivatives_at
from probad.optim.status import Status
from probad.optim.stopping import is_near_minimum, is_noise

RUNNING, CONVERGED, STALLED = 0.0, float(Status.CONVERGED.value), float(Status.STALLED.value)

# The state is one array: numbers, then vectors, then matrices. The public names are the caller's.
STATUS, TRIAL_VALUE, _DIM, _MAX_STEP, VALUE, _DISTANCE, _DAMPING, _IS_NEWTON, TRIAL = range(9)
_TRIAL, _BEST, _LOWER, _UPPER, _STEP, _GRADIENT, _SCALE, _VECTORS = range(8)

# Multiples of the diagonal that are added to make the Hessian definite, as in Levenberg–Marquardt.
_LEAST_SHIFT, _MOST_SHIFT = 0.05, 100.0


def first_state(start: Array, lower: Array, upper: Array, max_log_step: float) -> Array:
    """Return the initial state. No step in a bounded variable's u will exceed `max_log_step`."""
    dim, numbers = start.size, (RUNNING, 0.0, start.size, max_log_step, -math.inf, 0.0, 0.0, 0.0)
    known = [*numbers, *start.tolist() * 2, *lower.tolist(), *upper.tolist()]
    state = np.zeros(len(known) + 3 * dim * (1 + dim))
    state[: len(known)] = known
    return state


def advance(state: Any, gradient: Any, hessian: Any) -> int:
    """Take the gradient and the flattened Hessian at the trial point, and set the next point.

    On convergence the trial point and `VALUE` are those of the maximum.
    """
    dim = int(state[_DIM])
    if not _accept(state, gradient, hessian, dim):
        state[_DAMPING], state[_IS_NEWTON] = 0.25 * state[_DAMPING], 0.0
        state[STATUS] = RUNNING if state[_DAMPING] else STALLED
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
        state[STATUS] = STALLED
        return 0
    state[_DISTANCE], longest = _solve(state, dim), 0.0
    for i in range(dim):
        if math.isfinite(state[_at(_LOWER, i, dim)]) or math.isfinite(state[_at(_UPPER, i, dim)]):
            longest = max(longest, abs(state[_at(_STEP, i, dim)]))
    state[_DAMPING] = state[_MAX_STEP] / longest if longest > state[_MAX_STEP] else 1.0
    state[_IS_NEWTON] = 1.0 if shift == 0.0 and state[_DAMPING] == 1.0 else 0.0
    if state[_IS_NEWTON] and is_near_minimum(state[_DISTANCE], previous, change):
        state[STATUS], state[VALUE] = CONVERGED, state[VALUE] + _predicted_gain(state)
    return _move(state, dim)


def _at(vector: int, i: int, dim: int) -> int:
    return TRIAL + vector * dim + i


def _entry(matrix: int, i: int, j: int, dim: int) -> int:
    """Index matrix 0 (minus the Hessian in u), 1 (its scaled Cholesky factor) or 2 (scratch)."""
    return _at(_VECTORS + matrix * dim + i, j, dim)


def _predicted_gain(state: Any) -> float:
    return 0.5 * (state[_DISTANCE] * state[_DISTANCE])  # Python may round a power differently


def _derivatives(state: Any, i: int, dim: int) -> tuple[float, float]:
    lower, upper = state[_at(_LOWER, i, dim)], state[_at(_UPPER, i, dim)]
    return derivatives_at(state[_at(_TRIAL, i, dim)], lower, upper)


def _accept(state: Any, gradient: Any, hessian: Any, dim: int) -> bool:
    """Tell whether the trial point is accepted, and if so store its derivatives in u."""
    gain, total = state[TRIAL_VALUE] - state[VALUE], state[TRIAL_VALUE]
    if not (gain > 0 or (state[_IS_NEWTON] and is_noise(_predicted_gain(state), gain, total))):
        return False
    for i in range(dim):
        first, second = _derivatives(state, i, dim)
        state[_at(_GRADIENT, i, dim)] = first * gradient[i]
        for j in range(dim):
            entry = first * _derivatives(state, j, dim)[0] * hessian[i * dim + j]
            state[_entry(0, i, j, dim)] = entry = -entry - (second * gradient[i] if i == j else 0)
            total += entry
    return math.isfinite(total)


def _factorise(state: Any, dim: int, shift: float) -> bool:
    """Compute the Cholesky factor, and tell whether the shifted matrix is positive definite."""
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
    """Forward-substitute a strided vector in place, and return its squared length."""
    total = 0.0
    for i in range(dim):
        rest = state[first + i * step]
        for k in range(i):
            rest -= state[_entry(1, i, k, dim)] * state[first + k * step]
        state[first + i * step] = rest = rest / state[_entry(1, i, i, dim)]
        total += rest * rest
    return total


def _solve(state: Any, dim: int) -> float:
    """Set the Newton step, and return the Newton decrement."""
    step = _at(_STEP, 0, dim)
    for i in range(dim):
        state[step + i] = state[_at(_GRADIENT, i, dim)] / state[_at(_SCALE, i, dim)]
    distance = math.sqrt(_whiten(state, step, 1, dim))
    for i in range(dim - 1, -1, -1):
        for k in range(i + 1, dim):
            state[step + i] -= state[_entry(1, k, i, dim)] * state[step + k]
        state[step + i] /= state[_entry(1, i, i, dim)]
    for i in range(dim):
        state[step + i] /= state[_at(_SCALE, i, dim)]
    return distance


def _curvature_change(state: Any, dim: int) -> float:
    """Return how far the new Hessian is from the identity, in coordinates that whiten the last."""
    for i in range(dim):
        for j in range(dim):
            state[_entry(2, i, j, dim)] = _scaled(state, i, j, dim)
        _whiten(state, _entry(2, i, 0, dim), 1, dim)
    total = 0.0
    for j in range(dim):
        _whiten(state, _entry(2, 0, j, dim), dim, dim)
        for i in range(dim):
            gap = state[_entry(2, i, j, dim)] - (1.0 if i == j else 0.0)
            total += gap * gap
    return math.sqrt(total)


def _move(state: Any, dim: int) -> int:
    """Set the trial point to the best one plus the damped step."""
    for i in range(dim):
        lower, upper = state[_at(_LOWER, i, dim)], state[_at(_UPPER, i, dim)]
        step = state[_DAMPING] * state[_at(_STEP, i, dim)]
        state[_at(_TRIAL, i, dim)] = after_step(state[_at(_BEST, i, dim)], step, lower, upper)
    return 0
