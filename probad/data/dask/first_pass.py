"""The first pass over Dask data, which counts, checks and samples every partition."""

import copy
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from probad.backends.dask.partitions import Partitions
from probad.data.containers import pandas_index
from probad.data.dask.columns import PartitionReader
from probad.data.row_names import RowNames
from probad.data.sample import RowSample, RowSelector
from probad.data.validation import none_left, require_equal_lengths
from probad.errors import DataError


class PartitionSummary(NamedTuple):
    """The counts of one partition's rows, or its error."""

    length: int
    kept: int = 0
    nonzero_weights: int = 0
    weight: float = 0.0
    missing: Mapping[str, int] = {}  # by column
    error: DataError | None = None
    index: Any = None  # the pandas label of the error's first row, as an index of length 1
    is_uneven: bool = False  # whether its blocks differ in length


Result = tuple[list[PartitionSummary], RowSample | None]


def first_pass(
    partitions: Partitions, reader: PartitionReader, selector: RowSelector | None, label: str
) -> tuple[list[PartitionSummary], RowSample]:
    """Align and summarise the partitions, and raise whatever the same data in memory would."""
    job = functools.partial(_summarise, reader, selector)
    merge = functools.partial(_merge, selector)

    def run() -> Result:
        numbers = range(len(partitions))
        return partitions.map_reduce(job, merge, numbers) if numbers else ([], None)

    found = run() if partitions.pair_blocks() else None
    if found is None or any(each.is_uneven for each in found[0]):
        lengths = partitions.count_rows()
        require_equal_lengths({title: lengths[k] for title, (_, k) in reader.sources.items()})
        partitions.align_blocks()
        found = run()
    summaries, sample = found
    _raise_first_error(summaries)
    if not (length := sum(each.length for each in summaries)):
        raise DataError(f"{label} is empty: there are no rows to fit.")
    if sample is None:
        missing = ((t, sum(each.missing.get(t, 0) for each in summaries)) for t in reader.sources)
        raise none_left(length, ((title, count) for title, count in missing if count))
    return summaries, sample


def _summarise(
    reader: PartitionReader, selector: RowSelector | None, number: int, blocks: list[Any]
) -> Result:
    length, *others = (block.shape[0] for block in blocks)
    is_uneven = any(other != length for other in others)
    if is_uneven or not length:  # an empty partition's types are often only a guess
        return [PartitionSummary(length, is_uneven=is_uneven)], None
    try:
        rows = reader.read(blocks, check=True)
    except DataError as error:
        index = next((each for each in map(pandas_index, blocks) if each is not None), None)
        index = None if index is None else index[error.first_row :][:1].copy(deep=True)
        # The copy has no traceback, whose frames would keep the partition in memory.
        return [PartitionSummary(length, error=copy.copy(error), index=index)], None
    kept, weights = len(rows.columns[0]), rows.weights
    nonzero = kept if weights is None else int(np.count_nonzero(weights))
    weight = float(kept if weights is None else weights.sum())
    sample = RowSample.of(rows, number, selector) if kept else None
    return [PartitionSummary(length, kept, nonzero, weight, rows.missing)], sample


def _merge(selector: RowSelector | None, results: list[Result]) -> Result:
    samples = [sample for _, sample in results if sample]
    sample = RowSample.merged(samples, selector) if samples else None
    return [each for summaries, _ in results for each in summaries], sample


def _raise_first_error(summaries: list[PartitionSummary]) -> None:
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
