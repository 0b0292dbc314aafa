"""Reading one item of a user's data, as a column or as a value that every row receives whole."""

import math
from typing import Any

import numpy as np

from probad.data.columns import ParsedColumn, as_numbers, read, widened
from probad.data.containers import Ragged, Raw, Shared
from probad.data.groups.levels import read_levels
from probad.data.groups.ragged import read_ragged
from probad.data.row_names import RowNames
from probad.errors import DataError

_NEEDS_WHOLE = "a @model needs its arrays whole. Write one row with @likelihood"


def read_item(given: Any, name: str, *, omit: bool, has_levels: bool) -> tuple[ParsedColumn, bool]:
    """Parse an item of data that has rows, and tell whether it is a column."""
    if isinstance(given, Ragged):
        return read_ragged(given, f"Column {name!r}", omit=omit, has_levels=has_levels), True
    if isinstance(given, Shared):
        label = f"The shared {name!r}"
        _require_in_memory(given.value, label, "every row would need all of it")
        return _parsed(given.value, label, has_levels), False
    column = _parsed(given, f"Column {name!r}", has_levels)
    if column.values.ndim and len(column.values) == 0:
        raise DataError(f"{column.label} is empty: there are no rows to fit.")
    return column, column.values.ndim > 0


def constant_value(column: ParsedColumn, name: str) -> Any:
    """Return a value for all rows. Infinities are allowed, as bounds or bin edges."""
    values = column.with_nan()
    if values.ndim == 0:
        if math.isnan(values) and not column.is_raw:
            raise DataError(f"The data's {name!r} is NaN (missing).")
        return values.item()
    if not column.is_raw:
        remedy = "Fill it in: a shared array has no rows that could be omitted."
        RowNames(column.index).reject(values, np.isnan, f"{column.label} is NaN (missing)", remedy)
    # Arithmetic on whole arrays of narrow integers would wrap around.
    return values.astype(np.int64, copy=False) if values.dtype.kind in "iu" else values


def read_whole(given: Any, label: str) -> Any:
    """Read data for a `@model`. NaN is allowed, since the function may be written to skip it."""
    given = unwrapped(given)
    if given is None:
        return None
    _require_whole(given, label)
    if isinstance(given, tuple) and (hasattr(given, "_fields") or any(map(np.ndim, given))):
        items = (read_whole(item, label) for item in given)
        return getattr(type(given), "_make", tuple)(items)
    column = read(given, label)
    # As NaN, a missing bool would count as True.
    values = as_numbers(given, label) if column.values.dtype.kind == "b" else column.with_nan()
    return widened(values) if values.ndim else values.item()


def read_whole_levels(given: Any, label: str) -> ParsedColumn:
    """Read labels for a `@model`, which has no code for a missing one."""
    _require_whole(given := unwrapped(given), label)
    column = read_levels(given, label)
    if column.null is not None:
        remedy = "Fill it in, or drop such rows: a @model has none that could be omitted."
        RowNames(column.index).reject(column.null, np.asarray, f"{label} is missing", remedy)
    return column


def unwrapped(given: Any) -> Any:
    """Return what is inside any `shared` and `raw`."""
    return unwrapped(given.value) if isinstance(given, Shared | Raw) else given


def _parsed(given: Any, label: str, has_levels: bool) -> ParsedColumn:
    if has_levels:
        return read_levels(given, label)
    return read(given.value, label).raw() if isinstance(given, Raw) else read(given, label)


def _require_whole(given: Any, label: str) -> None:
    if isinstance(given, Ragged):
        raise DataError(
            f"{label} is ragged, but a @model has no rows to give the arrays to. Pass one long "
            "array and the labels, or write one row with @likelihood."
        )
    _require_in_memory(given, label, _NEEDS_WHOLE)


def _require_in_memory(given: Any, label: str, reason: str) -> None:
    if isinstance(given := unwrapped(given), ParsedColumn):
        given.require_in_memory(label, reason)
