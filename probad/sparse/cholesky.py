"""The Cholesky factor of a sparse matrix, and the entries of its inverse within the pattern.

The factor is stored by columns, each starting at its diagonal. The last columns, which fill in
for crossed effects, are a dense square for LAPACK. The inverse is by Takahashi's recurrence.
"""

import math

import numpy as np

from probad._caching import cached_property
from probad._typing import Array, Indices, Mask
from probad.sparse.compiled import compiled
from probad.sparse.ordering import best_elimination, factor_rows
from probad.sparse.pattern import Pattern


class Analysis:
    """The symbolic factorisation of a pattern, which serves every matrix that has it."""

    def __init__(self, pattern: Pattern) -> None:
        found, size = best_elimination(pattern), pattern.size
        self.pattern, self.order, self.n_sparse = pattern, found.order, found.n_sparse
        n, self.n_dense = found.n_sparse, size - found.n_sparse
        ends = found.counts[:n].cumsum()
        self.dense_start, within = int(ends[-1]) if n else 0, np.arange(self.n_dense)
        firsts = self.dense_start + self.n_dense * within
        self.starts = np.concatenate([ends - found.counts[:n], firsts + within])
        self.stops = np.concatenate([ends, firsts + self.n_dense])
        self.rows = np.empty(found.n_entries, np.intp)
        self.rows[self.dense_start :] = np.tile(n + within, self.n_dense)
        self.rows[self.starts] = np.arange(size)
        factor_rows(pattern, self.order, self.starts, self.rows, n)
        self.ranks = np.empty(size, np.intp)
        self.ranks[self.order] = np.arange(size)
        self.positions = self._positions_of(self.ranks[pattern.rows], self.ranks[pattern.columns])

    def _positions_of(self, first: Indices, second: Indices) -> Indices:
        from scipy import sparse

        size, n = self.pattern.size, self.n_sparse
        rows, columns = np.maximum(first, second), np.minimum(first, second)
        positions = self.starts[columns] + rows - columns
        is_sparse = (columns < n) & (rows != columns)
        if is_sparse.any():
            starts = np.append(self.starts[:n], self.dense_start)
            parts = np.arange(self.dense_start), self.rows[: self.dense_start], starts
            by_column = sparse.csr_array(parts, shape=(n, size))
            positions[is_sparse] = np.ravel(by_column[columns[is_sparse], rows[is_sparse]])
        return positions

    def dense_part(self, entries: Array) -> Array:
        """View the last columns of a factor as a square in Fortran order."""
        return entries[self.dense_start :].reshape(self.n_dense, self.n_dense).T


class Cholesky:
    """The factor L of a matrix A, with L·Lᵀ = A after its rows and columns are put in order.

    Attributes:
        is_definite: Whether A is positive definite. Otherwise only `failures` means anything.
    """

    def __init__(self, analysis: Analysis, matrix: Array) -> None:
        self._analysis = a = analysis
        self._entries = entries = np.zeros(a.rows.size)
        entries[a.positions] = matrix
        self.is_definite = _factor(a.starts, a.stops, a.rows, entries, a.n_sparse)
        if a.n_dense:
            from scipy.linalg.lapack import dpotrf

            square = a.dense_part(entries)
            square[:], failed = dpotrf(square, lower=True, overwrite_a=True, clean=False)
            if failed:
                square[failed - 1, failed - 1] = math.nan
            self.is_definite &= bool(np.isfinite(square.diagonal()).all())

    @property
    def failures(self) -> Mask:
        """The rows of A at which a pivot was not positive."""
        return ~np.isfinite(self._entries[self._analysis.starts])[self._analysis.ranks]

    @cached_property
    def log_pivots(self) -> Array:
        """The log of L's diagonal, by row of A. Twice its sum is the log-determinant."""
        return np.log(self._entries[self._analysis.starts])[self._analysis.ranks]

    def solve(self, vector: Array) -> Array:
        """Return A⁻¹ times a vector."""
        return self._substituted(vector, forward=True, backward=True)

    def inverse_factor_times(self, vector: Array, *, transpose: bool = False) -> Array:
        """Return C or Cᵀ times a vector, where C·Cᵀ = A⁻¹. C is L⁻ᵀ, in the order of A."""
        return self._substituted(vector, forward=transpose, backward=not transpose)

    @cached_property
    def selected_inverse(self) -> Array:
        """The entries of A⁻¹ that are in the pattern."""
        a, inverse = self._analysis, np.zeros(self._entries.size)
        if a.n_dense:
            from scipy.linalg.lapack import dpotri

            a.dense_part(inverse)[:] = dpotri(a.dense_part(self._entries), lower=True)[0]
        _invert(a.starts, a.stops, a.rows, self._entries, inverse, a.n_sparse)
        return inverse.take(a.positions)

    def _substituted(self, vector: Array, forward: bool, backward: bool) -> Array:
        a = self._analysis
        ordered = vector.take(a.order)
        _substitute(a.starts, a.stops, a.rows, self._entries, ordered, forward, backward)
        return ordered.take(a.ranks)


@compiled
def _factor(starts: Indices, stops: Indices, rows: Indices, entries: Array, n_sparse: int) -> bool:
    """Eliminate the sparse columns in place. A pivot that is not positive becomes NaN."""
    is_definite = True
    for j in range(n_sparse):
        first, stop = starts[j], stops[j]
        if not 0.0 < entries[first] < math.inf:
            entries[first], is_definite = math.nan, False
            continue
        entries[first] = pivot = math.sqrt(entries[first])
        for p in range(first + 1, stop):
            entries[p] /= pivot
        for p in range(first + 1, stop):
            k, factor = rows[p], entries[p]
            at = starts[k]
            if k >= n_sparse:
                for q in range(np.uintp(p), np.uintp(stop)):  # unsigned indices need no wraparound
                    entries[np.uintp(at - k + rows[q])] -= factor * entries[q]
                continue
            for q in range(p, stop):
                while rows[at] != rows[q]:
                    at += 1
                entries[at] -= factor * entries[q]
    return is_definite


@compiled
def _invert(
    starts: Indices, stops: Indices, rows: Indices, entries: Array, inverse: Array, n_sparse: int
) -> None:
    """Fill in the inverse's sparse columns from the last to the first, given its dense ones."""
    for j in range(n_sparse - 1, -1, -1):
        first, stop = starts[j], stops[j]
        for p in range(first + 1, stop):
            k, factor = rows[p], entries[p]
            at = starts[k]
            total = inverse[at] * factor
            offset = at - k
            for q in range(np.uintp(p + 1), np.uintp(stop)):
                if k >= n_sparse:
                    at = offset + rows[q]
                else:
                    while rows[at] != rows[q]:
                        at += 1
                known = inverse[np.uintp(at)]
                total += known * entries[q]
                inverse[q] += known * factor
            inverse[p] += total
        pivot, total = entries[first], 1.0
        for p in range(first + 1, stop):
            total += inverse[p] * entries[p]
            inverse[p] /= -pivot
        inverse[first] = total / (pivot * pivot)


@compiled
def _substitute(
    starts: Indices,
    stops: Indices,
    rows: Indices,
    entries: Array,
    vector: Array,
    forward: int,
    backward: int,
) -> None:
    """Multiply a vector in place by L⁻¹, by L⁻ᵀ, or by one and then the other."""
    for j in range(len(vector) * forward):
        vector[j] = value = vector[j] * (1 / entries[starts[j]])  # no division waits for the last
        for p in range(np.uintp(starts[j] + 1), np.uintp(stops[j])):
            vector[np.uintp(rows[p])] -= entries[p] * value
    for j in range(len(vector) * backward - 1, -1, -1):
        value = vector[j]
        for p in range(np.uintp(starts[j] + 1), np.uintp(stops[j])):
            value -= entries[p] * vector[np.uintp(rows[p])]
        vector[j] = value * (1 / entries[starts[j]])
