"""The interface of checked data wherever it is stored, and its implementation in memory."""

import functools
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.backends.arguments import Arguments
from probad.backends.hardware import Hardware
from probad.backends.row_sum import Backend, RowSum
from probad.data import validation
from probad.data.alignment import common_index
from probad.data.row_names import COUNTING, BadRows, RowNames, RowTest, in_rows


class CheckedRows(Backend, Protocol):
    """Columns of equal length with no missing or infinite value, and their weights.

    Unless the data is in memory, `columns` is a sample of the rows and `weights` are its sampling
    weights. `row_sum` takes arguments made of these, and still sums over all the rows.
    """

    columns: list[NDArray[Any]]
    weights: Array | None = None
    is_in_memory: bool = True  # the host's or a GPU's
    is_sample: bool = False  # whether `columns` lacks any row of positive weight
    n_rows: int
    n_omitted: int = 0  # rows dropped for a missing value
    nobs: float | None  # the total weight, or None if there are no columns
    n_nonzero_weights: int | None  # None if there are no weights

    def name(self, row: int, *notes: str) -> str:
        """Describe a row by its position and label in the user's data."""

    def find(self, is_bad: RowTest) -> BadRows | None:
        """Find the rows that fail a test. The sample's `RowSelector` must include one, if any."""

    def in_rows(self, first: int, count: int) -> str:
        return in_rows(self.name(first, COUNTING), count)


class InMemoryRows(validation.RowBlock, CheckedRows):
    """`CheckedRows` on the host or on a GPU."""

    def __init__(self, table: validation.Table, omit: bool, hardware: Hardware) -> None:
        index = common_index({title: column.index for title, column in table.items()})
        lengths = {title: len(column.values) for title, column in table.items()}
        validation.require_equal_lengths(lengths)
        super().__init__(table, RowNames(index), omit)
        self._hardware, self.n_rows = hardware, len(self.columns[0]) if table else 0
        self.n_omitted = max(lengths.values(), default=0) - self.n_rows
        if self.missing and not self.n_rows:
            raise validation.none_left(self.n_omitted, self.missing.items())
        self.nobs: float | None = self.n_rows or None
        if self.weights is not None:
            self.nobs = validation.observation_count(float(self.weights.sum()))

    @functools.cached_property
    def n_nonzero_weights(self) -> int | None:
        return None if self.weights is None else int(np.count_nonzero(self.weights))

    def row_sum(self, function: Any, arguments: Arguments, weights: Array | None) -> RowSum:
        return self._hardware.row_sum(function, arguments, weights)
