"""A random sample of rows that are not in memory, and rules for the rows that it must include.

It is a priority sample. A row's key is the log of a uniform number over its weight, and the
smallest keys are kept, so the samples of two partitions merge into that of both. A `RowSelector`
adds rows, so that a check that holds for the sample holds for all rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.data.checked_rows import RowBlock
from probad.data.row_names import Columns, Mask
from probad.errors import DataError

RowSelector = Callable[[Columns, Array], Sequence[int]]  # given columns and weights

_MAX_CATEGORIES = 1 << 16
_NARROW_SIZE = 8000  # rows of one or two numbers: enough for a family's start and for a plot
_WIDE_SIZE = 128  # other rows serve only for their types and the self-check


@dataclass(frozen=True, eq=False)
class RowSample:
    """The sampled rows, with their own weights and their keys."""

    columns: list[NDArray[Any]]
    weights: Array
    keys: Array

    @classmethod
    def of(cls, rows: RowBlock, seed: int, selector: RowSelector | None) -> Self:
        count = len(rows.columns[0])
        weights = np.broadcast_to(1.0, count) if rows.weights is None else rows.weights
        with np.errstate(divide="ignore"):
            keys = -np.random.default_rng(seed).standard_exponential(count) - np.log(weights)
        return cls(rows.columns, weights, keys)._pruned(selector)

    @classmethod
    def merged(cls, samples: Sequence[Self], selector: RowSelector | None) -> Self:
        shapes = {tuple(column.shape[1:] for column in each.columns) for each in samples}
        if len(shapes) > 1:
            raise DataError(f"The partitions have rows of different shapes: {sorted(shapes)}.")
        parts = ([*each.columns, each.weights, each.keys] for each in samples)
        *columns, weights, keys = map(np.concatenate, zip(*parts, strict=True))
        return cls(columns, weights, keys)._pruned(selector)

    def is_complete(self) -> bool:
        """Return whether it has every row of positive weight."""
        return self._threshold() == np.inf

    def sampling_weights(self) -> Array:
        """Return the weight that each row represents. One that was only selected keeps its own."""
        threshold = self._threshold()
        floor = np.exp(-threshold)
        return np.where(self.keys < threshold, self.weights.clip(floor), self.weights)

    def _pruned(self, selector: RowSelector | None) -> Self:
        is_kept = (self.keys <= self._threshold()) & (self.keys < np.inf)
        if selector:
            is_kept[list(selector(self.columns, self.weights))] = True
        rows = np.flatnonzero(is_kept)
        return type(self)([c[rows] for c in self.columns], self.weights[rows], self.keys[rows])

    def _threshold(self) -> float:
        """Return the smallest key that is not in the sample."""
        is_narrow = sum(np.prod(column.shape[1:]) for column in self.columns) <= 2
        size = _NARROW_SIZE if is_narrow else _WIDE_SIZE
        return float(np.partition(self.keys, size)[size]) if len(self.keys) > size else np.inf


def extreme_rows(columns: Columns, weights: Array) -> list[int]:
    """Select the extreme values and intervals, a non-integer row, and a row open at one end."""
    lower, upper = columns[0], columns[-1]
    has_weight = weights > 0
    rows, is_exact = [], lower == upper
    for kind in (has_weight & is_exact, has_weight & ~is_exact):
        if kind.all():
            rows += [upper.argmin(), lower.argmax()]
        elif (among := np.flatnonzero(kind)).size:
            rows += [among[upper[among].argmin()], among[lower[among].argmax()]]
    if lower.dtype.kind == "f":
        rows += _first(has_weight & (np.ceil(lower) > np.floor(upper)))
        rows += _first(has_weight & (np.isinf(lower) != np.isinf(upper)))
    return list(map(int, rows))


def category_rows(columns: Columns, _weights: Array) -> list[int]:
    """Select a row that is not a valid category, or else one row of each category."""
    (k,) = columns
    if bad := _first((k < 0) | (k % 1 != 0)):
        return bad
    rows = np.unique(k, return_index=True)[1]
    if len(rows) > _MAX_CATEGORIES:
        raise DataError(f"Data in partitions can have at most {_MAX_CATEGORIES:,} categories.")
    return rows.tolist()


def _first(mask: Mask) -> list[Any]:
    return [mask.argmax()] if mask.any() else []
