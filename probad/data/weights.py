"""Reading and checking the weights of rows."""

from typing import Any

import numpy as np

from probad._typing import Array
from probad.data.columns import ParsedColumn, read_column
from probad.data.containers import column_names, column_of
from probad.data.names import listing, suggestion
from probad.data.row_names import RowNames
from probad.errors import DataError

WEIGHTS = "weights"  # their title among the columns


def read_weights(weights: Any, data: Any) -> ParsedColumn | None:
    """Parse an array-like, or the column of the data that a string names."""
    if weights is None:
        return None
    label = WEIGHTS
    if isinstance(weights, str):
        names = column_names(data) or []
        if weights not in names:
            raise DataError(
                f"weights names {weights!r}, but the data's columns are: {listing(names)}."
                f"{suggestion(weights, names)} Pass a table with that column, or the numbers."
            )
        weights, label = column_of(data, weights), f"weights (column {weights!r})"
    column = read_column(weights, label)
    if (shape := column.values.shape) == (0,) or len(shape) != 1:
        raise DataError(f"{label} needs one number for each row, but has shape {shape}.")
    return column


def checked_weights(column: ParsedColumn, names: RowNames) -> Array:
    """Return the weights as float64, or raise if any is negative."""
    weights = column.values.astype(np.float64, copy=False)
    if weights.min(initial=0) < 0:
        names.reject(weights, lambda w: w < 0, f"{column.label} is negative", "Correct them.", 2)
    return weights


def observation_count(total_weight: float) -> float:
    """Return the sum of the weights, as an int if it is whole."""
    if total_weight == 0:
        raise DataError("All weights are zero: there are no rows to fit.")
    return int(total_weight) if total_weight.is_integer() else total_weight
