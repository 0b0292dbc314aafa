"""Digests of columns, by which two fits can be seen to have the same data without keeping it.

Saved files hold them, so a change in how they are computed needs a new key there.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from probad.backends.ragged import RaggedColumn
from probad.data.snapshots import row_hashes

_MODULUS = 2**64
_BASE = 0x9E3779B97F4A7C15  # a row's hash is multiplied by this to the power of its position


class ColumnDigest(NamedTuple):
    """Hashes of a column's values, each taken together with its row's weight.

    Attributes:
        ndim: 1 if a row has one number, and otherwise 2.
        unordered: Of the values in any order.
        ordered: Of the values in their order.
        labelled: Of the values with their rows' labels, in any order. None without labels.
    """

    ndim: int
    unordered: int
    ordered: int
    labelled: int | None = None

    @classmethod
    def of(
        cls, column: Any, weights: Any = None, labels: NDArray[np.uint64] | None = None
    ) -> "ColumnDigest":
        """Digest an array, on the host or a GPU. `labels` are the hashes of its rows' labels."""
        weights = np.broadcast_to(1.0, len(column)) if weights is None else weights
        unordered = ordered = labelled = start = 0
        for hashes in row_hashes([column, weights]):
            powers = np.cumprod(np.full(len(hashes), _BASE, np.uint64))
            unordered += int(hashes.sum())
            ordered += int(hashes @ powers) * pow(_BASE, start, _MODULUS)
            if labels is not None:
                labelled += int(hashes @ labels[start : start + len(hashes)])
            start += len(hashes)
        ndim = 1 if math.prod(column.shape[1:]) == 1 else 2
        by_label = None if labels is None else labelled % _MODULUS
        return cls(ndim, unordered % _MODULUS, ordered % _MODULUS, by_label)

    def is_paired(self, other: "ColumnDigest") -> bool:
        """Tell whether two columns agree row by row, by position or by label."""
        by_label = self.labelled is not None and self.labelled == other.labelled
        return by_label or self.ordered == other.ordered

    @classmethod
    def of_ragged(cls, column: RaggedColumn, weights: Any) -> "ColumnDigest":
        """Digest a ragged column, with each row standing for the sum of its items' hashes."""
        hashes = np.concatenate([np.zeros(1, np.uint64), *row_hashes([column.items])])
        sums = np.diff(hashes.cumsum()[column.values])[:, 0]
        return cls.of(sums >> np.uint64(11), weights)._replace(ndim=min(column.items.ndim, 2))

    @classmethod
    def joined(cls, parts: Sequence["ColumnDigest"], starts: Sequence[int]) -> "ColumnDigest":
        """Return the digest of a column from those of its parts, which begin at `starts`."""
        pairs = zip(parts, starts, strict=True)
        ordered = sum(part.ordered * pow(_BASE, start, _MODULUS) for part, start in pairs)
        unordered = sum(part.unordered for part in parts)
        return cls(parts[0].ndim, unordered % _MODULUS, ordered % _MODULUS)


class RowsDigest(NamedTuple):
    """The digests of the rows in use.

    Attributes:
        weights: Of the weights, in any order.
        label_kind: What labels the rows: "position", "integer" or another type's name. It is ""
            if the labels do not tell which rows these are, as when they run from 0 without a gap.
        labels: Of those labels, in any order.
    """

    columns: list[ColumnDigest]
    weights: int
    label_kind: str = ""
    labels: int = 0

    @classmethod
    def of(
        cls, columns: Sequence[Any], weights: Any, index: Any = None, is_given: bool = True
    ) -> "RowsDigest":
        """Digest rows in memory. Unless their `index` `is_given`, it holds their positions."""
        count, hashes, kind = len(columns[0]), None, ""
        if index is not None:
            hashes = _label_hashes(index)
            is_integer = index.dtype.kind in "iu"
            if not (is_integer and not index.hasnans and index.max() < count):
                kind = "position" if not is_given else "integer" if is_integer else str(index.dtype)
        of_weights = ColumnDigest.of(np.broadcast_to(1.0, count), weights).unordered
        of_columns = [ColumnDigest.of(column, weights, hashes) for column in columns]
        return cls(of_columns, of_weights, kind, 0 if hashes is None else int(hashes.sum()))

    @classmethod
    def joined(cls, parts: Sequence["RowsDigest"], starts: Sequence[int]) -> "RowsDigest":
        """Return the digests of all the rows from those of partitions, which begin at `starts`."""
        by_column = zip(*(part.columns for part in parts), strict=True)
        weights = sum(part.weights for part in parts) % _MODULUS
        return cls([ColumnDigest.joined(each, starts) for each in by_column], weights)


def design_digest(designs: Sequence[Any], index: Any) -> ColumnDigest:
    """Digest SciPy sparse arrays with the same rows, whatever the order of their columns."""
    labels, sums = _label_hashes(index), []
    powers = np.cumprod(np.full(len(index), _BASE, np.uint64))
    for design in (each.tocsc() for each in designs):
        hashes = np.concatenate([np.zeros(0, np.uint64), *row_hashes([design.data])])
        terms = hashes, hashes * powers[design.indices], hashes * labels[design.indices]
        totals = np.pad(np.cumsum(terms, axis=1), [(0, 0), (1, 0)])
        sums.append(np.diff(totals[:, design.indptr]))
    by_column = np.hstack(sums) >> np.uint64(11)  # as many bits as a float holds
    return ColumnDigest(2, *(ColumnDigest.of(each).unordered for each in by_column))


def _label_hashes(index: Any) -> NDArray[np.uint64]:
    import pandas as pd

    if index.dtype.kind in "iu" and not index.hasnans:
        values = index.to_numpy(np.int64)
    elif index.dtype == object and index.nlevels == 1:  # which may hold tuples, or mixed types
        values = np.array(list(map(str, index)), object)
    else:
        return pd.util.hash_pandas_object(index).to_numpy() | np.uint64(1)
    return pd.util.hash_array(values, categorize=False) | np.uint64(1)
