"""Checked columns that stay in Dask's partitions, and the passes over their rows."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.backends.arguments import Argument
from probad.backends.dask.partitions import Partitions, is_array
from probad.backends.dask.rows import DaskRowSum, Partition
from probad.backends.row_sum import RowSum
from probad.data.alignment import common_index
from probad.data.checked_rows import CheckedRows
from probad.data.columns import ParsedColumn
from probad.data.dask.columns import DaskColumn
from probad.data.dask.first_pass import first_pass
from probad.data.dask.reader import PartitionReader
from probad.data.row_names import BadRows, RowTest, find_bad_rows
from probad.data.selectors import RowSelector
from probad.data.validation import Table
from probad.data.weights import WEIGHTS, observation_count
from probad.errors import DataError


class DaskRows(CheckedRows):
    """`CheckedRows` of which only a sample is in memory. Making them takes a pass."""

    is_in_memory = False

    def __init__(
        self, table: Table, omit: bool, selector: RowSelector | None, threads: int | None
    ) -> None:
        collections, sources = _sources(table)
        reader, label = PartitionReader(sources, omit), next(iter(table.values())).label
        self._partitions, self._threads = Partitions(collections), threads
        summaries, sample = first_pass(self._partitions, reader, selector, label)

        offsets = np.cumsum([0, *(each.length for each in summaries)])
        self._firsts = np.cumsum([0, *(each.kept for each in summaries)])
        self._loader = _Loader(reader, offsets, self._firsts)
        self.n_rows = int(self._firsts[-1])
        self.n_omitted = int(offsets[-1]) - self.n_rows
        self.nobs = observation_count(math.fsum(each.weight for each in summaries))
        self._n_nonzero = sum(s.nonzero_weights for s in summaries) if WEIGHTS in table else None
        self.columns, self.is_sample = sample.columns, not sample.is_complete()
        self.weights = sample.sampling_weights() if self.is_sample or WEIGHTS in table else None

    def n_nonzero_weights(self) -> int | None:
        return self._n_nonzero

    def name(self, row: int, *notes: str) -> str:
        # Only its partition knows a row's label, and which rows were omitted before it.
        return self._map_reduce(functools.partial(_name, row, notes), None, range(row, row + 1))

    def find(self, is_bad: RowTest) -> BadRows | None:
        if not is_bad(self.columns, self.weights).any():
            return None
        return self._map_reduce(functools.partial(_find, is_bad), _first_found, range(self.n_rows))

    def row_sum(
        self, function: Any, arguments: Sequence[Argument], weights: Array | None
    ) -> RowSum:
        weights = None if self._n_nonzero is None else weights  # not the mere sampling weights
        return DaskRowSum(
            function, arguments, weights, self._threads, self.n_rows, self._map_reduce
        )

    def _map_reduce(self, job: Callable[[Partition], Any], combine: Any, rows: range) -> Any:
        starts, stops = self._firsts[:-1].clip(min=rows.start), self._firsts[1:].clip(max=rows.stop)
        run, numbers = functools.partial(self._loader.run, job), np.flatnonzero(starts < stops)
        return self._partitions.map_reduce(run, combine, numbers.tolist())


@dataclass(frozen=True, eq=False)
class _Loader:
    reader: PartitionReader
    offsets: NDArray[np.intp]  # where each partition begins, among the user's rows
    firsts: NDArray[np.intp]  # and among those in use

    def run(self, job: Callable[[Partition], Any], number: int, blocks: list[Any]) -> Any:
        offset, end = map(int, self.offsets[number : number + 2])
        first, last = map(int, self.firsts[number : number + 2])
        if all(len(block) == end - offset for block in blocks):
            rows = self.reader.read(blocks, offset, first)
            if len(rows.columns[0]) == last - first:
                return job(rows)
        raise DataError(
            f"The partition that begins at row {offset} no longer has the {last - first} rows that "
            "it had in the first pass. Dask data is computed again for each pass, and must come "
            "out the same: seed what is random in it, or write it to files first."
        )


def _sources(table: Table) -> tuple[list[Any], dict[str, tuple[DaskColumn, int]]]:
    """Return the distinct collections, with only the columns in use, and each column's source."""
    lazy = [each.collection for each in table.values() if isinstance(each, DaskColumn)]
    common_index({title: column.index for title, column in table.items()})
    collections: list[Any] = []
    sources = {}
    for title, column in table.items():
        if not isinstance(column, DaskColumn):
            own = _as_dask_array(column, lazy)
            column = DaskColumn(column.label, np.zeros(0), is_ends=column.is_ends, collection=own)
        own = column.collection
        position = next((n for n, each in enumerate(collections) if each is own), len(collections))
        collections[position:] = collections[position:] or [own]
        sources[title] = replace(column, collection=None), position  # this goes to the workers
    for position, collection in enumerate(collections):
        keys = list(dict.fromkeys(column.key for column, k in sources.values() if k == position))
        if None not in keys and not is_array(collection):
            collections[position] = collection[keys]
    return collections, sources


def _as_dask_array(column: ParsedColumn, others: list[Any]) -> Any:
    """Convert a column in memory, with the chunks of the other collections if that is possible."""
    import dask.array as da

    if column.index is not None and not all(map(is_array, others)):
        raise DataError(
            f"{column.label} has a pandas index, which cannot be checked against Dask's. Put it "
            "in the Dask DataFrame, or pass .to_numpy() if its order is right as it is."
        )
    values = column.values if column.null is None else np.ma.array(column.values, mask=column.null)
    other = others[0]
    rows = other.chunks[0] if is_array(other) and other.shape[0] == len(values) else "auto"
    return da.from_array(values, (rows, *values.shape[1:]), name=False)


def _find(is_bad: RowTest, rows: Partition) -> BadRows | None:
    return find_bad_rows(rows.columns, rows.weights, rows.name_row, is_bad)


def _first_found(results: Sequence[BadRows | None]) -> BadRows | None:
    found = [each for each in results if each]
    return found[0]._replace(size=sum(each.size for each in found)) if found else None


def _name(row: int, notes: Sequence[str], rows: Partition) -> str:
    return rows.name_row(row - rows.first, *notes)
