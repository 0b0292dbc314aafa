"""A user's numbers as arrays that the back end can read in place, or the reason why not."""

import decimal
import math
import numbers
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad.errors import DataError

# Scans go block by block, so that their temporaries do not grow with the data.
_BLOCK_ENTRIES = 1 << 15
_NUMBER_TYPES = (numbers.Real, decimal.Decimal, np.bool_)


def as_numbers(values: Any, label: str) -> NDArray[Any]:
    """An array of bools, integers or floats. One that already is such an array is not copied."""
    if type(values) is not np.ndarray:
        _refuse_lossy_containers(values, label)
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"{label} has rows of unequal length.") from None
    dtype = array.dtype
    if dtype.kind == "f" and dtype.itemsize not in (4, 8):
        return array.astype(np.float64)
    if dtype.kind in "biuf":
        return array if dtype.isnative else array.astype(dtype.newbyteorder("="))
    if dtype.kind in "OSUT":
        # NumPy turns a whole list into text if one item is, which would hide the culprit.
        return _from_objects(np.asarray(values, dtype=object), label)
    raise DataError(f"{label} holds {dtype} values. Convert them to real numbers first.")


def require_finite(column: NDArray[Any], label: str) -> None:
    """Refuse NaN and infinities, in one pass if there are none."""
    if column.dtype.kind != "f":
        return
    with np.errstate(all="ignore"):
        if math.isfinite(column.sum()):
            return
    refuse_rows(column, np.isnan, f"{label} is NaN (missing)", "Drop or fill in such rows.")
    refuse_rows(column, np.isinf, f"{label} is infinite", "Drop or correct such rows.")


def refuse_rows(
    column: NDArray[Any], is_bad: Callable[[NDArray[Any]], NDArray[np.bool_]], fault: str, fix: str
) -> None:
    """Raise if `is_bad` holds for any entry of the column."""
    first, count = find_rows(blocks(column), lambda rows: is_bad(column[rows]))
    if count:
        raise DataError(f"{fault} {in_rows(first, count)}. {fix}")


def find_rows(
    row_blocks: Iterator[slice], is_bad: Callable[[slice], NDArray[np.bool_]]
) -> tuple[int, int]:
    """The first row with an entry that `is_bad` marks, and the number of such rows."""
    first, count = -1, 0
    for rows in row_blocks:
        marks = is_bad(rows)
        bad = marks.any(axis=tuple(range(1, marks.ndim)))
        if not count and bad.any():
            first = rows.start + int(bad.argmax())
        count += int(np.count_nonzero(bad))
    return first, count


def blocks(column: NDArray[Any]) -> Iterator[slice]:
    """Consecutive ranges of rows that cover the column."""
    return row_ranges(len(column), math.prod(column.shape[1:]))


def row_ranges(n_rows: int, row_size: int = 1) -> Iterator[slice]:
    step = max(_BLOCK_ENTRIES // max(row_size, 1), 1)
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def in_rows(first: int, count: int) -> str:
    if count == 1:
        return f"in 1 row, row {first} (counting from 0)"
    return f"in {count} rows, first in row {first} (counting from 0)"


def _refuse_lossy_containers(values: Any, label: str) -> None:
    """Refuse what `np.asarray` would turn into plain numbers that mean something else."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        mask = np.atleast_1d(values.mask)
        refuse_rows(mask, np.asarray, f"{label} is masked", "Drop or fill in such rows.")
    if getattr(getattr(values, "dtype", None), "name", None) == "category":
        raise DataError(
            f"{label} is categorical. Pass its .cat.codes for group numbers, "
            "or convert it with .astype(float) for its values."
        )


def _from_objects(objects: NDArray[Any], label: str) -> NDArray[Any]:
    is_foreign = np.vectorize(lambda item: not isinstance(item, _NUMBER_TYPES), otypes=[bool])
    if objects.ndim == 0 and is_foreign(objects):
        raise DataError(f"{label} must be a number or an array of numbers, not {objects.item()!r}.")
    column = np.atleast_1d(objects)
    first, count = find_rows(blocks(column), lambda rows: is_foreign(column[rows]))
    if count:
        culprit = next(v for v in column[first : first + 1].flat if is_foreign(v))
        raise DataError(
            f"{label} is not a number {in_rows(first, count)}: {culprit!r}. "
            "Convert text to numbers, and drop or fill in missing values."
        )
    typed = np.array(objects.tolist())  # lets integers stay integers
    return objects.astype(np.float64) if typed.dtype.kind == "O" else as_numbers(typed, label)
