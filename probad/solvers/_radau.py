"""A step of the implicit Radau IIA method of order 9, for stiff systems.

Newton's method finds the stages as constants, and the implicit function theorem gives their
derivatives. So those are what the method would give for the equations of sensitivity.
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from probad.engine.matrices.solves import GENERAL_SOLVE
from probad.engine.rules import arena
from probad.engine.rules.expansions import as_constant, highest_order
from probad.solvers._ode import Control, OdeSystem, rate
from probad.solvers._roots import jacobian, refined

_STAGES = 5
POWER = _STAGES + 1.0
_MOST_ITERATIONS = 12


def _tableau() -> tuple[Any, Any, float, Any]:
    """Return the nodes, the matrix, its real eigenvalue, and the weights of the slope at 0."""
    nodes: Any = (1 + legendre.legroots([0] * (_STAGES - 1) + [-1, 1]).real) / 2
    nodes[-1] = 1.0
    # The collocation polynomial, in a basis of Legendre's that is made to vanish at 0.
    basis = np.eye(_STAGES + 1)[:, 1:]
    values = legendre.legval(2 * nodes - 1, basis) - legendre.legval([-1.0], basis)
    slopes = 2 * legendre.legval(2 * np.append(nodes, 0.0) - 1, legendre.legder(basis))
    differentiation = np.linalg.solve(values, slopes).T
    matrix = np.linalg.inv(differentiation[:-1])
    real = min(np.linalg.eigvals(matrix), key=lambda each: abs(each.imag)).real
    return nodes, np.ascontiguousarray(matrix), float(real), differentiation[-1].copy()


_NODES, _MATRIX, _GAMMA, _SLOPE_AT_START = _tableau()


def step(system: OdeSystem, t: float, y: Any, h: float, control: Control, with_errors: bool) -> Any:
    """Return the new state, and below it Hairer and Wanner's error estimate. NaN is a failure."""
    size = len(y)
    found, inverse, damping = as_constant(
        _stages, system, t, y, h, control.rtol, control.atol, with_errors
    )
    stages = refined(found, inverse, (system, t, y, h), _residual)
    result = np.zeros((2 if with_errors else 1, size))
    for i in range(size):
        result[0, i] = y[i] + stages[(_STAGES - 1) * size + i]
    if with_errors:
        rates = rate(system, t, y.copy())
        for j in range(size):
            defect = h * rates[j]
            for stage in range(_STAGES):
                defect -= _SLOPE_AT_START[stage] * stages[stage * size + j]
            for i in range(size):
                result[1, i] += damping[i, j] * (_GAMMA * defect)
    return result


def _state_at(y: Any, stages: Any, stage: int) -> Any:
    point = np.empty(len(y))
    for i in range(len(y)):
        point[i] = y[i] + stages[stage * len(y) + i]
    return point


def _residual(stages: Any, given: Any) -> Any:
    system, t, y, h = given
    size, residual = len(y), np.empty(len(stages))
    changes = np.empty((size, _STAGES))
    for stage in range(_STAGES):
        rates = rate(system, t + _NODES[stage] * h, _state_at(y, stages, stage))
        for i in range(size):
            changes[i, stage] = h * rates[i]
    for stage in range(_STAGES):
        for i in range(size):
            total = stages[stage * size + i]
            for other in range(_STAGES):
                total -= _MATRIX[stage, other] * changes[i, other]
            residual[stage * size + i] = total
    return residual


def _stages(
    system: OdeSystem, t: float, y: Any, h: float, rtol: float, atol: float, with_errors: bool
) -> tuple[Any, Any, Any]:
    """Return each stage's change of y, the inverse Jacobian of their residual, and (I − γhJ)⁻¹."""
    size, count = len(y), _STAGES * len(y)
    stages, change = np.zeros(count), np.empty(count)
    matrix, shifted, error = np.empty((count, count)), np.empty((size, size)), math.inf
    for iteration in range(_MOST_ITERATIONS):
        mark = arena.mark()
        _linearise(system, t, y, h, stages, matrix, shifted)
        GENERAL_SOLVE(0, change, matrix, _residual(stages, (system, t, y, h)))
        arena.release(mark)
        before, error, is_exact = error, 0.0, True
        for k in range(count):
            stages[k] -= change[k]
            scale = max(abs(y[k % size]), abs(y[k % size] + stages[k]))
            ratio = abs(change[k]) / (atol + rtol * scale + 1e-300)
            error = max(error, ratio) if ratio == ratio else math.inf
            is_exact &= abs(change[k]) <= 0.01 * rtol * scale
        # A derivative needs the Jacobian at the solution itself, even in entries below atol.
        is_done = error <= 1 and (is_exact or error > before / 4 or not highest_order())
        if is_done or error == math.inf or (iteration > 1 and error > max(before, 1.0)):
            break
    for k in range(count if error > 1 else 0):
        stages[k] = math.nan
    return (
        stages,
        _inverse(matrix) if highest_order() else matrix,
        _inverse(shifted) if with_errors else shifted,
    )


def _linearise(
    system: OdeSystem, t: float, y: Any, h: float, stages: Any, matrix: Any, shifted: Any
) -> None:
    size = len(y)
    for stage in range(_STAGES):
        given = system, t + _NODES[stage] * h
        slopes = jacobian(_state_at(y, stages, stage), given, _rate_at)
        for i in range(size):
            for j in range(size):
                slope = h * slopes[i, j] if abs(slopes[i, j]) < math.inf else 0.0
                shifted[i, j] = (i == j) - _GAMMA * slope
                for row in range(_STAGES):
                    matrix[row * size + i, stage * size + j] = (row == stage and i == j) - _MATRIX[
                        row, stage
                    ] * slope


def _rate_at(y: Any, given: Any) -> Any:
    return rate(given[0], given[1], y.copy())


def _inverse(matrix: Any) -> Any:
    """Invert by LAPACK at any size, since inline loops would be slow to compile."""
    inverse = np.empty(matrix.shape)
    GENERAL_SOLVE(0, inverse, matrix, np.eye(len(matrix)))
    return inverse
