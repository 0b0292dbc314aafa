"""A few rows that stand in for all of Dask data, drawn in the pass that checks it.

It is a priority sample. A row's key is the log of a uniform number over its weight, and the least
keys are kept, so the samples of two partitions merge into that of both.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.data.rows import Marks
from probad.errors import DataError

Columns = Sequence[NDArray[Any]]
# Picks rows that must be in the sample, so that a fault shows there if it shows anywhere.
Witnesses = Callable[[Columns, Array | None], Sequence[int]]

_FOR_A_START = 8000  # rows, which are also enough for a plot
_FOR_TYPES = 128  # and for the self-check
_MOST_CATEGORIES = 1 << 16


@dataclass(frozen=True, eq=False)
class RowSample:
    columns: list[NDArray[Any]]
    weights: Array
    keys: Array

    @classmethod
    def of(
        cls, columns: Columns, weights: Array | None, seed: int, witnesses: Witnesses | None
    ) -> "RowSample":
        keys = -np.random.default_rng(seed).standard_exponential(len(columns[0]))
        if weights is not None:
            with np.errstate(divide="ignore"):
                keys -= np.log(weights)
        return cls._thinned(columns, weights, keys, witnesses)

    @classmethod
    def merged(cls, samples: Sequence["RowSample"], witnesses: Witnesses | None) -> "RowSample":
        shapes = {tuple(column.shape[1:] for column in each.columns) for each in samples}
        if len(shapes) > 1:
            raise DataError(f"The partitions have rows of different shapes: {sorted(shapes)}.")
        parts = ([*each.columns, each.weights, each.keys] for each in samples)
        *columns, weights, keys = map(np.concatenate, zip(*parts, strict=True))
        return cls._thinned(columns, weights, keys, witnesses)

    @classmethod
    def _thinned(
        cls, columns: Columns, weights: Array | None, keys: Array, witnesses: Witnesses | None
    ) -> "RowSample":
        is_kept = (keys <= _threshold(columns, keys)) & (keys < np.inf)
        if witnesses:
            is_kept[list(witnesses(columns, weights))] = True
        rows = np.flatnonzero(is_kept)
        own = np.ones(len(rows)) if weights is None else weights[rows]
        return cls([column[rows] for column in columns], own, keys[rows])

    def is_whole(self) -> bool:
        """Whether it has every row that counts."""
        return _threshold(self.columns, self.keys) == np.inf

    def shares(self) -> Array:
        """The weight that each row stands for. A mere witness stands for itself."""
        threshold = _threshold(self.columns, self.keys)
        least = np.exp(-threshold)
        return np.where(self.keys < threshold, self.weights.clip(least), self.weights)


def _threshold(columns: Columns, keys: Array) -> float:
    """The least key beyond those of the sample."""
    is_narrow = sum(np.prod(column.shape[1:]) for column in columns) <= 2
    size = _FOR_A_START if is_narrow else _FOR_TYPES
    return float(np.partition(keys, size)[size]) if len(keys) > size else np.inf


def family_witnesses(columns: Columns, weights: Array | None) -> list[int]:
    """The outermost values and intervals, a row without a whole number, and one open at one end."""
    lower, upper = columns[0], columns[-1]
    counts = np.ones(len(lower), dtype=bool) if weights is None else weights > 0
    rows, is_exact = [], lower == upper
    for kind in (counts & is_exact, counts & ~is_exact):
        if kind.all():
            rows += [upper.argmin(), lower.argmax()]
        elif (among := np.flatnonzero(kind)).size:
            rows += [among[upper[among].argmin()], among[lower[among].argmax()]]
    if lower.dtype.kind == "f":
        rows += _first(counts & (np.ceil(lower) > np.floor(upper)))
        rows += _first(counts & (np.isinf(lower) != np.isinf(upper)))
    return list(map(int, rows))


def category_witnesses(columns: Columns, _weights: Array | None) -> list[int]:
    """A row that is no category, or else one row of each."""
    (k,) = columns
    if bad := _first((k < 0) | (k % 1 != 0)):
        return bad
    rows = np.unique(k, return_index=True)[1]
    if len(rows) > _MOST_CATEGORIES:
        raise DataError(f"Dask data can have at most {_MOST_CATEGORIES:,} different categories.")
    return rows.tolist()


def _first(marks: Marks) -> list[Any]:
    return [marks.argmax()] if marks.any() else []
