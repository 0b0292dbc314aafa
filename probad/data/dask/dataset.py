"""Checked columns that stay in Dask's partitions, and the passes over their rows."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad.backends.dask.partitions import Partitions, is_array
from probad.backends.dask.rows import Partition
from probad.data.alignment import common_index
from probad.data.arrays import Reading
from probad.data.dask.columns import DaskColumn
from probad.data.dask.reading import Reader, Source
from probad.data.dask.sample import Witnesses
from probad.data.dask.survey import survey
from probad.data.rows import BadRows, RowNames, RowTest, find_bad_rows
from probad.data.selection import as_count
from probad.errors import DataError


class DaskData:
    """Making one takes a pass. Only `sample`, a few rows of each column, is in memory.

    `sample_weights` are what those rows stand for, and are None if they are all and unweighted.
    """

    def __init__(
        self,
        columns: Mapping[str, Reading],
        weights: Reading | None,
        omit: bool,
        witnesses: Witnesses | None,
    ) -> None:
        titled = {**columns, "weights": weights} if weights else columns
        collections, sources = _sources(titled)
        first = next(iter(columns.values()))
        self.is_weighted = weights is not None
        reader = Reader(sources, self.is_weighted, first.is_ends, omit)
        self._partitions = Partitions(collections)
        tallies, sample = survey(self._partitions, reader, witnesses, first.label)

        offsets = np.cumsum([0, *(tally.length for tally in tallies)])
        self._firsts = np.cumsum([0, *(tally.kept for tally in tallies)])
        self._loader = _Loader(reader, offsets, self._firsts)
        self._in_use = [number for number, tally in enumerate(tallies) if tally.kept]
        self.n_rows = int(self._firsts[-1])
        self.n_omitted = int(offsets[-1]) - self.n_rows
        self.nobs = as_count(math.fsum(tally.weight for tally in tallies))
        self.n_weighty = sum(tally.weighty for tally in tallies)
        self.sample, self.is_sample_whole = sample.columns, sample.is_whole()
        is_plain = self.is_sample_whole and not self.is_weighted
        self.sample_weights = None if is_plain else sample.shares()

    def map_reduce(
        self, job: Callable[[Partition], Any], combine: Any, rows: range | None = None
    ) -> Any:
        numbers, firsts = self._in_use, self._firsts
        if rows is not None:
            numbers = [n for n in numbers if firsts[n] < rows.stop and rows.start < firsts[n + 1]]
        return self._partitions.fold(functools.partial(self._loader.run, job), combine, numbers)

    def find(self, is_bad: RowTest) -> BadRows | None:
        """It takes a pass only if the sample has such a row, which its witnesses must see to."""
        if not is_bad(self.sample, self.sample_weights).any():
            return None
        return self.map_reduce(functools.partial(_find, is_bad), _first_found)


@dataclass(frozen=True, eq=False, kw_only=True)
class DaskRowNames(RowNames):
    """Only a row's partition knows its label, and which rows were omitted before it."""

    data: DaskData

    def name(self, row: int, *notes: str) -> str:
        return self.data.map_reduce(functools.partial(_name, row, notes), None, range(row, row + 1))


@dataclass(frozen=True, eq=False)
class _Loader:
    reader: Reader
    offsets: NDArray[np.intp]  # where each partition begins, among the user's rows
    firsts: NDArray[np.intp]  # and among those in use

    def run(self, job: Callable[[Partition], Any], number: int, pieces: list[Any]) -> Any:
        offset, end = map(int, self.offsets[number : number + 2])
        first, last = map(int, self.firsts[number : number + 2])
        if all(len(piece) == end - offset for piece in pieces):
            rows = self.reader.rows(pieces, offset, first)
            if len(rows.columns[0]) == last - first:
                return job(rows)
        raise DataError(
            f"The partition that begins at row {offset} no longer has the {last - first} rows that "
            "it had in the first pass. Dask data is computed again for each pass, and must come "
            "out the same: seed what is random in it, or write it to files first."
        )


def _sources(columns: Mapping[str, Reading]) -> tuple[list[Any], tuple[Source, ...]]:
    """The collections to compute, each once and with only the columns in use."""
    lazy = [each.collection for each in columns.values() if isinstance(each, DaskColumn)]
    common_index({title: column.index for title, column in columns.items()})
    collections: list[Any] = []
    sources = []
    for title, column in columns.items():
        if not isinstance(column, DaskColumn):
            column = DaskColumn(column.label, column.values, collection=_spread(column, lazy))
        own = column.collection
        place = next((n for n, each in enumerate(collections) if each is own), len(collections))
        collections[place:] = collections[place:] or [own]
        sources.append(Source(title, column.label, place, column.pick, column.is_flat, column.fill))
    for place, collection in enumerate(collections):
        picks = list(dict.fromkeys(each.pick for each in sources if each.place == place))
        if None not in picks and not is_array(collection):
            collections[place] = collection[picks]
    return collections, tuple(sources)


def _spread(column: Reading, neighbours: list[Any]) -> Any:
    """A column in memory as a Dask array, cut like its neighbours if that is possible."""
    import dask.array as da

    if column.index is not None and not all(map(is_array, neighbours)):
        raise DataError(
            f"{column.label} has a pandas index, which cannot be checked against Dask's. Put it "
            "in the Dask DataFrame, or pass .to_numpy() if its order is right as it is."
        )
    values = column.values if column.null is None else np.ma.array(column.values, mask=column.null)
    guide = neighbours[0]
    rows = guide.chunks[0] if is_array(guide) and guide.shape[0] == len(values) else "auto"
    return da.from_array(values, (rows, *values.shape[1:]), name=False)


def _find(is_bad: RowTest, rows: Partition) -> BadRows | None:
    return find_bad_rows(rows.columns, rows.weights, rows.name_row, is_bad)


def _first_found(results: Sequence[BadRows | None]) -> BadRows | None:
    found = [each for each in results if each]
    return found[0]._replace(size=sum(each.size for each in found)) if found else None


def _name(row: int, notes: Sequence[str], rows: Partition) -> str:
    return rows.name_row(row - rows.first, *notes)
