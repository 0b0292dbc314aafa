"""What a string in a parameter's shape or limits says of the data: levels, labels and extremes."""

import functools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad.backends.arguments import Column
from probad.backends.ragged import RaggedColumn
from probad.data.checked_rows import CheckedRows, RowBlock, Table
from probad.data.columns import ParsedColumn
from probad.data.containers import axis_labels, column_names
from probad.data.dask.columns import DaskColumn
from probad.data.labels import AxisLabels, as_label
from probad.errors import DataError

LEVELS, EXTREMES = "levels", ("min", "max")


def split_reference(text: str) -> tuple[str, str | None]:
    """Return the name in "site.levels", "rt.min", "X.1" or "J", and what follows its dot."""
    name, dot, suffix = text.rpartition(".")
    if not (dot and suffix in (LEVELS, *EXTREMES)):
        name, dot, suffix = text.partition(".")
    return name, suffix if dot else None


def is_limit(given: Any) -> bool:
    """Tell whether a bound is a column's extreme."""
    return isinstance(given, str) and split_reference(given)[1] in EXTREMES


def ragged_size(column: RaggedColumn, axis: str, context: str) -> int:
    """Return the length of an axis that the arrays of a ragged column have in common."""
    if not (axis.isdecimal() and int(axis) < column.items.ndim):
        own = ", ".join(["any length", *map(str, column.items.shape[1:])])
        raise DataError(f"{context}, but each row's array has shape ({own}). Axes count from 0.")
    return column.items.shape[int(axis)]


def matrix_labels(given: Any, axis: int) -> AxisLabels | None:
    """Return the names of a table's columns, or the coordinate of an xarray's later axis."""
    if isinstance(given, DaskColumn):
        given = given.collection if given.key is None else None
        names = given.columns if hasattr(type(given), "columns") and given.ndim == 2 else None
    elif indexes := axis_labels(given):
        names = indexes[axis] if axis < len(indexes) else None
    else:
        names = column_names(given)
    values = () if names is None else tuple(map(as_label, names))
    if values == tuple(range(len(values))) or len(set(map(str, values))) < len(values):
        return None
    return AxisLabels(values, is_index=False)


def without_unused_levels(columns: Table, rows: CheckedRows) -> dict[str, ParsedColumn]:
    """Code again each of the rows' `columns` that has a level in omitted rows alone."""
    recoded = {}
    for position, (name, column) in enumerate(columns.items()):
        if column.levels is not None:
            is_used, items = (
                np.zeros(len(column.levels), bool),
                _items(column.argument(column.values)),
            )
            for codes in rows.summarise(functools.partial(_codes, position, items)):
                is_used[codes] = True
            if not is_used.all():
                recoded[name] = column.with_levels(is_used)
    return recoded


def column_extremes(rows: CheckedRows, position: int, column: Column) -> tuple[float, float]:
    """Return the least and the greatest value of a column, over the rows that have weight."""
    return extremes(rows.summarise(functools.partial(_extremes, position, _items(column))))


def extremes(values: Iterable[Any]) -> tuple[float, float]:
    """Return the least and the greatest of the values that are not NaN, or else NaN."""
    array = np.asarray(values, dtype=np.float64)
    low, high = (float(f.reduce(array, axis=None, initial=math.nan)) for f in (np.fmin, np.fmax))
    return low, high


def _items(column: Column) -> NDArray[Any] | None:
    return column.items if isinstance(column, RaggedColumn) else None


def _codes(position: int, items: NDArray[Any] | None, block: RowBlock) -> NDArray[np.intp]:
    return np.flatnonzero(np.bincount(_values(block.columns[position], items).ravel()))


def _extremes(position: int, items: NDArray[Any] | None, block: RowBlock) -> tuple[float, float]:
    column = np.asarray(block.columns[position])
    has_weight = slice(None) if block.weights is None else np.asarray(block.weights) > 0
    return extremes(_values(column[has_weight], items))


def _values(column: NDArray[Any], items: NDArray[Any] | None) -> NDArray[Any]:
    return np.asarray(column) if items is None else RaggedColumn(column, items).concatenated()
