"""`np.linalg`: loops for small or complex matrices, and LAPACK for the rest.

No loop skips a zero entry, which would lose its derivative.
"""

from typing import Any

import numpy as np
from numba import TypingError, types

from probad.engine.frontend.idioms import squared_norm
from probad.engine.frontend.overloads import reimplement, substitute
from probad.engine.language.axes import constant, is_none, ndim_of, reduce_along
from probad.engine.language.products import as_doubles, is_small
from probad.engine.matrices.cholesky import CHOLESKY
from probad.engine.matrices.solves import (
    GENERAL_SOLVE,
    HAS_UNIT_DIAGONAL,
    IS_LOWER,
    LOG_DETERMINANT,
    TRIANGULAR_SOLVE,
)
from probad.special import _triangular

# For a larger block of zeros, the determinant's derivatives up to this order are all zero.
_LARGEST_ZERO_BLOCK = 8


@reimplement()
def _square_copy(a: Any) -> Any:
    if not isinstance(a, types.Array) or a.ndim != 2:
        raise TypingError("linear algebra takes a 2-D array; loop over a stack")
    kind = types.complex128 if isinstance(a.dtype, types.Complex) else types.float64

    def copy(a: Any) -> Any:
        size = a.shape[0]
        if a.shape[1] != size:
            raise ValueError("the matrix must be square")
        result = np.empty((size, size), kind)
        for i in range(size):
            for j in range(size):
                result[i, j] = a[i, j]
        return result

    return copy


def _is_real(*arrays: Any) -> bool:
    """Return whether these are the types of a real matrix, and of real vectors or matrices."""
    ranks = [getattr(each, "ndim", 0) for each in arrays]
    fits = ranks[0] == 2 and set(ranks) <= {1, 2}
    return fits and not any(isinstance(each.dtype, types.Complex) for each in arrays)


def _is_large(a: Any, columns: int) -> bool:
    """Return whether `a` is square, and worth LAPACK for a solve with this many columns."""
    return a.shape[0] == a.shape[1] and not is_small(a.size * columns)


@reimplement(np.linalg.cholesky)
def cholesky(a: Any) -> Any:
    """Factorise the lower triangle. The result is all NaN if `a` is not positive definite."""

    def by_size(a: Any) -> Any:
        if not _is_large(a, len(a) // 4):
            return _cholesky_by_loops(a)
        factor = np.empty(a.shape)
        CHOLESKY(0, factor, as_doubles(a))
        return factor

    return by_size if _is_real(a) else lambda a: _cholesky_by_loops(a)


def _cholesky_by_loops(a: Any) -> Any:
    factor, scale = _square_copy(a), 1.0
    size = len(factor)
    for i in range(size):
        for j in range(i + 1):
            rest = factor[i, j]
            for k in range(j):
                rest -= factor[i, k] * factor[j, k].conjugate()
            if j < i:
                factor[i, j] = rest * (1.0 / factor[j, j].real)
                factor[j, i] = 0.0
            else:
                factor[i, i] = np.sqrt(rest.real)
                scale = scale if rest.real > 0 else np.nan
    if scale != 1.0:
        for i in range(size):
            for j in range(size):
                factor[i, j] *= scale
    return factor


def _swap_rows(a: Any, first: int, second: int) -> None:
    for j in range(a.shape[1]):
        a[first, j], a[second, j] = a[second, j], a[first, j]


def _eliminate(a: Any, k: int) -> None:
    """Eliminate the column below a pivot, and store the multipliers in its place."""
    for i in range(k + 1, len(a)):
        multiplier = np.divide(a[i, k], a[k, k])
        a[i, k] = multiplier
        for j in range(k + 1, len(a)):
            a[i, j] -= multiplier * a[k, j]


def _lu(a: Any) -> tuple[Any, Any, float]:
    """Return L and U in one matrix, the row permutation, and its sign, which is 0 if singular."""
    factors = _square_copy(a)
    size, sign = len(factors), 1.0
    order = np.arange(size)
    for k in range(size):
        best = k
        for i in range(k + 1, size):
            if abs(factors[i, k]) > abs(factors[best, k]):
                best = i
        if best != k:
            _swap_rows(factors, k, best)
            order[k], order[best] = order[best], order[k]
            sign = -sign
        if factors[k, k] == 0:
            sign = 0.0
        else:
            _eliminate(factors, k)
    return factors, order, sign


@reimplement(_triangular.solution)
def _solve_triangle(a: Any, b: Any, trans: Any, lower: Any, unit_diagonal: Any, kind: Any) -> Any:
    def by_loops(a: Any, b: Any, trans: Any, lower: Any, unit_diagonal: Any, kind: Any) -> Any:
        return _triangular.by_substitution(a, b, trans, lower, unit_diagonal, kind)

    def by_size(a: Any, b: Any, trans: Any, lower: Any, unit_diagonal: Any, kind: Any) -> Any:
        is_valid = len(b) == len(a) and 0 <= trans <= 2
        if not (is_valid and _is_large(a, b.shape[-1] if b.ndim == 2 else 1)):
            return _triangular.by_substitution(a, b, trans, lower, unit_diagonal, kind)
        x, option = np.empty(b.shape), HAS_UNIT_DIAGONAL * unit_diagonal
        if trans:
            TRIANGULAR_SOLVE(option + IS_LOWER * (not lower), x, as_doubles(a).T, as_doubles(b))
        else:
            TRIANGULAR_SOLVE(option + IS_LOWER * lower, x, as_doubles(a), as_doubles(b))
        return x

    return by_size if _is_real(a, b) else by_loops


@reimplement(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    """Solve by LU factorisation. The result is all NaN if `a` is singular."""
    if getattr(b, "ndim", 0) not in (1, 2):
        raise TypingError("solve takes a vector or a matrix as its right side")
    is_complex = any(isinstance(getattr(each, "dtype", 0), types.Complex) for each in (a, b))
    kind = types.complex128 if is_complex else types.float64

    def by_size(a: Any, b: Any) -> Any:
        if len(b) != len(a) or not _is_large(a, len(a) // 3 + (b.shape[-1] if b.ndim == 2 else 1)):
            return _solve_by_loops(a, b, kind)
        x = np.empty(b.shape)
        GENERAL_SOLVE(0, x, as_doubles(a), as_doubles(b))
        return x

    return by_size if _is_real(a, b) else lambda a, b: _solve_by_loops(a, b, kind)


def _solve_by_loops(a: Any, b: Any, kind: Any) -> Any:
    factors, order, sign = _lu(a)
    size = len(order)
    if len(b) != size:
        raise ValueError("the shapes of a and b do not match")
    x = np.empty(b.shape, kind)
    columns, scale = _as_columns(x), 1.0 if sign else np.nan
    for j in range(columns.shape[1]):
        for i in range(size):
            rest = _as_columns(b)[order[i], j] * kind(scale)
            for k in range(i):
                rest -= factors[i, k] * columns[k, j]
            columns[i, j] = rest
        for i in range(size - 1, -1, -1):
            rest = columns[i, j]
            for k in range(size - 1, i, -1):
                rest -= factors[i, k] * columns[k, j]
            columns[i, j] = np.divide(rest, factors[i, i])
    return x


@reimplement()
def _as_columns(b: Any) -> Any:
    return (lambda b: b) if b.ndim == 2 else lambda b: b[:, None]


@substitute(np.linalg.inv)
def inv(a: Any) -> Any:
    return solve(a, np.eye(len(a)))


@reimplement(np.linalg.slogdet)
def _slogdet(a: Any) -> Any:
    def by_size(a: Any) -> Any:
        return _slogdet_by_lapack(a) if _is_large(a, len(a) // 3) else _slogdet_by_loops(a)

    return by_size if _is_real(a) else lambda a: _slogdet_by_loops(a)


def _slogdet_by_lapack(a: Any) -> Any:
    result = np.empty(2)
    LOG_DETERMINANT(0, result, as_doubles(a))
    return _SlogdetResult(result[0], result[1])


def _slogdet_by_loops(a: Any) -> Any:
    factors, _, sign = _lu(a)
    logarithm = 0.0
    for k in range(len(factors)):
        sign = sign * np.sign(factors[k, k])
        logarithm += np.log(abs(factors[k, k]))
    return _SlogdetResult(sign, logarithm)


_SlogdetResult = type(np.linalg.slogdet(np.eye(1)))


@reimplement(np.linalg.det)
def det(a: Any) -> Any:
    def by_size(a: Any) -> Any:
        if _is_large(a, len(a) // 3):
            sign, logarithm = _slogdet_by_lapack(a)
            if sign != 0:
                return sign * np.exp(logarithm)
        return _det_by_loops(a)

    return by_size if _is_real(a) else lambda a: _det_by_loops(a)


def _det_by_loops(a: Any) -> Any:
    """Eliminate by complete pivoting, which leaves any singular block last and undivided."""
    work = _square_copy(a)
    size, product, k = len(work), 1.0, 0
    while size - k > 2:
        row = column = k
        for i in range(k, size):
            for j in range(k, size):
                if abs(work[i, j]) > abs(work[row, column]) or work[i, j] != work[i, j]:
                    row, column = i, j
        if work[row, column] == 0:
            return product * _det_of_zeros(work[k:, k:].copy())
        _swap_rows(work, k, row)
        for i in range(size):
            work[i, k], work[i, column] = work[i, column], work[i, k]
        product = product * (work[k, k] if (row == k) == (column == k) else -work[k, k])
        _eliminate(work, k)
        k += 1
    if size < 2:
        return work[0, 0] if size else product
    return product * (work[k, k] * work[-1, -1] - work[k, -1] * work[-1, k])


def _det_of_zeros(block: Any) -> Any:
    """Return 0 with its derivatives, by Bird's division-free algorithm, in O(n⁴) steps."""
    size, power = len(block), block.copy()
    if size > _LARGEST_ZERO_BLOCK:
        return 0.0
    for _ in range(size - 1):
        later = 0.0
        for i in range(size - 1, -1, -1):
            power[i, i], later = -later, later + power[i, i]
            for j in range(i):
                power[i, j] = 0.0
        power = power @ block
    return power[0, 0] if size % 2 else -power[0, 0]


def _sum_of_squares(vector: Any) -> float:
    total = 0.0
    for index in range(vector.size):
        entry = vector[index] * 1.0
        total += (entry * entry.conjugate()).real
    return total


def _euclidean_norm(vector: Any) -> float:
    return np.sqrt(_sum_of_squares(vector))


def _vector_norm(vector: Any, order: float) -> float:
    sizes = np.abs(vector * 1.0)
    if np.isinf(order):
        return sizes.max() if order > 0 else sizes.min()
    if order == 0:
        return np.sum(sizes != 0) * 1.0
    return np.sum(sizes**order) ** (1 / order)


def _matrix_norm(matrix: Any, order: float) -> float:
    if abs(order) != 1 and not np.isinf(order):
        raise ValueError("a matrix norm takes ord='fro', ±1 or ±inf")
    sums = np.abs(matrix * 1.0).sum(axis=1 if np.isinf(order) else 0)
    return sums.max() if order > 0 else sums.min()


@reimplement(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    is_named = isinstance(ord, types.StringLiteral | types.UnicodeType)
    if is_none(ord) or (is_named and constant(ord, "ord") == "fro"):
        return lambda x, ord, axis, keepdims: reduce_along(_euclidean_norm, x, axis, keepdims, ())
    if not is_named and (ndim_of(x) == 1 or isinstance(axis, types.Integer)):
        return lambda x, ord, axis, keepdims: reduce_along(
            _vector_norm, x, axis, keepdims, (float(ord),)
        )
    is_spectral = is_named or (isinstance(ord, types.Integer) and abs(constant(ord, "ord")) == 2)
    if is_spectral or ndim_of(x) != 2 or not is_none(axis) or constant(keepdims, "keepdims"):
        raise TypingError("a matrix norm takes one matrix, and ord='fro', ±1 or ±inf")
    return lambda x, ord, axis, keepdims: _matrix_norm(x, float(ord))


@reimplement(squared_norm)
def _squared_norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    order = getattr(ord, "literal_value", None)
    is_of_vectors = ndim_of(x) == 1 or isinstance(axis, types.Integer)
    if is_none(ord) or order == "fro" or (order == 2 and is_of_vectors):
        return lambda x, ord, axis, keepdims: reduce_along(_sum_of_squares, x, axis, keepdims, ())
    return lambda x, ord, axis, keepdims: np.linalg.norm(x, ord, axis, keepdims) ** 2


@reimplement(np.trace, method="trace")
def _trace(a: Any, offset: Any = 0) -> Any:
    return lambda a, offset: np.diagonal(a, offset).sum()


@substitute(np.linalg.matrix_power)
def _matrix_power(a: Any, n: int) -> Any:
    factor = inv(a) if n < 0 else _square_copy(a)
    result, count = np.eye(len(a), dtype=factor.dtype), abs(n)
    while count:
        if count & 1:
            result = result @ factor
        count >>= 1
        if count:
            factor = factor @ factor
    return result
