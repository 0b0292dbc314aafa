"""Matrices as addresses and strides, and arithmetic on them in place."""

import functools
from typing import Any, NamedTuple

from probad.engine.rules.arena import calloc
from probad.engine.rules.routines import Fortran, Routine
from probad.engine.runtime.pointers import doubles_at, int32s_at

blas = functools.partial(Fortran, "blas", module=__name__)
dgemm, dgemv, dtrsm, dtrsv = map(blas, ("dgemm", "dgemv", "dtrsm", "dtrsv"))
N, T, L, U, R = b"NTLUR"

# What a triangle of `Factors` is.
ABSENT, WHOLE, UNIT = range(3)


class Matrix(NamedTuple):
    """A matrix, with strides in elements. At address 0 it is zero, and ignores writes."""

    address: int
    rows: int
    columns: int
    down: int
    across: int


def zeros(rows: int, columns: int) -> Matrix:
    return Matrix(calloc(rows * columns, 8), rows, columns, columns, 1)


def transposed(a: Matrix) -> Matrix:
    return Matrix(a.address, a.columns, a.rows, a.across, a.down)


def entry(a: Matrix, i: int, j: int) -> Any:
    """Return a pointer to an entry."""
    return doubles_at(a.address + 8 * (i * a.down + j * a.across))


@Routine
def is_zero(a: Matrix) -> bool:
    for i in range(a.rows if a.address else 0):
        for j in range(a.columns):
            if entry(a, i, j)[0] != 0:
                return False
    return True


@Routine
def fill(a: Matrix, value: float) -> None:
    """Set every entry of a matrix whose entries are adjacent in memory."""
    for k in range(a.rows * a.columns):
        doubles_at(a.address)[k] = value


@Routine
def add(c: Matrix, a: Matrix, below: float, diagonal: float, above: float) -> None:
    """Add a to c, with a weight for each part. A part of weight 0 is not read."""
    if c.columns == 1 or (c.down == 1 and c.rows > 1):
        c, a, below, above = transposed(c), transposed(a), above, below
    for i in range(c.rows if c.address and a.address else 0):
        for part in range(3):
            weight = (below, diagonal, above)[part]
            start, stop = (0, i, i + 1)[part], min((i, i + 1, c.columns)[part], c.columns)
            target, source = entry(c, i, start), entry(a, i, start)
            if weight != 0 and c.across == 1 and a.across == 1:
                for j in range(stop - start):
                    target[j] += weight * source[j]
            elif weight != 0:
                for j in range(stop - start):
                    target[j * c.across] += weight * source[j * a.across]


def _leading(a: Matrix) -> int:
    """Return the leading dimension of a matrix in Fortran's order, or 0 if it is not in that."""
    if a.rows > 1 and a.down != 1:
        return 0
    return a.rows if a.columns == 1 else a.across * (a.across >= a.rows)


def _for_blas(a: Matrix) -> tuple[Any, int, int]:
    """Return a pointer, N or T, and the leading dimension, of a copy if the strides do not suit."""
    if _leading(a):
        return doubles_at(a.address), N, _leading(a)
    if not _leading(transposed(a)):
        a, original = zeros(a.rows, a.columns), a
        add(a, original, 1.0, 1.0, 1.0)
    return doubles_at(a.address), T, _leading(transposed(a))


@Routine
def multiply(c: Matrix, weight: float, a: Matrix, b: Matrix) -> None:
    """Add weight × a @ b to c."""
    if not (c.address and c.rows and c.columns and a.columns):
        return
    if c.rows == 1 or not _leading(c):
        c, a, b = transposed(c), transposed(b), transposed(a)
    target = c if _leading(c) else transposed(zeros(c.columns, c.rows))
    m, n, k, z = c.rows, c.columns, a.columns, doubles_at(target.address)
    (x, x_order, x_leading), (y, y_order, y_leading) = _for_blas(a), _for_blas(b)
    if n == 1:
        rows, columns = (m, k) if x_order == N else (k, m)
        step = 1 if y_order == N else y_leading
        dgemv(x_order, rows, columns, weight, x, x_leading, y, step, 1.0, z, 1)
    else:
        leading = _leading(target)
        dgemm(x_order, y_order, m, n, k, weight, x, x_leading, y, y_leading, 1.0, z, leading)
    if target.address != c.address:
        add(c, target, 1.0, 1.0, 1.0)


class Factors(NamedTuple):
    """The product of the lower and the upper triangle of a matrix, with rows or columns swapped."""

    matrix: Matrix
    lower: int
    upper: int
    row_swaps: int  # the address of LAPACK's pivots, or 0
    column_swaps: int


def transposed_factors(f: Factors) -> Factors:
    return Factors(transposed(f.matrix), f.upper, f.lower, f.column_swaps, f.row_swaps)


@Routine
def divide(factors: Factors, x: Matrix) -> None:
    """Overwrite x, which has a unit stride, with the solution of factors @ result = x."""
    n = x.rows
    if not (n and x.columns):
        return
    t, order, leading = _for_blas(factors.matrix)
    z, is_by_columns = doubles_at(x.address), _leading(x) > 0
    for i in range(n if factors.row_swaps else 0):
        _swap_rows(x, i, int32s_at(factors.row_swaps)[i] - 1)
    for part in range(2):
        kind, stored = (factors.lower, factors.upper)[part], L if (part == 0) == (order == N) else U
        unit = U if kind == UNIT else N
        if kind != ABSENT and x.columns == 1:
            dtrsv(stored, order, unit, n, t, leading, z, x.down)
        elif kind != ABSENT and is_by_columns:
            dtrsm(L, stored, order, unit, n, x.columns, 1.0, t, leading, z, _leading(x))
        elif kind != ABSENT:
            dtrsm(R, stored, N + T - order, unit, x.columns, n, 1.0, t, leading, z, x.down)
    for i in range(n - 1 if factors.column_swaps else -1, -1, -1):
        _swap_rows(x, i, int32s_at(factors.column_swaps)[i] - 1)


def _swap_rows(x: Matrix, first: int, second: int) -> None:
    for j in range(x.columns):
        one, other = entry(x, first, j), entry(x, second, j)
        one[0], other[0] = other[0], one[0]
