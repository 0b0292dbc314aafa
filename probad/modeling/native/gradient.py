"""The log-density of the unconstrained vector and its gradient, compiled once for all models.

It includes the log-Jacobian, and reads the density's terms from tables that `NativeDensity` fills.
"""

import math
from typing import Any

import numpy as np
from numba import types

from probad._typing import Array
from probad.backends.native_sum import SUM, run_sum
from probad.engine.runtime.interrupts import raise_if_signalled
from probad.engine.runtime.pointers import doubles_at, jit_without_runtime, record_at, words_at
from probad.optim.bounds import constrain_one

_FIELDS = (
    *("status", "dim", "size", "term_count", "block_count"),
    *("terms", "blocks"),  # tables of TERM and BLOCK
    *("lower", "upper", "positions"),  # for each coordinate
    *("coordinates", "derivatives"),  # x, and its derivative in u
    *("theta", "theta_gradient"),  # for each entry
)
DENSITY = np.dtype([*((name, np.int64) for name in _FIELDS), ("constant", np.float64)])
TERM = np.dtype([(name, np.int64) for name in ("sum", "entries")] + [("factor", np.float64)])
BLOCK = np.dtype([(name, np.int64) for name in ("sum", "first_free", "free_size", "first_entry")])

_TERM_BYTES, _BLOCK_BYTES = TERM.itemsize, BLOCK.itemsize


def value_and_gradient(address: int, u_address: int, gradient_address: int, floor: float) -> float:
    """Return the log-density at u, and write its gradient. An exception sets the record's status.

    A NaN gradient is computed again with strong zeros, unless the value is below `floor`.
    """
    density, value = record_at(address, DENSITY), math.nan
    u, gradient = doubles_at(u_address), doubles_at(gradient_address)
    for attempt in range(2):
        value = _constrain(density, u, gradient)
        if not math.isfinite(value):
            break
        value += _add_terms(density, attempt > 0)
        if value < floor or not math.isfinite(value) or _pull_back(density, gradient, attempt > 0):
            break
    return value


def value_and_gradient_types() -> tuple[types.Type, ...]:
    return types.int64, types.int64, types.int64, types.float64


def constrain_rows(address: int, u_address: int, scratch_address: int, out: Array) -> None:
    """Fill each row of `out` with the theta of one unconstrained vector."""
    density = record_at(address, DENSITY)
    theta = doubles_at(density.theta)
    for row in range(len(out)):
        u = doubles_at(u_address + 8 * row * density.dim)
        _constrain(density, u, doubles_at(scratch_address))
        for i in range(density.size):
            out[row, i] = theta[i]


def constrain_rows_types() -> tuple[types.Type, ...]:
    return types.int64, types.int64, types.int64, types.float64[:, ::1]


@jit_without_runtime
def _constrain(density: Any, u: Any, gradient: Any) -> float:
    """Set theta and return the log-Jacobian. The gradient is set to that of the bounds' part."""
    lower, upper = doubles_at(density.lower), doubles_at(density.upper)
    theta, derivatives = doubles_at(density.theta), doubles_at(density.derivatives)
    coordinates, positions = doubles_at(density.coordinates), words_at(density.positions)
    total = 0.0
    for i in range(density.dim):
        entry, derivatives[i], log_jacobian, gradient[i] = constrain_one(u[i], lower[i], upper[i])
        total += log_jacobian if math.isfinite(entry) else math.nan
        if positions[i] >= 0:
            theta[positions[i]] = entry
        else:
            coordinates[i] = entry
    for k in range(density.block_count):
        block = record_at(density.blocks + k * _BLOCK_BYTES, BLOCK)
        pairing = record_at(block.sum, SUM)
        x, y = doubles_at(pairing.x), doubles_at(pairing.y)
        for i in range(pairing.dim):
            x[i] = coordinates[block.first_free + i] if i < block.free_size else 0.0
        total += y[0] if _succeeds(density, pairing, False) else math.nan
        for i in range(pairing.dim - block.free_size):
            theta[block.first_entry + i] = y[1 + block.free_size + i]
    return total


@jit_without_runtime
def _add_terms(density: Any, allow_strong_zero: bool) -> float:
    """Return the sum of the terms at theta, and set `theta_gradient`."""
    theta, gradient = doubles_at(density.theta), doubles_at(density.theta_gradient)
    value = density.constant
    for i in range(density.size):
        gradient[i] = 0.0
    for k in range(density.term_count):
        term = record_at(density.terms + k * _TERM_BYTES, TERM)
        total, entries = record_at(term.sum, SUM), words_at(term.entries)
        x, y = doubles_at(total.x), doubles_at(total.y)
        for i in range(total.dim):
            x[i] = theta[entries[i]]
        if not _succeeds(density, total, allow_strong_zero):
            return math.nan
        value += term.factor * y[0]
        for i in range(total.dim):
            gradient[entries[i]] += term.factor * y[1 + i]
    return value


@jit_without_runtime
def _pull_back(density: Any, gradient: Any, allow_strong_zero: bool) -> bool:
    """Finish the gradient by the chain rule, and return whether it is free of NaN."""
    theta_gradient = doubles_at(density.theta_gradient)
    derivatives = doubles_at(density.derivatives)
    positions, has_no_nan = words_at(density.positions), True
    for k in range(density.block_count):
        block = record_at(density.blocks + k * _BLOCK_BYTES, BLOCK)
        pairing = record_at(block.sum, SUM)
        x, y = doubles_at(pairing.x), doubles_at(pairing.y)
        for i in range(pairing.dim - block.free_size):
            x[block.free_size + i] = theta_gradient[block.first_entry + i]
        _succeeds(density, pairing, allow_strong_zero)
        for i in range(block.free_size):
            gradient[block.first_free + i] += derivatives[block.first_free + i] * y[1 + i]
    for i in range(density.dim):
        if positions[i] >= 0:
            gradient[i] += derivatives[i] * theta_gradient[positions[i]]
        has_no_nan &= not math.isnan(gradient[i])
    return has_no_nan


@jit_without_runtime
def _succeeds(density: Any, total: Any, allow_strong_zero: bool) -> bool:
    status = run_sum(total, allow_strong_zero)
    if status:
        density.status = status
        raise_if_signalled(status)
    return status == 0
