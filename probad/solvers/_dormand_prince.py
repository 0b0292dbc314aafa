"""A step of Dormand and Prince's explicit method of order 8."""

from typing import Any

import numpy as np
from scipy.integrate import DOP853

from probad.solvers._ode import Control, OdeSystem, rate

POWER = 8.0

_STAGES = DOP853.n_stages
_MATRIX, _NODES = DOP853.A.copy(), DOP853.C.copy()
_WEIGHTS = np.array([DOP853.B, DOP853.E5[:_STAGES], 0.1 * DOP853.E3[:_STAGES]])


def step(system: OdeSystem, t: float, y: Any, h: float, control: Control, with_errors: bool) -> Any:
    """Return the new state, and below it error estimates of orders 5 and 3."""
    size = len(y)
    changes = np.empty((size, _STAGES))
    for stage in range(_STAGES):
        point = np.empty(size)
        for i in range(size):
            total = 0.0
            for j in range(stage):
                total += _MATRIX[stage, j] * changes[i, j]
            point[i] = y[i] + total
        rates = rate(system, t + _NODES[stage] * h, point)
        for i in range(size):
            changes[i, stage] = h * rates[i]
    result = np.empty((3 if with_errors else 1, size))
    for row in range(len(result)):
        for i in range(size):
            total = 0.0
            for j in range(_STAGES):
                total += _WEIGHTS[row, j] * changes[i, j]
            result[row, i] = total if row else y[i] + total
    return result
