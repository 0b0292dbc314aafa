"""The order in which a Cholesky factorisation eliminates rows, and the entries of its factor."""

import math
from typing import NamedTuple

import numpy as np

from probad._typing import Indices
from probad.sparse.compiled import compiled
from probad.sparse.pattern import Pattern, TooDenseError, require_room

_LAPACK_SPEED = 20.0  # relative to a sparse loop
_FEWEST_DENSE = 24  # columns that are worth a call of LAPACK
_LEAST_FILL = 0.4  # of the last columns, from which they are treated as dense
_CHEAP = 200.0  # operations for each entry of the matrix, below which no better order is sought
_MOST_OPERATIONS = 2e10  # about half a minute
_MOST_COUNTED = 400_000_000
_BYTES_PER_ENTRY = 48


class Elimination(NamedTuple):
    """An order of the rows, with the number of entries in each column of the factor.

    The columns from `n_sparse` on are stored as a dense square.
    """

    order: Indices
    counts: Indices
    n_sparse: int
    operations: float

    @property
    def n_entries(self) -> int:
        return int(self.counts[: self.n_sparse].sum()) + (self.order.size - self.n_sparse) ** 2


def best_elimination(pattern: Pattern) -> Elimination:
    """Order the rows by their degree, or by minimum degree if that leaves much less work."""
    degrees = np.diff(pattern.starts)
    best = _elimination(pattern, np.argsort(degrees, kind="stable"))
    if best.operations > _CHEAP * pattern.count:
        other = _elimination(pattern, _minimum_degree(pattern, degrees))
        best = min(best, other, key=lambda each: each.operations)
    require_room(best.n_entries, "the Cholesky factor of their Hessian", _BYTES_PER_ENTRY)
    if best.operations > _MOST_OPERATIONS:
        raise TooDenseError(
            f"the Cholesky factor of their Hessian would have over {best.counts.sum():.2g} nonzero "
            "entries, and each of its hundreds of evaluations would take half a minute or more"
        )
    return best


def factor_rows(pattern: Pattern, order: Indices, starts: Indices, rows: Indices, n: int) -> None:
    """Fill in the row of each entry below the diagonal, in the factor's first n columns."""
    _walk(pattern, order, starts + 1, rows, n)


def _elimination(pattern: Pattern, order: Indices) -> Elimination:
    size, counts = pattern.size, np.ones(pattern.size, np.intp)
    is_complete = _walk(pattern, order, counts, np.zeros(0, np.intp), size)
    widths = np.arange(size, 0, -1)
    is_dense = counts[::-1].cumsum()[::-1] >= _LEAST_FILL * widths * (widths + 1) / 2
    # A column that is nearly empty would only make the square larger.
    is_dense &= (widths >= _FEWEST_DENSE) & (counts >= _LEAST_FILL * widths)
    n_sparse = int(is_dense.argmax()) if is_dense.any() else size
    operations = (counts[:n_sparse] ** 2.0).sum() + (size - n_sparse) ** 3 / (3 * _LAPACK_SPEED)
    return Elimination(order, counts, n_sparse, operations if is_complete else math.inf)


def _minimum_degree(pattern: Pattern, degrees: Indices) -> Indices:
    """Take SuperLU's ordering, of all but the dense rows, on which it is slow. Those come last."""
    from scipy.sparse.linalg import spilu

    is_dense = degrees > max(16, 10 * math.sqrt(pattern.size))
    if not (kept := np.flatnonzero(~is_dense)).size:
        return np.arange(pattern.size)
    entries = np.full(pattern.count, -1.0)
    entries[pattern.diagonal] = degrees + 1.0
    matrix = pattern.matrix(entries)[kept][:, kept].tocsc()
    matrix.indices, matrix.indptr = matrix.indices.astype(np.intc), matrix.indptr.astype(np.intc)
    options = {"SymmetricMode": True}
    factor = spilu(matrix, 1e300, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)
    return np.concatenate([kept[np.argsort(factor.perm_c)], np.flatnonzero(is_dense)])


def _walk(pattern: Pattern, order: Indices, counters: Indices, rows: Indices, n: int) -> bool:
    ranks, parents, visits = np.full((3, pattern.size), -1)
    ranks[order] = np.arange(pattern.size)
    matrix = pattern.starts, pattern.columns, order, ranks
    return _row_subtrees(*matrix, parents, visits, counters, rows, n)


@compiled
def _row_subtrees(
    starts: Indices,
    columns: Indices,
    order: Indices,
    ranks: Indices,
    parents: Indices,
    visits: Indices,
    counters: Indices,
    rows: Indices,
    n: int,
) -> bool:
    """Visit the factor's entries row by row, along the elimination tree. False if it gave up.

    Each advances its column's counter, at which it is stored in `rows` unless that is empty.
    """
    total = 0
    for row in range(len(order)):
        for at in range(starts[order[row]], starts[order[row] + 1]):
            column = ranks[columns[at]]
            while column < row and column < n and visits[column] != row:
                visits[column] = row
                if len(rows):
                    rows[counters[column]] = row
                counters[column] += 1
                total += 1
                if parents[column] < 0:
                    parents[column] = row
                column = parents[column]
        if total > _MOST_COUNTED:
            return False
    return True
