"""Reading the columns that formulas name, from any kind of table."""

import datetime
import numbers
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from probad.backends.cuda.arrays import is_on_gpu
from probad.data.checked_rows import FORMULA_COLUMN
from probad.data.columns import ParsedColumn, is_null, read
from probad.data.containers import (
    Ragged,
    Raw,
    Shared,
    block_columns,
    column_names,
    column_of,
    unpack,
)
from probad.data.dask.columns import DaskColumn, holds_dask
from probad.data.design.functions import CONSTANTS
from probad.data.groups.levels import read_levels
from probad.data.location import Location
from probad.data.names import listing, suggestion
from probad.errors import DataError

_LABEL_TYPES = "str", "large_string", "category", "dictionary", "String", "Categorical", "Enum"
_DATE_TYPES = "date", "period", "timestamp"


def table_columns(data: Any) -> list[Any]:
    """Return the names of a table's columns, or raise if it is not a table."""
    if (names := column_names(data)) is None:
        given = "none was given" if data is None else f"not {type(data).__name__}"
        raise DataError(
            f"A regression needs data with named columns, such as a DataFrame or a dict: {given}."
        )
    return names


def has_column(data: Any, name: str) -> bool:
    # An xarray Dataset contains its coordinates, though it does not list them.
    return name in (data if isinstance(data, Mapping) else table_columns(data))


def find_column(data: Any, name: str, owner: str = "The formula") -> Any:
    if not has_column(data, name):
        names = table_columns(data)
        raise DataError(
            f"{owner} names {name!r}, but the data's columns are: {listing(names)}."
            + suggestion(name, names)
        )
    if isinstance(given := column_of(data, name), Shared | Raw | Ragged):
        kind = type(given).__name__.lower()
        raise DataError(f"{owner} names {name!r}, which is {kind}. It needs a plain column.")
    return given


def columns_among(names: Iterable[str], data: Any) -> list[str]:
    """Return the names in some expressions that stand for columns, and not for constants."""
    return [
        name for name in dict.fromkeys(names) if name not in CONSTANTS or has_column(data, name)
    ]


def read_variables(
    data: Any,
    names: Iterable[str],
    location: Location,
    factors: Collection[str],
    numbered: Collection[str] = (),
) -> dict[str, ParsedColumn]:
    """Parse columns of numbers, and those of text or categories as codes with their levels.

    Dates are levels too, in the columns that are `factors`, and so are numbers in the `numbered`.
    """
    columns = {}
    for name in dict.fromkeys(names):
        given, label = find_column(data, name), f"{FORMULA_COLUMN} {name!r}"
        if isinstance(given, ParsedColumn):
            location.require_usable(given.labelled(label))  # before a pass for its levels
        is_factor = name in numbered or holds_labels(given, with_dates=name in factors)
        column = read_levels(given, label) if is_factor else _read_numbers(given, label)
        if not (column.is_lazy or column.values.ndim):
            raise DataError(f"{label} is one number, but a formula needs a value for each row.")
        if not len(column.values):
            raise DataError(f"{label} is empty: there are no rows.")
        if column.levels is not None and column.values.shape[1:] not in ((), (1,)):
            raise DataError(f"{label} must have one label in each row, not {column.shape[1:]}.")
        columns[name] = column if column.is_lazy else column.squeezed()
    return columns


def _read_numbers(given: Any, label: str) -> ParsedColumn:
    """Parse numbers. Booleans stay so beside NaN, since a formula codes them as a factor."""
    column = read(given, label)
    kind = getattr(getattr(given, "dtype", None), "kind", "")
    has_objects = kind == "O" or isinstance(given, list | tuple)
    if (
        column.is_lazy
        or not has_objects
        or column.values.dtype.kind != "f"
        or column.values.ndim != 1
    ):
        return column
    is_boolean = all(isinstance(each, bool | np.bool_) or is_null(each) for each in given)
    if not is_boolean or (null := column.missing_rows()).all():
        return column
    return replace(column, values=column.values == 1, null=null)


def holds_labels(given: Any, with_dates: bool = False) -> bool:
    """Tell whether a column is categorical or has text, as opposed to numbers of any type."""
    if isinstance(given, DaskColumn):
        own = given.collection if given.key is None else given.collection[given.key]
        if getattr(own, "dtype", None) == np.dtype(object):  # it may hold text or numbers
            return holds_labels(own.partitions[0].compute(), with_dates)
        given = own
    dtype = getattr(given, "dtype", None)
    if with_dates and str(dtype).lower().startswith(_DATE_TYPES):
        return True
    if isinstance(given, ParsedColumn) or getattr(dtype, "kind", "O") in "biufcmM":
        return False
    if getattr(dtype, "kind", "O") in "SUT" or str(dtype).startswith(_LABEL_TYPES):
        return True
    if is_on_gpu(given) or holds_dask(given) or block_columns(given):
        return False
    values, _, is_categorical = unpack(given)
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return False
    if is_categorical:
        return True
    items = values if isinstance(values, list | tuple) else np.asarray(values, object).ravel()
    kinds = (str, bytes, datetime.date) if with_dates else (str, bytes)
    # Text among numbers is taken for a mistake, which `read` then points out.
    types = set(map(type, items))
    reals = tuple(each for each in types if issubclass(each, numbers.Real))
    has_numbers = reals and any(isinstance(each, reals) and each == each for each in items)
    return any(issubclass(each, kinds) for each in types) and not has_numbers
