"""Columns that pair up row by row, with no value missing or infinite."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from probad.data.alignment import common_index
from probad.data.arrays import Reading
from probad.data.names import listing
from probad.data.rows import RowNames
from probad.errors import DataError

_MISSING = 'Fill in such rows, or pass nan_policy="omit" to drop them.'


def complete_rows(
    columns: Mapping[str, Reading], omit: bool
) -> tuple[dict[str, NDArray[np.generic]], RowNames]:
    """The columns' values, copied only if rows are omitted, and the names of those that remain."""
    rows = RowNames(common_index({name: column.index for name, column in columns.items()}))
    values = {name: column.values for name, column in columns.items()}
    if len(set(map(len, values.values()))) > 1:
        raise unequal_lengths((name, len(column)) for name, column in values.items())
    doubtful = {name: column for name, column in columns.items() if not column.has_only_numbers()}
    if not doubtful:
        return values, rows

    missing = {name: column.missing_rows() for name, column in doubtful.items()}
    if not omit:
        for name, column in doubtful.items():
            rows.refuse(missing[name], np.asarray, _is_missing(column), _MISSING)
    elif (omitted := np.logical_or.reduce(list(missing.values()))).all():
        raise none_left(len(omitted), ((name, marks.sum()) for name, marks in missing.items()))
    elif omitted.any():
        values = {name: column[~omitted] for name, column in values.items()}
        rows = RowNames(rows.index, np.flatnonzero(omitted))

    fix = "Drop or correct such rows."
    fix += " nan_policy omits only missing values." if omit else ""
    for name, column in doubtful.items():
        if not column.is_ends:
            rows.refuse(values[name], np.isinf, f"{column.label} is infinite", fix)
    return values, rows


def unequal_lengths(lengths: Iterable[tuple[str, int]]) -> DataError:
    described = listing(f"{name} has {length}" for name, length in lengths)
    return DataError(
        f"Columns have unequal lengths: {described} rows. "
        "If every row should receive an array whole, wrap it in probad.shared()."
    )


def none_left(n_rows: int, missing: Iterable[tuple[str, int]]) -> DataError:
    counts = listing(f"{name} in {count}" for name, count in missing)
    return DataError(f"All {n_rows} rows have a missing value, so none is left to fit: {counts}.")


def _is_missing(column: Reading) -> str:
    if column.is_ends:
        return f"{column.label} is missing (both ends are NaN)"
    return f"{column.label} is " + (
        "NaN (missing)" if column.null is None else "missing (null or masked)"
    )
