"""Columns that pair up row by row, with no value missing or infinite."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from probad.errors import DataError
from probad.modeling.alignment import common_index
from probad.modeling.arrays import Reading
from probad.modeling.names import listing
from probad.modeling.rows import RowNames

_MISSING = 'Fill in such rows, or pass nan_policy="omit" to drop them.'


def complete_rows(
    columns: Mapping[str, Reading], omit: bool
) -> tuple[dict[str, NDArray[np.generic]], RowNames]:
    """The columns' values, copied only if rows are omitted, and the names of those that remain."""
    rows = RowNames(common_index({name: column.index for name, column in columns.items()}))
    values = {name: column.values for name, column in columns.items()}
    if len(set(map(len, values.values()))) > 1:
        lengths = listing(f"{name} has {len(column)}" for name, column in values.items())
        raise DataError(
            f"Columns have unequal lengths: {lengths} rows. "
            "If every row should receive an array whole, wrap it in probad.shared()."
        )
    doubtful = {name: column for name, column in columns.items() if not column.has_only_numbers()}
    if not doubtful:
        return values, rows

    missing = {name: column.missing_rows() for name, column in doubtful.items()}
    if not omit:
        for name, column in doubtful.items():
            rows.refuse(missing[name], np.asarray, _is_missing(column), _MISSING)
    elif (omitted := np.logical_or.reduce(list(missing.values()))).all():
        counts = listing(f"{name} in {marks.sum()}" for name, marks in missing.items())
        raise DataError(
            f"All {len(omitted)} rows have a missing value, so none is left to fit: {counts}."
        )
    elif omitted.any():
        values = {name: column[~omitted] for name, column in values.items()}
        rows = RowNames(rows.index, np.flatnonzero(omitted))

    fix = "Drop or correct such rows."
    fix += " nan_policy omits only missing values." if omit else ""
    for name, column in doubtful.items():
        if not column.is_ends:
            rows.refuse(values[name], np.isinf, f"{column.label} is infinite", fix)
    return values, rows


def _is_missing(column: Reading) -> str:
    if column.is_ends:
        return f"{column.label} is missing (both ends are NaN)"
    return f"{column.label} is " + (
        "NaN (missing)" if column.null is None else "missing (null or masked)"
    )
