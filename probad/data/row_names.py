"""Finding invalid rows, and describing them by the user's row numbers and labels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from probad.errors import DataError

Mask = NDArray[np.bool_]
Columns = Sequence[NDArray[Any]]
ColumnMap = Callable[[Columns], list[NDArray[Any]]]  # new columns, each row from the same row
RowTest = Callable[[Columns, NDArray[Any] | None], Mask]  # of some rows' columns and weights

# Scans go block by block, so that their temporaries do not grow with the data.
_BLOCK_ENTRIES = 1 << 15
COUNTING = "counting from 0"


@dataclass(frozen=True, eq=False)
class RowNames:
    """The mapping from the rows in use to the user's rows, of which some may be omitted."""

    index: Any = None  # pandas' labels for the user's rows
    omitted: NDArray[np.intp] | None = None  # positions among the user's rows, ascending
    offset: int = 0  # the rows before these, if they are one partition of the user's

    def position(self, row: int) -> int:
        if self.omitted is None:
            return row
        kept_before = self.omitted - np.arange(len(self.omitted))
        return row + int(np.searchsorted(kept_before, row, side="right"))

    def labels(self, count: int) -> Any:
        """Return a pandas index of the `count` rows in use: their labels, or else positions."""
        import pandas as pd

        end = self.offset + count + (0 if self.omitted is None else len(self.omitted))
        index = pd.RangeIndex(self.offset, end) if self.index is None else self.index
        return index if self.omitted is None else index.delete(self.omitted)

    def name(self, row: int, *notes: str) -> str:
        """Return a phrase such as "row 7", or "row 7 (index label 'Oslo')"."""
        own = self.position(row)
        position = self.offset + own
        if self.index is not None:
            (label,) = self.index[own : own + 1].tolist()
            if not (isinstance(label, int | float) and label == position):
                notes += (f"index label {repr(label) if isinstance(label, str) else label}",)
        return f"row {position} ({'; '.join(notes)})" if notes else f"row {position}"

    def error(self, problem: str, first: int, count: int, detail: str, *rank: int) -> DataError:
        """Return the error for a problem in `count` rows. `detail` ends the message."""
        error = DataError(f"{problem} {in_rows(self.name(first, COUNTING), count)}{detail}")
        error.problem, error.detail, error.rank = problem, detail, rank or error.rank
        error.first_row, error.row_count = self.position(first), count
        return error

    def reject(
        self, column: Any, is_bad: Callable[[Any], Mask], problem: str, remedy: str, *rank: int
    ) -> None:
        """Raise `DataError` if `is_bad` holds for any entry of the column."""
        first, count = scan(column, lambda rows: is_bad(column[rows]))
        if count:
            raise self.error(problem, first, count, f". {remedy}", *rank)


class BadRows(NamedTuple):
    """The rows that fail a test: the first one's name, its value in each column, their number."""

    first: str
    values: list[Any]
    size: int

    def where(self) -> str:
        return in_rows(self.first, self.size)


def first_found(results: Sequence[BadRows | None]) -> BadRows | None:
    """Combine what a test found in consecutive blocks of rows."""
    found = [each for each in results if each]
    return found[0]._replace(size=sum(each.size for each in found)) if found else None


def in_rows(first: str, count: int) -> str:
    return f"in 1 row, {first}" if count == 1 else f"in {count} rows, first in {first}"


def any_in_row(mask: Mask) -> Mask:
    return np.asarray(mask.any(axis=tuple(range(1, mask.ndim))))


def scan(column: NDArray[Any], is_bad: Callable[[slice], Mask]) -> tuple[int, int]:
    """Return the first row with an entry that `is_bad` marks, and the number of such rows."""
    first, count = -1, 0
    step = max(_BLOCK_ENTRIES // max(math.prod(column.shape[1:]), 1), 1)
    for start in range(0, len(column), step):
        bad = any_in_row(is_bad(slice(start, start + step)))
        if not count and bad.any():
            first = start + int(bad.argmax())
        count += int(np.count_nonzero(bad))
    return first, count
