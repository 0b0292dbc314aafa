"""Sum a row function and its derivatives over Dask's partitions, each where it lies."""

import functools
import math
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from probad.backends.arguments import Argument, Column
from probad.backends.bound_rows import BoundRows, Vector
from probad.backends.cpu.map import RowMap
from probad.backends.cpu.rows import RowSum
from probad.backends.dask.serialization import Parcel
from probad.backends.hardware import Hardware
from probad.errors import CompileError, ProbadError

_BLOCK_ROWS = 1 << 16  # whose values are held at once
_NO_ROW = np.iinfo(np.int64).max

# A worker's threads all reach their first partition together, and would each compile.
_loading = threading.RLock()


class Rows(Protocol):
    """The rows of one partition. `first` is the number of its first among all."""

    columns: list[NDArray[Any]]
    weights: Vector | None
    first: int

    def name(self, row: int) -> str: ...


class Table(Protocol):
    """Rows that lie in partitions."""

    is_weighted: bool
    n_rows: int

    def fold(self, job: Callable[[Any], Any], combine: Any, row: int | None = None) -> Any:
        """Run a job on the `Rows` of every partition, or only of the one that holds a row."""


@dataclass(frozen=True, kw_only=True)
class Cluster(Hardware):
    """It is given a sample of each of the table's columns, in their order, and sums them all."""

    table: Table

    def row_sum(
        self, function: Any, arguments: Sequence[Argument], weights: Vector | None
    ) -> RowSum:
        weights = weights if self.table.is_weighted else None  # a sample has weights of its own
        return cast(RowSum, PartitionedSum(function, arguments, weights, self.table, self.threads))


class PartitionedSum:
    """A `RowSum` whose methods each take one pass.

    Each is first tried here on the sample, so that a function which cannot be compiled is refused
    where its source is, and workers that share the disk cache find their code in it.
    """

    def __init__(
        self,
        function: Any,
        arguments: Sequence[Argument],
        weights: Vector | None,
        table: Table,
        threads: int | None,
    ) -> None:
        self._function, self._table, self._threads = function, table, threads
        self._arguments = [_without_rows(each) for each in arguments]
        self._sample = RowSum(function, [_contiguous(each) for each in arguments], weights, threads)
        self._parcel = Parcel(function)
        self._values: dict[bytes, float] = {}
        self._impossible: dict[bytes, tuple[int, int]] = {}
        self.dim, self.n_rows = self._sample.dim, table.n_rows

    def value(self, theta: Vector) -> float:
        if not self._is_foreseen(theta, self._values):
            return float(self._over_points([theta], find_impossible=False)[0][0])
        return self._values[theta.tobytes()]

    def gradient(self, theta: Vector) -> tuple[float, Vector]:
        return self._derivatives("gradient", theta)

    def hessian(self, theta: Vector) -> tuple[float, Vector, Vector]:
        return self._derivatives("hessian", theta)

    def hvp(self, theta: Vector, direction: Vector) -> tuple[float, Vector, Vector]:
        return self._derivatives("hvp", theta, direction)

    def score_products(
        self, theta: Vector, basis: Vector | None = None, *, square_weights: bool = False
    ) -> Vector:
        return self._pass(functools.partial(_score_products, theta, basis, square_weights))[0]

    def foresee(self, points: Sequence[Vector], find_impossible: bool) -> None:
        """Work out in one pass what `value`, and maybe `impossible_rows`, will be asked."""
        if points:
            values, counts, firsts = self._over_points(points, find_impossible)
            keys = [theta.tobytes() for theta in points]
            self._values = dict(zip(keys, values.tolist(), strict=True))
            found = zip(np.where(counts, firsts, -1).tolist(), counts.tolist(), strict=True)
            self._impossible = dict(zip(keys, found, strict=True)) if find_impossible else {}

    def impossible_rows(self, theta: Vector) -> tuple[int, int]:
        """The first row that counts and is not finite, and the number of such rows."""
        if not self._is_foreseen(theta, self._impossible):
            self.foresee([theta], find_impossible=True)
        return self._impossible[theta.tobytes()]

    def row_values(self, theta: Vector, start: int = 0, stop: int | None = None) -> Vector:
        if stop != start + 1:
            raise ProbadError("The values of all rows of Dask data are never gathered.")
        return self._pass(functools.partial(_row_value, theta, start), row=start)[0]

    def native(self, threads: int) -> NoReturn:
        raise ProbadError("Compiled code cannot wait for a pass over Dask data.")

    def self_check(self, theta: Vector) -> None:
        self._sample.self_check(theta)

    def _is_foreseen(self, theta: Vector, answers: dict[bytes, Any]) -> bool:
        return theta.tobytes() in answers and self._parcel.is_current()

    def _derivatives(self, method: str, *vectors: Vector) -> Any:
        self._rehearse(method, *vectors)
        value, *others = self._pass(functools.partial(_method, method, vectors))
        if math.isnan(value):  # as it may be from infinities in two partitions
            others = [np.full_like(each, math.nan) for each in others]
        return float(value), *others

    def _over_points(self, points: Sequence[Vector], find_impossible: bool) -> Any:
        self._rehearse("value", points[0])
        work = functools.partial(_at_points, np.array(points), find_impossible)
        return self._pass(work, (np.add, np.add, np.minimum))

    def _rehearse(self, method: str, *vectors: Vector) -> None:
        try:
            getattr(self._sample, method)(*vectors)
        except CompileError:
            raise
        except Exception:  # a row has raised, and the pass will find the first that does
            return

    def _pass(
        self, work: Callable[..., Any], merges: Iterable[np.ufunc] = (), row: int | None = None
    ) -> Any:
        if not self._parcel.is_current():
            self._parcel, self._values, self._impossible = Parcel(self._function), {}, {}
        # By default the scheduler's own threads keep the cores busy.
        job = _Job(self._parcel, self._arguments, self._threads or 1, work)
        result = self._table.fold(job, functools.partial(_combined, tuple(merges)), row)
        if isinstance(result, Exception):
            raise result
        return result


class _LoadsInTurn(BoundRows):
    def _kernel(self, *args: Any, **kwargs: Any) -> Any:
        with _loading:
            return super()._kernel(*args, **kwargs)


class _Sum(_LoadsInTurn, RowSum):
    @functools.cached_property
    def _map(self) -> RowMap:
        rows = _Map(self._function, self._arguments, threads=self._threads)
        rows.name_row = self.name_row
        return rows


class _Map(_LoadsInTurn, RowMap):
    pass


@dataclass(frozen=True, eq=False)
class _Job:
    parcel: Parcel
    arguments: list[Argument]
    threads: int
    work: Callable[[RowSum, Rows], Any]

    def __call__(self, rows: Rows) -> Any:
        """An exception is returned, so that the first row's wins whichever worker is quickest."""
        columns = iter(rows.columns)
        arguments = [
            _like(next(columns), each) if isinstance(each, Column) else each
            for each in self.arguments
        ]
        try:
            with _loading:
                total = _Sum(self.parcel.open(), arguments, rows.weights, self.threads)
            total.name_row = rows.name
            return self.work(total, rows)
        except Exception as error:
            return error.with_traceback(None)  # whose frames would keep the partition in memory


def _without_rows(argument: Argument) -> Argument:
    return Column(argument.values[:0].copy()) if isinstance(argument, Column) else argument


def _contiguous(argument: Argument) -> Argument:
    return _like(argument.values, argument) if isinstance(argument, Column) else argument


def _like(values: NDArray[Any], sample: Column) -> Column:
    """With one type and one layout in all partitions, one kernel serves for them all."""
    values = np.ascontiguousarray(values, sample.values.dtype)
    return Column(values.reshape(len(values), *sample.values.shape[1:]))


def _method(name: str, vectors: Sequence[Vector], total: RowSum, _rows: Rows) -> Any:
    return getattr(total, name)(*vectors)


def _score_products(
    theta: Vector, basis: Vector | None, square_weights: bool, total: RowSum, _rows: Rows
) -> tuple[Vector]:
    with np.errstate(all="ignore"):
        return (total.score_products(theta, basis, square_weights=square_weights),)


def _row_value(theta: Vector, row: int, total: RowSum, rows: Rows) -> tuple[Vector]:
    return (total.row_values(theta, row - rows.first, row - rows.first + 1),)


def _at_points(
    points: Vector, find_impossible: bool, total: RowSum, rows: Rows
) -> tuple[NDArray[Any], ...]:
    """At each point the sum, the number of impossible rows, and the first of them."""
    values = np.array([total.value(theta) for theta in points])
    counts, firsts = np.zeros(len(points), dtype=np.int64), np.full(len(points), _NO_ROW)
    for place in np.flatnonzero(~np.isfinite(values) & find_impossible):
        for start in range(0, total.n_rows, _BLOCK_ROWS):
            bad = ~np.isfinite(total.row_values(points[place], start, start + _BLOCK_ROWS))
            if rows.weights is not None:
                bad &= rows.weights[start : start + _BLOCK_ROWS] > 0
            if bad.any():
                counts[place] += np.count_nonzero(bad)
                firsts[place] = min(firsts[place], rows.first + start + bad.argmax())
    return values, counts, firsts


def _combined(merges: Sequence[np.ufunc], results: list[Any]) -> Any:
    """Part by part and from left to right, by addition unless `merges` says otherwise."""
    if failures := [each for each in results if isinstance(each, Exception)]:
        return failures[0]
    parts = list(zip(*results, strict=True))
    with np.errstate(all="ignore"):
        return tuple(map(functools.reduce, merges or [np.add] * len(parts), parts))
