"""Recognising Dask's objects without importing Dask, and standing in for their values."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from probad.backends.dask.partitions import is_array
from probad.data.arrays import Reading, read, read_column
from probad.errors import DataError

_SOME_ROWS = np.zeros(1)


@dataclass(eq=False, slots=True)
class DaskColumn(Reading):
    """A column that is read partition by partition. Its `values` say only that it has rows."""

    collection: Any = None
    pick: Any = None  # its name, if the collection is a table
    is_flat: bool = False  # whether one number a row is meant, even by the shape (n, 1)
    fill: float | None = None  # a number for each row of the collection, in place of its own

    @property
    def name(self) -> Any:
        """That of a Series. An array's is Dask's own."""
        return None if is_array(self.collection) else getattr(self.collection, "name", None)

    @property
    def shape(self) -> tuple[int, ...]:
        """An unknown length takes a pass."""
        import dask

        own = _require_rows(self.collection, self.label or "A column")
        own = own if self.pick is None else own[self.pick]
        if is_array(own) and math.isnan(own.size):
            own = own.copy().compute_chunk_sizes()
        return tuple(map(int, dask.compute(*own.shape)))


def holds_dask(value: Any) -> bool:
    """Whether making an array of it would compute rows. A lazy number would not."""
    if "dask" not in sys.modules:
        return False
    if isinstance(value, list | tuple):
        is_possible = any(hasattr(kind, "__dask_graph__") for kind in set(map(type, value)))
        return is_possible and any(map(holds_dask, value))
    if not hasattr(type(value), "__dask_graph__"):
        return isinstance(value, DaskColumn)
    if isinstance(ndim := getattr(value, "ndim", None), int) and not ndim:
        return False
    return not _is_xarray(value) or value.__dask_graph__() is not None


def as_table_or_column(data: Any) -> Any:
    """The data in a form whose `column_names` are right. Dask's Series has `columns` too."""
    if not holds_dask(data) or isinstance(data, Mapping) or _is_frame(data):
        return data
    if is_array(data) and data.dtype.names:
        return {name: _column(data, name) for name in data.dtype.names}
    return _column(data)


def dask_column_of(table: Any, name: Any) -> DaskColumn | None:
    """None unless the table is a Dask DataFrame."""
    return _column(table, name) if holds_dask(table) and _is_frame(table) else None


def read_any(given: Any, label: str) -> Reading:
    """As `read`, except that nothing of Dask's is computed."""
    return _labelled(given, label) if holds_dask(given) else read(given, label)


def read_any_column(given: Any, label: str) -> Reading:
    """As `read_column`, except that nothing of Dask's is computed."""
    if not holds_dask(given):
        return read_column(given, label)
    column = _labelled(given, label)
    own = column.collection
    if column.pick is None and (row := own.shape[1:]) not in ((), (1,)):
        raise DataError(f"{label} must have one number in each row, not the shape {row}.")
    return replace(column, is_flat=True)


def dask_ends(lower: Reading, upper: Reading) -> dict[str, Reading] | None:
    """The columns of a `Censored`, if either end is Dask's. The other may be one number."""
    lazy = [end for end in (lower, upper) if isinstance(end, DaskColumn)]
    if not lazy:
        return None
    ends = {
        name: end if end.values.ndim else replace(lazy[0], fill=float(end.with_nan()))
        for name, end in (("lower", lower), ("upper", upper))
    }
    return {name: replace(end, is_ends=True) for name, end in ends.items()}


def refuse_dask(given: Any, label: str, reason: str) -> None:
    if holds_dask(given):
        raise DataError(
            f"{label} is a Dask collection, and {reason}. probad never gathers one: "
            "if it fits in memory, pass its .compute()."
        )


def _column(given: Any, pick: Any = None) -> DaskColumn:
    if isinstance(given, DaskColumn):
        return given
    return DaskColumn("", _SOME_ROWS, collection=given, pick=pick)


def _labelled(given: Any, label: str) -> DaskColumn:
    column = _column(given)
    return replace(column, label=label, collection=_require_rows(column.collection, label))


def _require_rows(collection: Any, label: str) -> Any:
    if _is_xarray(collection) and not isinstance(collection, Mapping):
        return collection.data
    if isinstance(collection, list | tuple):
        raise DataError(
            f"{label} is a {type(collection).__name__} of Dask collections. Make them one, with "
            "dask.array.concatenate for more rows or dask.array.stack(..., axis=1) for a matrix."
        )
    if not hasattr(type(collection), "ndim"):
        raise DataError(
            f"{label} is a {type(collection).__name__}, whose rows are unknown. Pass a Dask array, "
            "Series or DataFrame, as from_delayed and to_dataframe make."
        )
    return collection


def _is_frame(collection: Any) -> bool:
    return hasattr(type(collection), "columns") and collection.ndim == 2


def _is_xarray(value: Any) -> bool:
    return hasattr(type(value), "dims")
