"""Dask collections as lazy columns, which are recognised without importing Dask."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from probad.backends.dask.partitions import is_array
from probad.data.alignment import common_index
from probad.data.checked_rows import RowBlock, censored_columns, require_ordered_ends
from probad.data.columns import ParsedColumn, read, read_column
from probad.data.containers import row_labels
from probad.data.row_names import ColumnMap, RowNames
from probad.errors import DataError

_PLACEHOLDER = np.zeros(1)


@dataclass(eq=False, slots=True)
class DaskColumn(ParsedColumn):
    """A column that is read partition by partition. Its `values` are only a placeholder."""

    is_lazy: ClassVar[bool] = True

    collection: Any = None
    key: Any = None  # its name, if the collection is a table
    is_flat: bool = False  # whether a row is one number, even if the shape is (n, 1)
    fill: float | None = None  # a number that replaces each row of the collection

    @property
    def name(self) -> Any:
        """The name of a Series. An array's name is internal to Dask."""
        return None if is_array(self.collection) else getattr(self.collection, "name", None)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the whole. An unknown length takes a pass."""
        import dask

        own = self.collection if self.key is None else self.collection[self.key]
        if is_array(own) and math.isnan(own.size):
            own = own.copy().compute_chunk_sizes()
        return tuple(map(int, dask.compute(*own.shape)))

    def labelled(self, label: str) -> ParsedColumn:
        kind = type(self.collection)
        if issubclass(kind, list | tuple):
            raise DataError(
                f"{label} is a {kind.__name__} of Dask collections. Make them one, with dask.array."
                "concatenate for more rows or dask.array.stack(..., axis=1) for a matrix."
            )
        if not hasattr(kind, "ndim"):
            raise DataError(
                f"{label} is a {kind.__name__}, whose rows are unknown. Pass a Dask array, "
                "Series or DataFrame, as from_delayed and to_dataframe make."
            )
        return ParsedColumn.labelled(self, label)

    def squeezed(self) -> ParsedColumn:
        if self.key is None and (row := self.collection.shape[1:]) not in ((), (1,)):
            raise DataError(f"{self.label} must have one number in each row, not the shape {row}.")
        return replace(self, is_flat=True)

    def filled(self, value: float) -> ParsedColumn:
        return replace(self, fill=value)

    def require_in_memory(self, label: str, reason: str) -> None:
        raise DataError(
            f"{label} is a Dask collection, and {reason}. probad never gathers one: "
            "if it fits in memory, pass its .compute()."
        )

    def parse(self, block: Any) -> ParsedColumn:
        """Parse this column's part of one block of the collection."""
        if self.fill is not None:
            block = np.full(len(block), self.fill)
        elif self.key is not None:
            block = block[self.key]
        column = (read_column if self.is_flat else read)(block, self.label)
        column.levels = self.levels
        return column.raw() if self.is_raw else column


@dataclass(frozen=True)
class PartitionReader:
    """The columns by title, each with the position of its block among those of a partition."""

    sources: dict[str, tuple[DaskColumn, int]]
    omit: bool
    maps: tuple[ColumnMap, ...] = ()  # applied in turn to the checked columns

    def read(self, blocks: Sequence[Any], offset: int = 0, *, check: bool) -> RowBlock:
        """Read a partition by the rules for data in memory, with `offset` rows before it."""
        table: dict[str, ParsedColumn] = {}
        try:
            for title, (column, position) in self.sources.items():
                table[title] = column.parse(blocks[position])
            # In every pass, since after a shuffle the order of rows may differ between passes.
            index = common_index({title: column.index for title, column in table.items()})
            if titles := [title for title, (column, _) in self.sources.items() if column.is_ends]:
                lower, upper = (np.asarray(table[title].with_nan(), float) for title in titles)
                require_ordered_ends(lower, upper)
                table.update(zip(titles, censored_columns(lower, upper), strict=True))
            rows = RowBlock(table, RowNames(index, offset=offset), self.omit, check)
        except DataError as error:
            error.rank = len(table), *error.rank  # errors in parsing come first, column by column
            raise
        for compute in self.maps:
            rows.columns = compute(rows.columns)
        return rows


@dataclass(frozen=True, eq=False)
class _DaskTable:
    """A DataFrame or a structured array, with the interface of a table of lazy columns."""

    collection: Any

    @property
    def columns(self) -> Any:
        return self.collection.dtype.names if is_array(self.collection) else self.collection.columns

    def __getitem__(self, name: Any) -> DaskColumn:
        return wrap_column(self.collection, name)


def holds_dask(value: Any) -> bool:
    """Return whether making an array of the value would compute rows. A lazy number would not."""
    if "dask" not in sys.modules:
        return False
    if isinstance(value, list | tuple):
        is_possible = any(hasattr(kind, "__dask_graph__") for kind in set(map(type, value)))
        return is_possible and any(map(holds_dask, value))
    if not hasattr(type(value), "__dask_graph__"):
        return False
    if isinstance(ndim := getattr(value, "ndim", None), int) and not ndim:
        return False
    return not _is_xarray(value) or value.__dask_graph__() is not None


def wrap_data(data: Any) -> DaskColumn | _DaskTable:
    """Wrap a collection as a table if it is one. Dask's Series has `columns` too."""
    is_frame = hasattr(type(data), "columns") and data.ndim == 2
    is_table = is_frame or (is_array(data) and data.dtype.names)
    return _DaskTable(data) if is_table else wrap_column(data)


def wrap_column(given: Any, key: Any = None) -> DaskColumn:
    collection = given.data if _is_xarray(given) and not isinstance(given, Mapping) else given
    index = row_labels(given) if _is_xarray(given) else None
    return DaskColumn("", _PLACEHOLDER, index=index, collection=collection, key=key)


def _is_xarray(value: Any) -> bool:
    return hasattr(type(value), "dims")
