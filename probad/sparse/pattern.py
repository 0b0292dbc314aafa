"""The sparsity pattern of a symmetric matrix, and the limit on its size."""

from typing import Any, Self

import numpy as np

from probad._caching import cached_property
from probad._typing import Array, Indices
from probad.engine.runtime.resources import memory_size
from probad.errors import ProbadError
from probad.sparse.compiled import compiled

_BYTES_PER_ENTRY = 160  # for its indices, and for the several matrices that have the pattern


class TooDenseError(ProbadError):
    """A matrix or its factor has too many entries. The message is a clause that says how many."""


def require_room(entries: float, what: str = "their Hessian", size: int = _BYTES_PER_ENTRY) -> None:
    """Raise unless so many entries of `size` bytes fit in half of the memory."""
    if entries * size > memory_size() / 2:
        raise TooDenseError(
            f"{what} would have about {entries:.2g} nonzero entries and need "
            f"{entries * size / 1e9:,.0f} GB, and this machine has {memory_size() / 1e9:,.0f} GB"
        )


class Pattern:
    """The entries that may be nonzero, row by row. It has both triangles, and all the diagonal.

    A matrix with this pattern is the vector of those entries.

    Attributes:
        starts: The position of each row's first entry, and then the number of entries.
        rows, columns: Those of each entry.
    """

    def __init__(self, size: int, rows: Indices, columns: Indices) -> None:
        """Cover some entries and their transposes. They may repeat."""
        from scipy import sparse

        is_off = rows != columns
        rows, columns, diagonal = rows[is_off], columns[is_off], np.arange(size)
        both = np.concatenate([rows, columns, diagonal]), np.concatenate([columns, rows, diagonal])
        matrix = sparse.csr_array((np.ones(both[0].size, bool), both), shape=(size, size))
        matrix.sum_duplicates()
        require_room(matrix.nnz)
        self.size, self.count = size, int(matrix.nnz)
        self.starts, self.columns = matrix.indptr.astype(np.intp), matrix.indices.astype(np.intp)
        self.rows = np.repeat(diagonal, np.diff(self.starts))

    @cached_property
    def diagonal(self) -> Indices:
        """The position of each diagonal entry."""
        return np.flatnonzero(self.rows == self.columns)

    @cached_property
    def transposed(self) -> Indices:
        """The position of each entry's transpose."""
        return self.matrix(np.arange(self.count)).tocsc().data.astype(np.intp)

    @cached_property
    def components(self) -> Indices:
        """The number of each row's connected component, which is an independent block."""
        from scipy.sparse.csgraph import connected_components

        graph = self.matrix(np.ones(self.count, bool))
        return connected_components(graph, directed=False)[1].astype(np.intp)

    @cached_property
    def largest_component(self) -> int:
        """The number of rows in the largest connected component."""
        return int(np.bincount(self.components).max())

    def matrix(self, entries: Array | Any) -> Any:
        """Return some entries as a SciPy array."""
        from scipy import sparse

        return sparse.csr_array((entries, self.columns, self.starts), shape=(self.size, self.size))

    def product(self, entries: Array, vector: Array) -> Array:
        """Multiply a matrix by a vector."""
        _multiply(self.starts, self.columns, entries, vector, found := np.empty(self.size))
        return found

    def find(self, rows: Indices, columns: Indices) -> Indices:
        """Return the positions of some entries, or -1 for those that it lacks."""
        if not rows.size:
            return rows
        numbered = self.matrix(np.arange(1, self.count + 1))
        numbered.has_canonical_format = True
        return np.ravel(numbered[rows, columns]) - 1

    def with_whole_blocks(self, first: Indices) -> Self:
        """Fill each block that has an entry. `first` is the first row of each row's own block."""
        if (first == np.arange(self.size)).all():
            return self
        coarse = type(self)(self.size, first[self.rows], first[self.columns])
        lengths = np.bincount(first, minlength=self.size)
        heights, widths = lengths[coarse.rows], lengths[coarse.columns]
        require_room(float(heights @ widths))
        block = np.repeat(np.arange(coarse.count), heights * widths)
        down, across = np.divmod(counting_up(heights * widths), widths[block])
        return type(self)(self.size, coarse.rows[block] + down, coarse.columns[block] + across)


def counting_up(lengths: Indices) -> Indices:
    """Return the concatenation of `arange(length)` for each length."""
    return np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)


@compiled
def _multiply(
    starts: Indices, columns: Indices, entries: Array, vector: Array, found: Array
) -> None:
    for row in range(len(found)):
        total = 0.0
        for p in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
            total += entries[p] * vector[np.uintp(columns[p])]
        found[row] = total
