"""Rules for the rows that a sample must include, so that a check on it holds for all rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from probad._typing import Array
from probad.data.row_names import Columns, Mask
from probad.errors import DataError

RowSelector = Callable[[Columns, Array | None], Sequence[int]]  # given columns and weights

_MAX_CATEGORIES = 1 << 16


def extreme_rows(columns: Columns, weights: Array | None) -> list[int]:
    """Select the extreme values and intervals, a non-integer row, and a row open at one end."""
    lower, upper = columns[0], columns[-1]
    has_weight = np.ones(len(lower), dtype=bool) if weights is None else weights > 0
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


def category_rows(columns: Columns, _weights: Array | None) -> list[int]:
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
