"""The compiled log-density of the unconstrained vector, which serves every model.

It computes what `LogDensity` does with the Jacobian, from tables that `NativeDensity` lays out.
"""

import math
from typing import Any

import numpy as np
from numba import types

from probad._typing import Array
from probad.backends.native_sum import SUM, run_sum
from probad.engine.runtime.pointers import doubles_at, jit_without_runtime, record_at, words_at

_FIELDS = (
    *("status", "dim", "size", "term_count", "block_count"),
    *("terms", "blocks"),  # tables of TERM and BLOCK
    *("lower", "upper", "places", "steepness"),  # for each coordinate; a block's have place -1
    *("theta", "slopes"),  # for each entry
)
DENSITY = np.dtype([*((name, np.int64) for name in _FIELDS), ("constant", np.float64)])
TERM = np.dtype([(name, np.int64) for name in ("sum", "entries")])
BLOCK = np.dtype([(name, np.int64) for name in ("sum", "first_free", "free_size", "first_entry")])

_TERM_BYTES, _BLOCK_BYTES = TERM.itemsize, BLOCK.itemsize
_LOG_3 = math.log(3.0)
_NEAR_ZERO = 1 / 32


def value_and_gradient(address: int, u_address: int, gradient_address: int, floor: float) -> float:
    """An exception leaves its status in the record. Below `floor` the gradient may be NaN."""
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
    """Set theta, and the gradient to that of the bounds' log-Jacobian. Returns all Jacobians'."""
    lower, upper = doubles_at(density.lower), doubles_at(density.upper)
    theta, steepness = doubles_at(density.theta), doubles_at(density.steepness)
    places, total = words_at(density.places), 0.0
    for i in range(density.dim):
        entry, steepness[i], log_jacobian, gradient[i] = _bounded(u[i], lower[i], upper[i])
        total += log_jacobian if math.isfinite(entry) else math.nan
        if places[i] >= 0:
            theta[places[i]] = entry
    for k in range(density.block_count):
        block = record_at(density.blocks + k * _BLOCK_BYTES, BLOCK)
        pairing = record_at(block.sum, SUM)
        x, y = doubles_at(pairing.x), doubles_at(pairing.y)
        for i in range(pairing.dim):
            x[i] = u[block.first_free + i] if i < block.free_size else 0.0
        total += y[0] if _succeeds(density, pairing, False) else math.nan
        for i in range(pairing.dim - block.free_size):
            theta[block.first_entry + i] = y[1 + block.free_size + i]
    return total


@jit_without_runtime
def _bounded(u: float, lower: float, upper: float) -> tuple[float, float, float, float]:
    """One entry of `BoundsTransform`: its value and slope, and those of its log-Jacobian."""
    if lower == -math.inf and upper == math.inf:
        return u, 1.0, 0.0, 0.0
    if upper == math.inf:
        gap = math.exp(u)
        return lower + gap, gap, u, 1.0
    if lower == -math.inf:
        gap = math.exp(u)
        return upper - gap, -gap, u, 1.0
    half_width, odds = 0.5 * upper - 0.5 * lower, math.exp(-abs(u))
    gap, offset = half_width * (2 * odds / (1 + odds)), math.copysign((1 - odds) / (1 + odds), u)
    if abs(u) < _NEAR_ZERO:  # where that difference loses digits
        offset = math.tanh(0.5 * u)
    if abs(u) < _LOG_3:
        entry = 0.5 * lower + 0.5 * upper + half_width * offset
    else:
        entry = lower + gap if u < 0 else upper - gap
    log_jacobian = math.log(half_width * (2 / ((1 + odds) * (1 + odds)))) - abs(u)
    return entry, gap / (1 + odds), log_jacobian, -offset


@jit_without_runtime
def _add_terms(density: Any, may_rescue: bool) -> float:
    """Returns the sum of the terms at theta, and sets the slopes to its gradient."""
    theta, slopes, value = doubles_at(density.theta), doubles_at(density.slopes), density.constant
    for i in range(density.size):
        slopes[i] = 0.0
    for k in range(density.term_count):
        term = record_at(density.terms + k * _TERM_BYTES, TERM)
        total, entries = record_at(term.sum, SUM), words_at(term.entries)
        x, y = doubles_at(total.x), doubles_at(total.y)
        for i in range(total.dim):
            x[i] = theta[entries[i]]
        if not _succeeds(density, total, may_rescue):
            return math.nan
        value += y[0]
        for i in range(total.dim):
            slopes[entries[i]] += y[1 + i]
    return value


@jit_without_runtime
def _pull_back(density: Any, gradient: Any, may_rescue: bool) -> bool:
    """Finish the gradient by the chain rule, and say whether it is free of NaN."""
    slopes, steepness = doubles_at(density.slopes), doubles_at(density.steepness)
    places, is_sound = words_at(density.places), True
    for k in range(density.block_count):
        block = record_at(density.blocks + k * _BLOCK_BYTES, BLOCK)
        pairing = record_at(block.sum, SUM)
        x, y = doubles_at(pairing.x), doubles_at(pairing.y)
        for i in range(pairing.dim - block.free_size):
            x[block.free_size + i] = slopes[block.first_entry + i]
        _succeeds(density, pairing, may_rescue)
        for i in range(block.free_size):
            gradient[block.first_free + i] = y[1 + i]
    for i in range(density.dim):
        if places[i] >= 0:
            gradient[i] += steepness[i] * slopes[places[i]]
        is_sound &= not math.isnan(gradient[i])
    return is_sound


@jit_without_runtime
def _succeeds(density: Any, total: Any, may_rescue: bool) -> bool:
    status = run_sum(total, may_rescue)
    if status:
        density.status = status
    return status == 0
