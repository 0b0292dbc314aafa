"""The interface of checked data wherever it is stored, and the checks on rows in memory."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.backends.arguments import Arguments
from probad.backends.hardware import Hardware
from probad.backends.row_sum import Backend, RowSum
from probad.data import hints
from probad.data.alignment import common_index
from probad.data.columns import ParsedColumn
from probad.data.digests import RowsDigest
from probad.data.names import listing
from probad.data.row_names import (
    COUNTING,
    BadRows,
    ColumnMap,
    Mask,
    RowNames,
    RowTest,
    in_rows,
    scan,
)
from probad.data.snapshots import rows_checksum
from probad.errors import DataError

T = TypeVar("T")
Table = Mapping[str, ParsedColumn]  # by the title that messages use

WEIGHTS, CLUSTER = "weights", "cluster"  # their titles among the columns
CENSORED_LABEL = "The censored value"
FORMULA_COLUMN = "The regression's column"  # how the label of such a column begins

# The ranks of errors, which order them across partitions. One about pandas indexes has rank 0.
_UNORDERED, _MISSING, _INFINITE, _NEGATIVE = range(1, 5)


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

    def n_nonzero_weights(self) -> int | None:
        """Return the number of rows whose weight is not 0, or None if there are no weights."""

    def name(self, row: int, *notes: str) -> str:
        """Describe a row by its position and label in the user's data."""

    def find(self, is_bad: RowTest) -> BadRows | None:
        """Find the rows that fail a test. The sample's `RowSelector` must include one, if any."""

    def digest(self) -> RowsDigest:
        """Return the digests of all the rows in use."""

    def summarise(self, job: "Callable[[RowBlock], T]") -> list[T]:
        """Return what a job gives for each block of all the rows. It may have to be pickled."""

    def mapped(self, compute: ColumnMap, selector: Any = None) -> Self:
        """Return the same rows with other columns, which are not checked.

        For partitions it takes a pass, with a new sample that has a `RowSelector`'s rows.
        """

    def in_rows(self, first: int, count: int) -> str:
        return in_rows(self.name(first, COUNTING), count)


class RowBlock:
    """The columns and weights of a table in memory, which is all the data or one partition of it.

    They are copied only if rows are omitted. Without `check`, they are known to be valid.
    """

    first = 0  # for a partition, the number of its first row among those in use

    def __init__(self, table: Table, names: RowNames, omit: bool, check: bool = True) -> None:
        self.missing: dict[str, int] = {}  # the number of omitted rows, by column
        if omit:
            table, omitted, self.missing = _drop_missing(table)
            names = replace(names, omitted=omitted)
        if check:
            _require_finite(table, names, omit)
        self._names = names
        self.columns = [c.values for title, c in table.items() if title not in (WEIGHTS, CLUSTER)]
        self.clusters = table[CLUSTER].values if CLUSTER in table else None  # a number for each
        self.weights: Array | None = None
        if column := table.get(WEIGHTS):
            self.weights = weights = column.values.astype(np.float64, copy=False)
            if check and weights.min(initial=0) < 0:
                problem = f"{column.label} is negative"
                names.reject(weights, lambda w: w < 0, problem, "Correct them.", _NEGATIVE)

    def checksum(self) -> int:
        others = [each for each in (self.weights, self.clusters) if each is not None]
        return rows_checksum([*self.columns, *others])

    def index(self) -> Any:
        """Return a pandas index of the rows: their labels, or their positions in the data."""
        return self._names.labels(len(self.columns[0]))

    def with_omitted(self) -> tuple[Any, Mask | None]:
        """Return `index` with the omitted rows too, and if there are any, a mask of the others."""
        if (omitted := self._names.omitted) is None:
            return self.index(), None
        is_kept = np.ones(len(self.columns[0]) + len(omitted), bool)
        is_kept[omitted] = False
        return replace(self._names, omitted=None).labels(len(is_kept)), is_kept

    def name(self, row: int, *notes: str) -> str:
        return self._names.name(row, *notes)

    def find(self, is_bad: RowTest) -> BadRows | None:
        def in_range(rows: slice) -> Mask:
            weights = None if self.weights is None else self.weights[rows]
            return is_bad([column[rows] for column in self.columns], weights)

        row, count = scan(self.columns[0], in_range)
        if not count:
            return None
        return BadRows(self.name(row, COUNTING), [column[row] for column in self.columns], count)


class InMemoryRows(RowBlock, CheckedRows):
    """`CheckedRows` on the host or on a GPU."""

    def __init__(self, table: Table, omit: bool, hardware: Hardware) -> None:
        index = common_index({title: column.index for title, column in table.items()})
        lengths = {title: len(column.values) for title, column in table.items()}
        require_equal_lengths(lengths)
        super().__init__(table, RowNames(index), omit)
        self._hardware, self.n_rows = hardware, len(self.columns[0]) if table else 0
        self.n_omitted = max(lengths.values(), default=0) - self.n_rows
        if self.missing and not self.n_rows:
            raise none_left(self.n_omitted, self.missing.items())
        self.nobs: float | None = self.n_rows or None
        if self.weights is not None:
            self.nobs = observation_count(float(self.weights.sum()))

    def n_nonzero_weights(self) -> int | None:
        return None if self.weights is None else int(np.count_nonzero(self.weights))

    def digest(self) -> RowsDigest:
        return RowsDigest.of(
            self.columns, self.weights, self.index(), self._names.index is not None
        )

    def summarise(self, job: Callable[[RowBlock], T]) -> list[T]:
        return [job(self)]

    def mapped(self, compute: ColumnMap, selector: Any = None) -> Self:
        other = copy.copy(self)
        other.columns = compute(self.columns)
        return other

    def row_sum(self, function: Any, arguments: Arguments, weights: Array | None) -> RowSum:
        return self._hardware.row_sum(function, arguments, weights)


def _drop_missing(columns: Table) -> tuple[Table, NDArray[np.intp] | None, dict[str, int]]:
    """Return the complete rows, the positions of the others, and their number by column."""
    masks = {name: c.missing_rows() for name, c in columns.items() if not c.is_surely_valid()}
    counts = {name: int(mask.sum()) for name, mask in masks.items() if mask.any()}
    if not counts:
        return columns, None, counts
    omitted = np.logical_or.reduce(list(masks.values()))
    kept = {name: replace(c, values=c.values[~omitted], null=None) for name, c in columns.items()}
    return kept, np.flatnonzero(omitted), counts


def _require_finite(columns: Table, names: RowNames, omit: bool) -> None:
    """Raise `DataError` for the first column with a missing value, or else with an infinity."""
    unverified = [(k, c) for k, c in enumerate(columns.values()) if not c.is_surely_valid()]
    for position, column in unverified:
        how = "NaN (missing)" if column.null is None else "missing (null or masked)"
        problem = f"{column.label} is {'missing (both ends are NaN)' if column.is_ends else how}"
        remedy = _advice(column, 'fill in such rows, or pass nan_policy="omit" to drop them.')
        names.reject(column.missing_rows(), np.asarray, problem, remedy, _MISSING, position)
    for position, column in unverified:
        if not column.is_ends:
            problem = f"{column.label} is infinite"
            remedy = _advice(column, "drop or correct such rows.")
            remedy += " nan_policy omits only missing values." * omit
            names.reject(column.values, np.isinf, problem, remedy, _INFINITE, position)


def _advice(column: ParsedColumn, remedy: str) -> str:
    has_role = column.label.startswith((WEIGHTS, CLUSTER, FORMULA_COLUMN))
    if column.is_ends or column.levels is not None or has_role:
        return remedy[0].upper() + remedy[1:]
    return f"{hints.OPEN_ENDS} Otherwise {remedy}"


def require_equal_lengths(lengths: Mapping[str, int]) -> None:
    if len(set(lengths.values())) > 1:
        described = listing(f"{name} has {length}" for name, length in lengths.items())
        raise DataError(
            f"Columns have unequal lengths: {described} rows. "
            "If every row should receive an array whole, wrap it in probad.shared()."
        )


def none_left(n_rows: int, missing: Iterable[tuple[str, int]]) -> DataError:
    counts = listing(f"{name} in {count}" for name, count in missing)
    return DataError(f"All {n_rows} rows have a missing value, so none is complete: {counts}.")


def observation_count(total_weight: float) -> float:
    """Return the sum of the weights, as an int if it is whole."""
    if total_weight == 0:
        raise DataError("All weights are zero: there are no rows to fit.")
    return int(total_weight) if total_weight.is_integer() else total_weight


def require_ordered_ends(lower: Array, upper: Array, index: Any = None) -> None:
    is_empty = (lower > upper) | (lower == math.inf) | (upper == -math.inf)
    problem = "Censored has no value between its ends"
    remedy = "lower must be at most upper, and an open end is -inf for lower and inf for upper."
    RowNames(index).reject(is_empty, np.asarray, problem, remedy, _UNORDERED)


def censored_columns(lower: Array, upper: Array, index: Any = None) -> list[ParsedColumn]:
    """Return both ends, with infinities for the open ones. A row with two NaNs is missing."""
    missing = np.isnan(lower) & np.isnan(upper)
    null = missing if missing.any() else None
    return [
        ParsedColumn(CENSORED_LABEL, np.where(np.isnan(end), far, end), null, index, is_ends=True)
        for end, far in ((lower, -math.inf), (upper, math.inf))
    ]
