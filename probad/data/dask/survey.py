"""The first pass over Dask data, which counts, checks and samples every partition."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from probad.backends.dask.partitions import Partitions
from probad.data.complete_rows import none_left, unequal_lengths
from probad.data.dask.reading import Fault, Reader
from probad.data.dask.sample import RowSample, Witnesses
from probad.data.rows import RowNames
from probad.errors import DataError


class Tally(NamedTuple):
    """What one partition has."""

    length: int
    kept: int = 0
    weighty: int = 0  # rows with a weight above 0
    weight: float = 0.0
    missing: Sequence[int] = ()  # by source
    fault: Fault | None = None
    is_uneven: bool = False  # whether its pieces differ in length


class Survey(NamedTuple):
    tallies: list[Tally]
    sample: RowSample | None


def survey(
    partitions: Partitions, reader: Reader, witnesses: Witnesses | None, label: str
) -> tuple[list[Tally], RowSample]:
    """Line the partitions up, and raise whatever the same data in memory would."""
    surveyor = _Surveyor(reader, witnesses)

    def run() -> Survey:
        if not len(partitions):
            return Survey([], None)
        return partitions.fold(surveyor.visit, surveyor.merge, range(len(partitions)))

    found = run() if partitions.pair_blocks() else None
    if found is None or any(tally.is_uneven for tally in found.tallies):
        _require_equal(reader, partitions.count_rows())
        partitions.cut_alike()
        found = run()
    tallies, sample = found
    _raise_first_fault(tallies)
    if not (length := sum(tally.length for tally in tallies)):
        raise DataError(f"{label} is empty: there are no rows to fit.")
    if sample is None:
        missing = np.sum([tally.missing for tally in tallies if tally.length], axis=0)
        pairs = zip(reader.sources, missing, strict=True)
        raise none_left(length, ((source.title, count) for source, count in pairs if count))
    return tallies, sample


@dataclass(frozen=True)
class _Surveyor:
    reader: Reader
    witnesses: Witnesses | None

    def visit(self, number: int, pieces: list[Any]) -> Survey:
        length, *others = (piece.shape[0] for piece in pieces)
        is_uneven = any(other != length for other in others)
        if is_uneven or not length:  # an empty partition's types are often only a guess
            return Survey([Tally(length, is_uneven=is_uneven)], None)
        rows, missing = self.reader.checked(pieces)
        if isinstance(rows, Fault):
            return Survey([Tally(length, fault=rows)], None)
        kept, weights = len(rows.columns[0]), rows.weights
        weighty = kept if weights is None else int(np.count_nonzero(weights))
        weight = float(kept if weights is None else weights.sum())
        sample = RowSample.of(rows.columns, weights, number, self.witnesses) if kept else None
        return Survey([Tally(length, kept, weighty, weight, missing)], sample)

    def merge(self, surveys: list[Survey]) -> Survey:
        samples = [each.sample for each in surveys if each.sample]
        sample = RowSample.merged(samples, self.witnesses) if samples else None
        return Survey([tally for each in surveys for tally in each.tallies], sample)


def _require_equal(reader: Reader, lengths: list[int]) -> None:
    if len(set(lengths)) > 1:
        raise unequal_lengths((each.title, lengths[each.place]) for each in reader.sources)


def _raise_first_fault(tallies: list[Tally]) -> None:
    faults = {number: tally.fault for number, tally in enumerate(tallies) if tally.fault}
    if not faults:
        return
    number, first = min(faults.items(), key=lambda each: each[1].rank)
    offset = sum(tally.length for tally in tallies[:number])
    if not first.size:
        raise DataError(f"In the partition that begins at row {offset}: {first.before}")
    count = sum(fault.size for fault in faults.values() if fault.rank == first.rank)
    where = RowNames(first.index, offset=offset + first.position).in_rows(0, count)
    raise DataError(first.before + where + first.after)
