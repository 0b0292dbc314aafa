"""Maps from independent coordinates to constrained vectors and matrices, in compilable Python.

Each fills `out`, the entries of one vector or matrix in C order, from its coordinates, and
returns the log of the Jacobian's determinant. They are differentiated automatically.
"""

import math

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.special._core.elementwise import jitable


@jitable
def _log_expit(t: float) -> float:
    if t > 0.0:
        return -math.log1p(math.exp(-t))
    return t - math.log1p(math.exp(t))


@jitable
def fill_simplex(u: Array, out: Array) -> float:
    """Apply the stick-breaking transform. The Jacobian is that of all entries but the last.

    This makes the coordinates of a Dirichlet or a multinomial independent. Working in logs keeps
    the digits of every small entry, which subtracting from the stick would lose.
    """
    log_stick, log_jacobian = 0.0, 0.0
    for k in range(len(u)):
        log_odds = u[k] - math.log(len(u) - k)  # so that u = 0 gives equal entries
        log_entry = log_stick + _log_expit(log_odds)
        out[k] = math.exp(log_entry)
        log_jacobian += log_entry
        log_stick += _log_expit(-log_odds)
    out[len(u)] = math.exp(log_stick)
    return log_jacobian + log_stick


@jitable
def fill_ordered(u: Array, out: Array) -> float:
    """Take u[0] as the first entry, and exp(u) as the increments."""
    out[0] = u[0]
    log_jacobian = 0.0
    for k in range(1, len(u)):
        out[k] = out[k - 1] + math.exp(u[k])
        log_jacobian += u[k]
    return log_jacobian


@jitable
def fill_positive_ordered(u: Array, out: Array) -> float:
    """Take the cumulative sum of exp(u)."""
    level, log_jacobian = 0.0, 0.0
    for k in range(len(u)):
        level += math.exp(u[k])
        out[k] = level
        log_jacobian += u[k]
    return log_jacobian


@jitable
def fill_cholesky_corr(u: Array, out: Array) -> float:
    """Build rows of unit length from the partial correlations tanh(u).

    The Jacobian is that of the entries below the diagonal.
    """
    size = round(math.sqrt(len(out)))
    taken, log_jacobian = 0, 0.0
    for row in range(size):
        log_length = 0.0  # of the part of the row that is still to fill
        for column in range(row):
            t = u[taken]
            taken += 1
            log_sech = math.log(2.0) + _log_expit(2.0 * t) - t
            out[row * size + column] = math.tanh(t) * math.exp(log_length)
            log_jacobian += 2.0 * log_sech + log_length
            log_length += log_sech
        out[row * size + row] = math.exp(log_length)
        for column in range(row + 1, size):
            out[row * size + column] = 0.0
    return log_jacobian


@jitable
def fill_correlation(partials: Array, out: Array, sizes: NDArray[np.int64]) -> float:
    """Build diagonal blocks of some sizes from their canonical partial correlations.

    The Jacobian is that of the blocks' entries below the diagonal.
    """
    size = round(math.sqrt(len(out)))
    factor = np.zeros((size, size))
    for k in range(len(out)):
        out[k] = 0.0
    first, taken, log_jacobian = 0, 0, 0.0
    for count in sizes:
        for row in range(first, first + count):
            length = 1.0  # of the part of the Cholesky factor's row that is still to fill
            for column in range(first, row):
                partial, entry = partials[taken], 0.0
                taken += 1
                factor[row, column] = partial * length
                for k in range(first, column + 1):
                    entry += factor[row, k] * factor[column, k]
                out[row * size + column] = out[column * size + row] = entry
                # A block's last root is never used, and would have no derivative at ±1.
                later = first + count - 2 - column
                if later > 0:
                    rest = (1.0 - partial) * (1.0 + partial)
                    length *= math.sqrt(rest)
                    log_jacobian += 0.5 * later * math.log(rest)
            factor[row, row] = length
            out[row * size + row] = 1.0
        first += count
    return log_jacobian
