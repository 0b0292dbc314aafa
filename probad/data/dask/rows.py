"""Checked columns that stay in Dask's partitions, and the passes over their rows."""

import copy
import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.backends.arguments import Arguments
from probad.backends.dask.partitions import Partitions, is_array
from probad.backends.dask.rows import DaskRowSum
from probad.backends.row_sum import RowSum
from probad.data import checked_rows
from probad.data.alignment import common_index
from probad.data.checked_rows import WEIGHTS, CheckedRows, RowBlock, T, Table
from probad.data.columns import ParsedColumn
from probad.data.containers import row_labels
from probad.data.dask.columns import DaskColumn, PartitionReader
from probad.data.digests import RowsDigest
from probad.data.row_names import BadRows, ColumnMap, RowNames, RowTest, first_found
from probad.data.sample import RowSample, RowSelector
from probad.errors import DataError


class _Summary(NamedTuple):
    """The counts of one partition's rows, or its error."""

    length: int
    kept: int = 0
    nonzero_weights: int = 0
    weight: float = 0.0
    missing: Mapping[str, int] = {}  # by column
    checksum: int = 0
    digest: RowsDigest | None = None
    error: DataError | None = None
    index: Any = None  # the pandas label of the error's first row, as an index of length 1
    is_uneven: bool = False  # whether its blocks differ in length


_Result = tuple[list[_Summary], RowSample | None]
Starts = NDArray[np.intp]  # the first row of each partition, and then the number of rows


class DaskRows(CheckedRows):
    """`CheckedRows` of which only a sample is in memory. Making them takes a pass."""

    is_in_memory = False

    def __init__(
        self, table: Table, omit: bool, selector: RowSelector | None, threads: int | None
    ) -> None:
        collections, sources = _sources(table)
        self._label = next(iter(table.values())).label
        self._partitions, self._threads = Partitions(collections), threads
        self._read_all(PartitionReader(sources, omit), selector)

    def _read_all(self, reader: PartitionReader, selector: RowSelector | None) -> None:
        summaries, sample = _first_pass(self._partitions, reader, selector, self._label)
        self._reader, has_weights = reader, WEIGHTS in reader.sources
        offsets = np.cumsum([0, *(each.length for each in summaries)])
        self._firsts = np.cumsum([0, *(each.kept for each in summaries)])
        checksums = np.array([each.checksum for each in summaries], np.uint64)
        self._run = functools.partial(_run, reader, (offsets, self._firsts, checksums))
        self.n_rows = int(self._firsts[-1])
        self.n_omitted = int(offsets[-1]) - self.n_rows
        self.nobs = checked_rows.observation_count(math.fsum(each.weight for each in summaries))
        self._n_nonzero = sum(s.nonzero_weights for s in summaries) if has_weights else None
        # It is taken now, so that saving a result never needs the partitions.
        parts = [
            (s.digest, int(n)) for s, n in zip(summaries, self._firsts, strict=False) if s.digest
        ]
        self._digest = RowsDigest.joined(*zip(*parts, strict=True))
        self.columns, self.is_sample = sample.columns, not sample.is_complete()
        self.weights = sample.sampling_weights() if self.is_sample or has_weights else None

    def n_nonzero_weights(self) -> int | None:
        return self._n_nonzero

    def digest(self) -> RowsDigest:
        return self._digest

    def name(self, row: int, *notes: str) -> str:
        # Only its partition knows a row's label, and which rows were omitted before it.
        return self._map_reduce(functools.partial(_name, row, notes), None, range(row, row + 1))

    def find(self, is_bad: RowTest) -> BadRows | None:
        if not is_bad(self.columns, self.weights).any():
            return None
        find = operator.methodcaller("find", is_bad)
        return self._map_reduce(find, first_found, range(self.n_rows))

    def summarise(self, job: Callable[[RowBlock], T]) -> list[T]:
        return self._map_reduce(functools.partial(_listed, job), _chained, range(self.n_rows))

    def mapped(self, compute: ColumnMap, selector: RowSelector | None = None) -> Self:
        other = copy.copy(self)
        other._read_all(replace(self._reader, maps=(*self._reader.maps, compute)), selector)
        return other

    def row_sum(self, function: Any, arguments: Arguments, weights: Array | None) -> RowSum:
        weights = None if self._n_nonzero is None else weights  # drop sampling weights
        return DaskRowSum(
            function, arguments, weights, self.columns, self._threads, self.n_rows, self._map_reduce
        )

    def _map_reduce(self, job: Callable[[RowBlock], Any], combine: Any, rows: range) -> Any:
        starts, stops = self._firsts[:-1].clip(min=rows.start), self._firsts[1:].clip(max=rows.stop)
        run, numbers = functools.partial(self._run, job), np.flatnonzero(starts < stops)
        return self._partitions.map_reduce(run, combine, numbers.tolist())


def _first_pass(
    partitions: Partitions, reader: PartitionReader, selector: RowSelector | None, label: str
) -> tuple[list[_Summary], RowSample]:
    """Count, check and sample every partition, and raise whatever the same data in memory would."""
    job = functools.partial(_summarise, reader, selector)
    merge = functools.partial(_merge, selector)

    def run() -> _Result:
        numbers = range(len(partitions))
        return partitions.map_reduce(job, merge, numbers) if numbers else ([], None)

    found = run() if partitions.pair_blocks() else None
    if found is None or any(each.is_uneven for each in found[0]):
        lengths = partitions.count_rows()
        checked_rows.require_equal_lengths({t: lengths[k] for t, (_, k) in reader.sources.items()})
        partitions.align_blocks()
        found = run()
    summaries, sample = found
    _raise_first_error(summaries)
    if not (length := sum(each.length for each in summaries)):
        raise DataError(f"{label} is empty: there are no rows to fit.")
    if sample is None:
        missing = ((t, sum(each.missing.get(t, 0) for each in summaries)) for t in reader.sources)
        raise checked_rows.none_left(length, ((title, count) for title, count in missing if count))
    return summaries, sample


def _summarise(
    reader: PartitionReader, selector: RowSelector | None, number: int, blocks: list[Any]
) -> _Result:
    length, *others = (block.shape[0] for block in blocks)
    is_uneven = any(other != length for other in others)
    if is_uneven or not length:  # an empty partition's types are often only a guess
        return [_Summary(length, is_uneven=is_uneven)], None
    try:
        rows = reader.read(blocks, check=True)
    except DataError as error:
        index = next((each for each in map(row_labels, blocks) if each is not None), None)
        index = None if index is None else index[error.first_row :][:1].copy(deep=True)
        # The copy has no traceback, whose frames would keep the partition in memory.
        return [_Summary(length, error=copy.copy(error), index=index)], None
    kept, weights = len(rows.columns[0]), rows.weights
    nonzero = kept if weights is None else int(np.count_nonzero(weights))
    weight = float(kept if weights is None else weights.sum())
    sample = RowSample.of(rows, number, selector) if kept else None
    digest = RowsDigest.of(rows.columns, weights) if kept else None
    return [_Summary(length, kept, nonzero, weight, rows.missing, rows.checksum(), digest)], sample


def _merge(selector: RowSelector | None, results: list[_Result]) -> _Result:
    samples = [sample for _, sample in results if sample]
    sample = RowSample.merged(samples, selector) if samples else None
    return [each for summaries, _ in results for each in summaries], sample


def _raise_first_error(summaries: list[_Summary]) -> None:
    """Raise the error of lowest rank. A partition that has it reports no other."""
    found = {number: each.error for number, each in enumerate(summaries) if each.error}
    if not found:
        return
    number, error = min(found.items(), key=lambda each: each[1].rank)
    offset = sum(each.length for each in summaries[:number])
    if not error.row_count:
        raise DataError(f"In the partition that begins at row {offset}: {error}")
    count = sum(each.row_count for each in found.values() if each.rank == error.rank)
    names = RowNames(summaries[number].index, offset=offset + error.first_row)
    raise names.error(error.problem, 0, count, error.detail)


def _run(
    reader: PartitionReader,
    first_pass: tuple[Starts, Starts, NDArray[np.uint64]],
    job: Any,
    number: int,
    blocks: Any,
) -> Any:
    """Run a job on a partition. `offsets` count the user's rows, and `firsts` those in use."""
    offsets, firsts, checksums = first_pass
    offset, end = map(int, offsets[number : number + 2])
    first, stop = map(int, firsts[number : number + 2])
    if all(len(block) == end - offset for block in blocks):
        rows = reader.read(blocks, offset, check=False)
        if len(rows.columns[0]) == stop - first and rows.checksum() == int(checksums[number]):
            rows.first = first
            return job(rows)
    raise DataError(
        f"The data changes between passes: the partition that begins at row {offset} no longer "
        f"has the {stop - first} rows that it had in the first. Dask data is computed again for "
        "each pass, and must come out the same. Seed what is random in it, keep the columns of a "
        "merge or shuffle in one DataFrame, or write it to files first. If its source has been "
        "modified, run the model again."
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
            column = DaskColumn(
                column.label,
                np.zeros(0),
                is_ends=column.is_ends,
                is_raw=column.is_raw,
                levels=column.levels,
                collection=own,
            )
        own = column.collection
        position = next((n for n, each in enumerate(collections) if each is own), len(collections))
        if position == len(collections):
            collections.append(own)
        sources[title] = replace(column, collection=None, index=None), position  # for the workers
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


def _listed(job: Callable[[RowBlock], T], rows: RowBlock) -> list[T]:
    return [job(rows)]


def _chained(lists: Sequence[list[T]]) -> list[T]:
    return [each for own in lists for each in own]


def _name(row: int, notes: Sequence[str], rows: RowBlock) -> str:
    return rows.name(row - rows.first, *notes)
