"""A random sample of the rows of Dask data, drawn in the pass that checks it.

It is a priority sample. A row's key is the log of a uniform number over its weight, and the
smallest keys are kept, so the samples of two partitions merge into that of both.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.data.row_names import Columns
from probad.data.selectors import RowSelector
from probad.errors import DataError

_NARROW_SIZE = 8000  # rows of one or two numbers: enough for a family's start and for a plot
_WIDE_SIZE = 128  # other rows serve only for their types and the self-check


@dataclass(frozen=True, eq=False)
class RowSample:
    """The sampled rows, with their own weights and their keys."""

    columns: list[NDArray[Any]]
    weights: Array
    keys: Array

    @classmethod
    def of(
        cls, columns: Columns, weights: Array | None, seed: int, selector: RowSelector | None
    ) -> "RowSample":
        keys = -np.random.default_rng(seed).standard_exponential(len(columns[0]))
        if weights is not None:
            with np.errstate(divide="ignore"):
                keys -= np.log(weights)
        return cls._smallest_keys(columns, weights, keys, selector)

    @classmethod
    def merged(cls, samples: Sequence["RowSample"], selector: RowSelector | None) -> "RowSample":
        shapes = {tuple(column.shape[1:] for column in each.columns) for each in samples}
        if len(shapes) > 1:
            raise DataError(f"The partitions have rows of different shapes: {sorted(shapes)}.")
        parts = ([*each.columns, each.weights, each.keys] for each in samples)
        *columns, weights, keys = map(np.concatenate, zip(*parts, strict=True))
        return cls._smallest_keys(columns, weights, keys, selector)

    @classmethod
    def _smallest_keys(
        cls, columns: Columns, weights: Array | None, keys: Array, selector: RowSelector | None
    ) -> "RowSample":
        is_kept = (keys <= _threshold(columns, keys)) & (keys < np.inf)
        if selector:
            is_kept[list(selector(columns, weights))] = True
        rows = np.flatnonzero(is_kept)
        own = np.ones(len(rows)) if weights is None else weights[rows]
        return cls([column[rows] for column in columns], own, keys[rows])

    def is_complete(self) -> bool:
        """Return whether it has every row of positive weight."""
        return _threshold(self.columns, self.keys) == np.inf

    def sampling_weights(self) -> Array:
        """Return the weight that each row represents. One that was only selected keeps its own."""
        threshold = _threshold(self.columns, self.keys)
        floor = np.exp(-threshold)
        return np.where(self.keys < threshold, self.weights.clip(floor), self.weights)


def _threshold(columns: Columns, keys: Array) -> float:
    """Return the smallest key that is not in the sample."""
    is_narrow = sum(np.prod(column.shape[1:]) for column in columns) <= 2
    size = _NARROW_SIZE if is_narrow else _WIDE_SIZE
    return float(np.partition(keys, size)[size]) if len(keys) > size else np.inf
