"""Picking a column, or the weights, out of a user's data."""

from typing import Any

from probad._typing import Array
from probad.data.arrays import Reading
from probad.data.containers import column_names, column_of
from probad.data.dask.columns import dask_column_of, read_any_column
from probad.data.names import listing, suggestion
from probad.data.rows import RowNames
from probad.errors import DataError


def named_column(table: Any, name: Any) -> Any:
    if (count := (column_names(table) or []).count(name)) > 1:
        raise DataError(f"The data has {count} columns named {name!r}.")
    return dask_column_of(table, name) or column_of(table, name)


def read_weights(weights: Any, data: Any) -> Reading | None:
    """From an array-like, or from the name of a column of the data."""
    if weights is None or isinstance(weights, Reading):
        return weights
    label = "weights"
    if isinstance(weights, str):
        names = column_names(data) or []
        if weights not in names:
            raise DataError(
                f"weights names {weights!r}, but the data's columns are: {listing(names)}."
                f"{suggestion(weights, names)} Pass a table with that column, or the numbers."
            )
        weights, label = named_column(data, weights), f"weights (column {weights!r})"
    reading = read_any_column(weights, label)
    if (shape := reading.values.shape) == (0,) or len(shape) != 1:
        raise DataError(f"{label} needs one number for each row, but has shape {shape}.")
    return reading


def total_weight(weights: Array, label: str, rows: RowNames) -> float:
    """The number of observations that the weights stand for."""
    refuse_negative(weights, label, rows)
    return as_count(float(weights.sum()))


def refuse_negative(weights: Array, label: str, rows: RowNames) -> None:
    if weights.min(initial=0) < 0:
        rows.refuse(weights, lambda block: block < 0, f"{label} is negative", "Correct them.")


def as_count(total: float) -> float:
    if total == 0:
        raise DataError("All weights are zero: there are no rows to fit.")
    return int(total) if total.is_integer() else total
