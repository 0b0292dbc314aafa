"""The checks on missing and infinite values, for data in memory and for each partition alike."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.data.columns import ParsedColumn
from probad.data.names import listing
from probad.data.row_names import RowNames
from probad.errors import DataError

Table = Mapping[str, ParsedColumn]  # by the title that messages use

CENSORED_LABEL = "The censored value"


def drop_missing(columns: Table) -> tuple[Table, NDArray[np.intp] | None, dict[str, int]]:
    """Return the complete rows, the positions of the others, and their number by column."""
    masks = {name: c.missing_rows() for name, c in columns.items() if not c.is_surely_valid()}
    counts = {name: int(mask.sum()) for name, mask in masks.items() if mask.any()}
    if not counts:
        return columns, None, counts
    omitted = np.logical_or.reduce(list(masks.values()))
    kept = {name: replace(c, values=c.values[~omitted], null=None) for name, c in columns.items()}
    return kept, np.flatnonzero(omitted), counts


def require_finite(columns: Table, names: RowNames, omit: bool) -> None:
    """Raise `DataError` for the first column with a missing value, or else with an infinity."""
    suspect = [(k, c) for k, c in enumerate(columns.values()) if not c.is_surely_valid()]
    for position, column in suspect:
        how = "NaN (missing)" if column.null is None else "missing (null or masked)"
        problem = f"{column.label} is {'missing (both ends are NaN)' if column.is_ends else how}"
        remedy = 'Fill in such rows, or pass nan_policy="omit" to drop them.'
        names.reject(column.missing_rows(), np.asarray, problem, remedy, 0, position)
    remedy = "Drop or correct such rows." + " nan_policy omits only missing values." * omit
    for position, column in suspect:
        if not column.is_ends:
            problem = f"{column.label} is infinite"
            names.reject(column.values, np.isinf, problem, remedy, 1, position)


def require_equal_lengths(lengths: Mapping[str, int]) -> None:
    if len(set(lengths.values())) > 1:
        described = listing(f"{name} has {length}" for name, length in lengths.items())
        raise DataError(
            f"Columns have unequal lengths: {described} rows. "
            "If every row should receive an array whole, wrap it in probad.shared()."
        )


def none_left(n_rows: int, missing: Iterable[tuple[str, int]]) -> DataError:
    counts = listing(f"{name} in {count}" for name, count in missing)
    return DataError(f"All {n_rows} rows have a missing value, so none is left to fit: {counts}.")


def require_ordered_ends(lower: Array, upper: Array, index: Any = None) -> None:
    RowNames(index).reject(
        (lower > upper) | (lower == math.inf) | (upper == -math.inf),
        np.asarray,
        "Censored has no value between its ends",
        "lower must be at most upper, and an open end is -inf for lower and inf for upper.",
    )


def censored_columns(lower: Array, upper: Array, index: Any = None) -> list[ParsedColumn]:
    """Return both ends, with infinities for the open ones. A row with two NaNs is missing."""
    missing = np.isnan(lower) & np.isnan(upper)
    null = missing if missing.any() else None
    return [
        ParsedColumn(CENSORED_LABEL, np.where(np.isnan(end), far, end), null, index, is_ends=True)
        for end, far in ((lower, -math.inf), (upper, math.inf))
    ]
