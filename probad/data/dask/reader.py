"""Reading and checking one partition, by the rules for data in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from probad.backends.dask.rows import Partition
from probad.data import validation
from probad.data.alignment import common_index
from probad.data.containers import pandas_index
from probad.data.dask.columns import DaskColumn
from probad.data.row_names import RowNames
from probad.data.validation import Table
from probad.data.weights import WEIGHTS, checked_weights
from probad.errors import DataError


@dataclass(frozen=True)
class PartitionReader:
    """The columns by title, each with the position of its block among those of a partition.

    The ends of censored values come first, and the weights last.
    """

    sources: dict[str, tuple[DaskColumn, int]]
    omit: bool

    def read(self, blocks: Sequence[Any], offset: int, first: int) -> Partition:
        """Read a partition that has passed `check`."""
        parsed = {t: c.parse(c.select(blocks[k])) for t, (c, k) in self.sources.items()}
        # Again, since after a shuffle the order of rows may differ from pass to pass.
        index = common_index({title: column.index for title, column in parsed.items()})
        table, omitted, _ = self._drop_missing(self._with_open_ends(parsed))
        return _partition(table, RowNames(index, omitted, offset), first)

    def check(self, blocks: Sequence[Any]) -> tuple[Partition, dict[str, int]]:
        """Read and check a partition. Also return the number of rows missing in each column.

        The `rank` of a `DataError` gives the order of the checks, which all partitions share.
        """
        given = {title: column.select(blocks[k]) for title, (column, k) in self.sources.items()}
        indexes = {title: pandas_index(each) for title, each in given.items()}
        parsed, stage = {}, 0
        try:
            for title, (column, _) in self.sources.items():
                parsed[title], stage = column.parse(given[title]), stage + 1
            index = common_index(indexes)
            stage += 1
            table, omitted, missing = self._drop_missing(self._with_open_ends(parsed))
            names, stage = RowNames(index, omitted), stage + 1
            validation.require_finite(table, names, self.omit)
            if WEIGHTS in table:
                checked_weights(table[WEIGHTS], names)
        except DataError as error:
            error.rank = stage, *error.rank
            raise
        return _partition(table, names), missing

    def _with_open_ends(self, table: Table) -> Table:
        if not (titles := [title for title, (column, _) in self.sources.items() if column.is_ends]):
            return table
        ends = [np.asarray(table[title].with_nan(), float) for title in titles]
        validation.require_ordered_ends(*ends)
        return {**table, **dict(zip(titles, validation.censored_columns(*ends), strict=True))}

    def _drop_missing(self, table: Table) -> tuple[Table, Any, dict[str, int]]:
        return validation.drop_missing(table) if self.omit else (table, None, {})


def _partition(table: Table, names: RowNames, first: int = 0) -> Partition:
    columns = [column.values for column in table.values()]
    weights = np.ascontiguousarray(columns.pop(), np.float64) if WEIGHTS in table else None
    return Partition(columns, weights, names.name, first)
