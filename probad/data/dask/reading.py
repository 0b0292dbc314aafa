"""Reading and checking one partition, by the rules for data in memory."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from probad.backends.dask.rows import Partition
from probad.data import advice
from probad.data.alignment import common_index
from probad.data.arrays import Reading, read, read_column
from probad.data.censored import Censored
from probad.data.complete_rows import complete_rows
from probad.data.containers import pandas_index
from probad.data.rows import RowNames
from probad.data.selection import refuse_negative
from probad.errors import DataError

# What `RowNames.in_rows` says of rows that have no labels.
_IN_ROWS = re.compile(r"in (\d+) rows?, (?:first in )?row (\d+) \(counting from 0\)")


class Source(NamedTuple):
    """Where a column is among a partition's pieces. The rest is as in `DaskColumn`."""

    title: str
    label: str
    place: int
    pick: Any
    is_flat: bool
    fill: float | None

    def given(self, pieces: Sequence[Any]) -> Any:
        piece = pieces[self.place]
        if self.fill is not None:
            return np.full(len(piece), self.fill)
        return piece if self.pick is None else piece[self.pick]

    def read(self, given: Any) -> Reading:
        return (read_column if self.is_flat else read)(given, self.label)


class Fault(NamedTuple):
    """A `DataError`, parted at its clause on the rows, since only the client can number them.

    `rank` is the order of the checks. Whichever is lowest over all partitions is the first fault
    of each partition that has it, so its count is complete.
    """

    rank: tuple[int, ...]
    before: str
    after: str = ""
    size: int = 0  # the number of bad rows, if it names any
    position: int = 0  # of the first, in its partition
    index: Any = None  # that row's alone


@dataclass(frozen=True)
class Reader:
    """With `is_censored`, the first two sources are the ends. Any weights are the last."""

    sources: tuple[Source, ...]
    is_weighted: bool
    is_censored: bool
    omit: bool

    def rows(self, pieces: Sequence[Any], offset: int = 0, first: int = 0) -> Partition:
        """Those of a partition that has passed the checks."""
        readings = [source.read(source.given(pieces)) for source in self.sources]
        # Again, since after a shuffle the order of rows may differ from pass to pass.
        index = common_index(
            {s.title: r.index for s, r in zip(self.sources, readings, strict=True)}
        )
        kept, omitted = self.without_missing(self.with_open_ends(readings))
        return self._partition(kept, RowNames(index, omitted, offset), first)

    def checked(self, pieces: Sequence[Any]) -> tuple[Partition | Fault, list[int]]:
        """Also how many rows each source has missing."""
        inspection = _Inspection(self, pieces)
        step = 0
        try:
            for _ in inspection.steps():
                step += 1
        except DataError as error:
            return inspection.fault(step, str(error)), []
        return self._partition(inspection.kept, inspection.names), inspection.missing

    def with_open_ends(self, readings: list[Reading]) -> list[Reading]:
        if not self.is_censored:
            return readings
        ends = Censored(readings[0].with_nan(), readings[1].with_nan())._columns()
        return [*ends.values(), *readings[2:]]

    def without_missing(self, readings: list[Reading]) -> tuple[list[Reading], Any]:
        doubtful = [each for each in readings if self.omit and not each.has_only_numbers()]
        if not doubtful:
            return readings, None
        omitted = np.logical_or.reduce([each.missing_rows() for each in doubtful])
        kept = [replace(each, values=each.values[~omitted], null=None) for each in readings]
        return kept, np.flatnonzero(omitted)

    def _partition(self, readings: list[Reading], names: RowNames, first: int = 0) -> Partition:
        columns = [each.values for each in readings]
        weights = np.ascontiguousarray(columns.pop(), np.float64) if self.is_weighted else None
        return Partition(columns, weights, names.name, first)


class _Inspection:
    def __init__(self, reader: Reader, pieces: Sequence[Any]) -> None:
        self._reader, self._given = reader, [source.given(pieces) for source in reader.sources]
        self._indexes = list(map(pandas_index, self._given))
        self.names = RowNames(next((each for each in self._indexes if each is not None), None))
        self.kept: list[Reading] = []
        self.missing: list[int] = []

    def steps(self) -> Iterator[None]:
        """It pauses after each check, so that they can be counted. No message has a row's label."""
        reader, readings = self._reader, []
        titles = [source.title for source in reader.sources]
        for source, given, index in zip(reader.sources, self._given, self._indexes, strict=True):
            readings.append(source.read(given if index is None else given.reset_index(drop=True)))
            yield
        common_index(dict(zip(titles, self._indexes, strict=True)))
        yield
        readings = reader.with_open_ends(readings)
        yield
        for title, each in zip(titles, readings, strict=True):
            self.missing.append(0 if each.has_only_numbers() else int(each.missing_rows().sum()))
            if self.missing[-1] and not reader.omit:
                complete_rows({title: each}, omit=False)
            yield
        self.kept, omitted = reader.without_missing(readings)
        self.names = replace(self.names, omitted=omitted)
        for title, each in zip(titles, self.kept, strict=True):
            complete_rows({title: each}, reader.omit)  # only an infinity is left to find
            yield
        if reader.is_weighted:
            refuse_negative(self.kept[-1].values, self.kept[-1].label, RowNames())

    def fault(self, step: int, message: str) -> Fault:
        # Within a table that is a matrix, its columns are read in turn. Text that spells a
        # number is the fault only if no other text is.
        names = getattr(self._given[step], "columns", ()) if step < len(self._given) else ()
        within = next((n for n, name in enumerate(names) if f", at {name!r}," in message), 0)
        rank = step, within, message.endswith(advice.NUMBERS_AS_TEXT)
        if not (clause := _IN_ROWS.search(message)):
            return Fault(rank, message)
        position, index = self.names.position(int(clause[2])), self.names.index
        index = None if index is None else index[position : position + 1].copy(deep=True)
        before, after = message[: clause.start()], message[clause.end() :]
        return Fault(rank, before, after, int(clause[1]), position, index)
