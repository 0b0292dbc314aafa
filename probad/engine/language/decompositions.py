"""Eigenvalues, least squares and the matrix exponential."""

import math
import sys
from typing import Any

import numpy as np
from numba import TypingError, types

from probad.engine.frontend.overloads import reimplement
from probad.engine.language.axes import constant, is_none, ndim_of
from probad.engine.language.products import as_doubles
from probad.engine.matrices.spectral import EIGENVECTORS, SINGULAR_VECTORS, VALUES_ONLY
from probad.engine.rules.expansions import as_constant

_EPSILON = sys.float_info.epsilon
_EighResult = type(np.linalg.eigh(np.eye(1)))

# The numerator of the Padé approximant of degree 13 to exp, and the norm up to which it is exact
# to rounding with three derivatives.
_PADE = np.array([math.comb(13, k) / math.perm(26, k) for k in range(14)])
_LARGEST_NORM = 3.0


def _require_real_matrix(a: Any, name: str) -> None:
    if ndim_of(a) != 2 or isinstance(a.dtype, types.Complex):
        raise TypingError(f"{name} takes one real matrix")


@reimplement(np.linalg.eigh)
def eigh(a: Any, UPLO: Any = "L") -> Any:
    _require_real_matrix(a, "eigh")
    if constant(UPLO, "UPLO").upper() == "U":
        return lambda a, UPLO: _symmetric_eigenvectors(a.T, 0)
    return lambda a, UPLO: _symmetric_eigenvectors(a, 0)


@reimplement(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: Any = "L") -> Any:
    _require_real_matrix(a, "eigvalsh")
    if constant(UPLO, "UPLO").upper() == "U":
        return lambda a, UPLO: _symmetric_eigenvectors(a.T, VALUES_ONLY)[0]
    return lambda a, UPLO: _symmetric_eigenvectors(a, VALUES_ONLY)[0]


def _symmetric_eigenvectors(a: Any, option: int) -> Any:
    if a.shape[0] != a.shape[1]:
        raise ValueError("the matrix must be square")
    values, vectors = np.empty(len(a)), np.empty(a.shape)
    if len(a):
        EIGENVECTORS(option, values, vectors, as_doubles(a))
    return _EighResult(values, vectors)


@reimplement(np.linalg.lstsq)
def _lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    _require_real_matrix(a, "lstsq")
    if ndim_of(b) not in (1, 2) or isinstance(b.dtype, types.Complex):
        raise TypingError("lstsq takes a real vector or matrix as its right side")
    if is_none(rcond):
        return lambda a, b, rcond: _least_squares(as_doubles(a), b, _EPSILON * max(a.shape))
    return lambda a, b, rcond: _least_squares(as_doubles(a), b, rcond if rcond >= 0 else _EPSILON)


def _least_squares(a: Any, b: Any, rcond: float) -> Any:
    """Apply the pseudo-inverse Rᵀ (Cᵀ a Rᵀ)⁻¹ Cᵀ, for C = a P and R = Q a.

    That holds for any constant P and Q that keep the rank, so it has the right derivatives. The
    singular vectors give a P and a Q for which C and R are orthonormal.
    """
    (m, n), size = a.shape, min(a.shape)
    if len(b) != m or not size:
        raise ValueError("lstsq needs a matrix that is not empty, with as many rows as b")
    values, left, right = np.empty(size), np.empty((size, m)), np.empty((n, size))
    SINGULAR_VECTORS(0, values, left, right, a)
    p, q = as_constant(_preconditioners, values, left, right, rcond)
    rank, columns, rows = len(q), (a @ p).T, (q @ a).T
    x = rows @ np.linalg.solve(columns @ (a @ rows), columns @ b)
    misfit = (b - a @ x).reshape(m, b.size // m)
    residuals = np.zeros(misfit.shape[1] if rank == n < m else 0)
    for j in range(len(residuals)):
        residuals[j] = misfit[:, j] @ misfit[:, j]
    return x, residuals, rank, values


def _preconditioners(values: Any, left: Any, right: Any, rcond: float) -> tuple[Any, Any]:
    rank = 0
    for value in values:
        rank += not value <= rcond * values[0]  # a NaN counts, and so reaches the result
    p, q = np.empty((len(right), rank)), np.empty((rank, left.shape[1]))
    for k in range(rank):
        for i in range(len(p)):
            p[i, k] = right[i, k] / values[k]
        for j in range(q.shape[1]):
            q[k, j] = left[k, j] / values[k]
    return p, q


@reimplement()
def expm(A: Any) -> Any:
    if ndim_of(A) != 2:
        raise TypingError("expm takes one matrix; loop over a stack")
    kind = types.complex128 if isinstance(A.dtype, types.Complex) else types.float64
    return lambda A: _exponential(A, kind)


def _exponential(a: Any, kind: Any) -> Any:
    """Scale and square, always with the same degree, so that the derivatives are as accurate."""
    n = len(a)
    if a.shape[1] != n:
        raise ValueError("the matrix must be square")
    # Each product is in a loop, since every call of one is compiled apart.
    powers = np.empty((7, n, n), kind)
    for i in range(n):
        for j in range(n):
            powers[0, i, j] = a[i, j]
    for k in range(3):  # the powers 2, 4 and 6
        _put(powers[k + 1], powers[k] @ powers[min(k, 1)])
    squarings, weights = as_constant(_scaling, powers)
    # Then the odd terms over a, the even terms, and the odd terms.
    for k in range(3):
        factor, product = np.empty((n, n), kind), powers[4]
        for i in range(n):
            for j in range(n):
                factor[i, j] = (
                    _combination(powers, weights, 9 - k, i, j) if k < 2 else product[i, j]
                )
        product = powers[3 if k < 2 else 0] @ factor
        for i in range(n):
            for j in range(n):
                low = (
                    _combination(powers, weights, 3 - k, i, j) + (i == j) * weights[1 - k]
                    if k < 2
                    else 0.0
                )
                powers[4 + k, i, j] = product[i, j] + low
    result = np.linalg.solve(powers[5] - powers[6], powers[5] + powers[6])
    for _ in range(squarings):
        result = result @ result
    return result


def _put(target: Any, source: Any) -> None:
    for i in range(len(source)):
        for j in range(len(source)):
            target[i, j] = source[i, j]


def _combination(powers: Any, weights: Any, first: int, i: int, j: int) -> Any:
    total = weights[first] * powers[1, i, j] + weights[first + 2] * powers[2, i, j]
    return total + weights[first + 4] * powers[3, i, j]


def _scaling(powers: Any) -> tuple[int, Any]:
    """Return the number of squarings, and the approximant's coefficients for the unscaled matrix.

    The norms of powers are used, as by Al-Mohy and Higham, since too much scaling loses digits.
    """
    size = 0.0
    for k in (2, 3):
        for j in range(powers.shape[2]):
            total = 0.0
            for i in range(powers.shape[1]):
                total += abs(powers[k, i, j])
            size = max(size, total ** (0.5 / k))
    squarings, weights = 0, _PADE.copy()
    while _LARGEST_NORM < size < math.inf:
        squarings, size = squarings + 1, size / 2
        for k in range(len(weights)):
            weights[k] /= 1 << k
    return squarings, weights * (1.0 if size < 1e300 and squarings < 75 else math.nan)
