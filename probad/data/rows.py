"""Finding bad rows, and naming them as the user knows them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from probad.errors import DataError

Marks = NDArray[np.bool_]
# Marks some rows, given their part of each column and their weights.
RowTest = Callable[[Sequence[NDArray[Any]], NDArray[Any] | None], Marks]

# Scans go block by block, so that their temporaries do not grow with the data.
_BLOCK_ENTRIES = 1 << 15
_COUNTING = "counting from 0"


@dataclass(frozen=True, eq=False)
class RowNames:
    """The way back from the rows in use to the user's data, which may have had more."""

    index: Any = None  # pandas' labels for the user's rows
    omitted: NDArray[np.intp] | None = None  # positions among the user's rows, ascending
    offset: int = 0  # the rows before these, if they are one partition of the user's

    def position(self, row: int) -> int:
        if self.omitted is None:
            return row
        kept_before = self.omitted - np.arange(len(self.omitted))
        return row + int(np.searchsorted(kept_before, row, side="right"))

    def name(self, row: int, *notes: str) -> str:
        """Such as "row 7", or "row 7 (index label 'Oslo')"."""
        own = self.position(row)
        position = self.offset + own
        if self.index is not None:
            (label,) = self.index[own : own + 1].tolist()
            if not (isinstance(label, int | float) and label == position):
                notes += (f"index label {repr(label) if isinstance(label, str) else label}",)
        return f"row {position} ({'; '.join(notes)})" if notes else f"row {position}"

    def in_rows(self, first: int, count: int) -> str:
        return _in_rows(self.name(first, _COUNTING), count)

    def refuse(
        self, column: NDArray[Any], is_bad: Callable[[NDArray[Any]], Marks], fault: str, fix: str
    ) -> None:
        """Raise if `is_bad` holds for any entry of the column."""
        first, count = find_rows(blocks(column), lambda rows: is_bad(column[rows]))
        if count:
            raise DataError(f"{fault} {self.in_rows(first, count)}. {fix}")


class BadRows(NamedTuple):
    """The name of the first, its value in each column, and their number."""

    first: str
    values: list[Any]
    size: int

    def where(self) -> str:
        return _in_rows(self.first, self.size)


def _in_rows(first: str, count: int) -> str:
    return f"in 1 row, {first}" if count == 1 else f"in {count} rows, first in {first}"


def find_bad_rows(
    columns: Sequence[NDArray[Any]],
    weights: NDArray[Any] | None,
    name: Callable[..., str],
    is_bad: RowTest,
) -> BadRows | None:
    def in_block(rows: slice) -> Marks:
        return is_bad([each[rows] for each in columns], None if weights is None else weights[rows])

    row, count = find_rows(blocks(columns[0]), in_block)
    if not count:
        return None
    return BadRows(name(row, _COUNTING), [each[row] for each in columns], count)


def find_rows(row_blocks: Iterator[slice], is_bad: Callable[[slice], Marks]) -> tuple[int, int]:
    """The first row with an entry that `is_bad` marks, and the number of such rows."""
    first, count = -1, 0
    for rows in row_blocks:
        bad = by_row(is_bad(rows))
        if not count and bad.any():
            first = rows.start + int(bad.argmax())
        count += int(np.count_nonzero(bad))
    return first, count


def by_row(marks: Marks) -> Marks:
    return np.asarray(marks.any(axis=tuple(range(1, marks.ndim))))


def blocks(column: NDArray[Any]) -> Iterator[slice]:
    """Consecutive ranges of rows that cover the column."""
    return row_ranges(len(column), math.prod(column.shape[1:]))


def row_ranges(n_rows: int, row_size: int = 1) -> Iterator[slice]:
    step = max(_BLOCK_ENTRIES // max(row_size, 1), 1)
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))
