"""Products of a block-diagonal matrix with vectors, and with sparse matrices of whole blocks."""

from typing import Any, NamedTuple

import numpy as np

from probad._typing import Array, Indices
from probad.sparse.compiled import compiled
from probad.sparse.pattern import Pattern


class BlockDiagonal(NamedTuple):
    """A matrix B whose row i has `lengths[i]` entries from column `first[i]` on.

    `entries` has a row for each of B's, as wide as the largest block. Any pattern given to the
    methods must come from `with_whole_blocks(first)`.
    """

    first: Indices
    lengths: Indices
    entries: Array

    def times(self, vector: Array, *, transpose: bool = False) -> Array:
        """Return B or Bᵀ times a vector."""
        if self.entries.shape[1] == 1:
            return self.entries[:, 0] * vector
        return self._rows(np.arange(vector.size + 1), vector, transpose)

    def congruence(self, pattern: Pattern, matrix: Array, *, transpose: bool = False) -> Array:
        """Return B·M·Bᵀ or Bᵀ·M·B, for a symmetric M."""
        if self.entries.shape[1] == 1:
            if (diagonal := self.entries[:, 0]).min() == diagonal.max():
                return diagonal[0] ** 2 * matrix
            return matrix * diagonal.take(pattern.rows) * diagonal.take(pattern.columns)
        half = self._rows(pattern.starts, matrix, transpose)[pattern.transposed]
        return self._rows(pattern.starts, half, transpose)

    def blocks_between(self, pattern: Pattern, left: Array, right: Array) -> Array:
        """Return the entries of left·B·right that are in B's blocks, for symmetric matrices."""
        if self.entries.shape[1] == 1:
            return pattern.product(left * right, self.entries[:, 0])[:, None]
        half = self._rows(pattern.starts, right, False)[pattern.transposed]
        found = np.zeros(self.entries.shape)
        _row_products(self.first, self.lengths, pattern.starts, left, half, found.ravel())
        return found

    def outer(self, left: Array, right: Array) -> Array:
        """Return the entries of left·rightᵀ that are in B's blocks, and others beyond them."""
        columns = self.first[:, None] + np.arange(self.entries.shape[1])
        return left[:, None] * right.take(columns, mode="clip")

    def matrix(self) -> Any:
        """Return B as a SciPy array."""
        from scipy import sparse

        offsets, size = np.arange(self.entries.shape[1]), self.first.size
        is_own, starts = offsets < self.lengths[:, None], np.append(0, self.lengths.cumsum())
        columns = (self.first[:, None] + offsets)[is_own]
        return sparse.csr_array((self.entries[is_own], columns, starts), shape=(size, size))

    def _rows(self, starts: Indices, matrix: Array, transpose: bool) -> Array:
        found = np.zeros(matrix.size)
        _mix_rows(self.first, self.lengths, self.entries.ravel(), transpose, starts, matrix, found)
        return found


@compiled
def _mix_rows(
    first: Indices,
    lengths: Indices,
    blocks: Array,
    transpose: int,
    starts: Indices,
    matrix: Array,
    found: Array,
) -> None:
    """Add B or Bᵀ times a sparse matrix, in which the rows of a block have the same columns."""
    width = len(blocks) // len(first)
    for i in range(len(first)):
        for k in range(lengths[i]):
            other = first[i] + k
            factor = blocks[other * width + i - first[i]] if transpose else blocks[i * width + k]
            shift = starts[other] - starts[i]
            for at in range(starts[i], starts[i + 1]):
                found[at] += factor * matrix[at + shift]


@compiled
def _row_products(
    first: Indices, lengths: Indices, starts: Indices, left: Array, right: Array, found: Array
) -> None:
    """Multiply each row of one such matrix by the rows of another that are in the same block."""
    width = len(found) // len(first)
    for i in range(len(first)):
        for k in range(lengths[i]):
            shift, total = starts[first[i] + k] - starts[i], 0.0
            for at in range(starts[i], starts[i + 1]):
                total += left[at] * right[at + shift]
            found[i * width + k] = total
