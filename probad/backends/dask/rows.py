"""Sums over rows that are stored in Dask partitions, computed by the workers that hold them."""

import functools
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array, Mask
from probad.backends.arguments import Argument, Arguments, Predictor, map_row_arrays, row_arrays
from probad.backends.cpu.rows import CpuRowSum
from probad.backends.dask.serialization import SerializedFunction
from probad.backends.row_sum import RowSum
from probad.engine.kernel import Kernel, get_kernel
from probad.engine.runtime.interrupts import StopFlag
from probad.errors import CompileError

_NO_ROW = np.iinfo(np.int64).max

# A worker's threads all reach their first partition together, and would each compile.
_loading = threading.RLock()


def _reset_loading() -> None:
    global _loading
    _loading = threading.RLock()


os.register_at_fork(after_in_child=_reset_loading)


class Partition(Protocol):
    """The rows of one partition, in memory."""

    columns: list[NDArray[Any]]
    weights: Array | None
    first: int  # the number of its first row among those of all partitions

    def name(self, row: int) -> str: ...


# Runs a job on each partition that has any of a range of rows, and combines lists of results.
MapReduce = Callable[[Callable[[Partition], Any], Callable[[list[Any]], Any], range], Any]


class DaskRowSum(RowSum):
    """A `RowSum` whose methods each take one pass over the partitions.

    `arguments` and `weights` hold a sample of the rows, as `columns` does in a partition's order.
    It offers no subsample, since reading the partitions is most of the cost.
    """

    def __init__(
        self,
        function: Any,
        arguments: Arguments,
        weights: Array | None,
        columns: Sequence[NDArray[Any]],
        threads: int | None,
        n_rows: int,
        map_reduce: MapReduce,
    ) -> None:
        self._map_reduce, self._threads = map_reduce, threads
        sample = row_arrays(arguments)
        self._positions = _positions(arguments, columns)
        self._arguments = _with_columns(arguments, [values[:0].copy() for values in sample])
        self._sample = _PartitionSum(function, _with_columns(arguments, sample), weights, threads)
        self._serialized = SerializedFunction(function)
        self._values: dict[bytes, float] = {}  # by point, from the last batch
        self._nonfinite: dict[bytes, tuple[int, int]] = {}
        self.dim, self.n_rows = self._sample.dim, n_rows

    def value(self, theta: Array) -> float:
        if theta.tobytes() in self._values:
            return self._values[theta.tobytes()]
        return float(self._evaluate([theta], find_nonfinite=False)[0][0])

    def gradient(self, theta: Array) -> tuple[float, Array]:
        return self._derivatives("gradient", theta)

    def hessian(self, theta: Array) -> tuple[float, Array, Array]:
        return self._derivatives("hessian", theta)

    def hvp(self, theta: Array, direction: Array) -> tuple[float, Array, Array]:
        return self._derivatives("hvp", theta, direction)

    def evaluate_batch(
        self, points: Iterable[Array], find_nonfinite: bool = False
    ) -> Iterator[float]:
        if not (points := list(points)):
            return iter(())
        values, counts, firsts = self._evaluate(points, find_nonfinite)
        keys = [theta.tobytes() for theta in points]
        self._values = dict(zip(keys, values.tolist(), strict=True))
        found = zip(np.where(counts, firsts, -1).tolist(), counts.tolist(), strict=True)
        self._nonfinite = dict(zip(keys, found, strict=True)) if find_nonfinite else {}
        return iter(values.tolist())

    def row_values(self, theta: Array, rows: range | None = None) -> Array:
        return self._gather("row_values", theta, rows)

    def row_gradients(self, theta: Array, rows: range | None = None) -> Array:
        return self._gather("row_gradients", theta, rows)

    def row_score_products(self, theta: Array, basis: Array, square_weights: bool) -> Array:
        return self._pass("row_score_products", (theta, basis, square_weights))[0]

    def map_reduce(self, job: Any, combine: Any, rows: Any) -> Any:
        return self._pass("run_job", (job,), [combine])[0]

    def nonfinite_rows(self, theta: Array) -> tuple[int, int]:
        if theta.tobytes() not in self._nonfinite:
            self.evaluate_batch([theta], find_nonfinite=True)
        return self._nonfinite[theta.tobytes()]

    def self_check(self, theta: Array, held: Mask | None = None) -> None:
        self._sample.self_check(theta, held)

    def check_new_path(self, theta: Array, method: str) -> bool:
        return self._sample.check_new_path(theta, method)

    def _derivatives(self, method: str, *vectors: Array) -> Any:
        self._compile(method, vectors)
        value, *others = self._pass(method, vectors)
        if math.isnan(value):  # as it may be from infinities in two partitions
            others = [np.full_like(each, math.nan) for each in others]
        return float(value), *others

    def _evaluate(self, points: Sequence[Array], find_nonfinite: bool) -> Any:
        self._compile("at_points", (points[:1], False))
        merges = np.add, np.add, np.minimum
        return self._pass("at_points", (np.array(points), find_nonfinite), merges)

    def _gather(self, method: str, theta: Array, rows: range | None) -> Array:
        rows = range(self.n_rows) if rows is None else rows
        append = functools.partial(np.append, axis=0)
        return self._pass("by_row", (method, theta, rows), [append], rows)[0]

    def _compile(self, method: str, args: Sequence[Any]) -> None:
        """Compile on the client, by running on the sample.

        A `CompileError` then arises where the source is, and workers find the code on disk.
        """
        try:
            self._sample.call(method, args)
        except CompileError:
            raise
        except Exception as error:
            failure = error
        else:
            return
        self._pass(method, args)  # raises for the first row that fails, with its number in the data
        raise failure

    def _pass(
        self, method: str, args: Sequence[Any], merges: Any = (), rows: range | None = None
    ) -> Any:
        """Call a method of each partition's sum, and merge the results as `_merge` does."""
        self._serialized.require_current()
        # By default the scheduler's own threads keep the cores busy.
        threads = self._threads or 1
        bound = self._serialized, self._arguments, self._positions
        job = functools.partial(_run, *bound, threads, (method, args))
        merge, flag = functools.partial(_merge, merges), StopFlag()
        try:
            watched = functools.partial(flag.watch, job)
            result = self._map_reduce(watched, merge, rows or range(self.n_rows))
        finally:
            flag.set()  # after Ctrl-C, Dask leaves its threads running
        if isinstance(result, Exception):
            raise result
        return result


class _PartitionSum(CpuRowSum):
    """The sum over one partition, whose methods' results can be merged with those of others."""

    first = 0  # as in `Partition`
    partition: Partition

    @staticmethod
    def _get_kernel(*args: Any, **kwargs: Any) -> Kernel:
        with _loading:
            return get_kernel(*args, **kwargs)

    def call(self, method: str, args: Sequence[Any]) -> tuple[Any, ...]:
        with np.errstate(all="ignore"):
            result = getattr(self, method)(*args)
        return result if isinstance(result, tuple) else (result,)

    def run_job(self, job: Callable[[RowSum, Partition], Any]) -> tuple[Any]:
        return (job(self, self.partition),)

    def by_row(self, method: str, theta: Array, rows: range) -> Array:
        own = slice(max(rows.start - self.first, 0), max(rows.stop - self.first, 0))
        return getattr(self, method)(theta, range(self.n_rows)[own])

    def at_points(self, points: Any, find_nonfinite: bool) -> tuple[Any, Any, Any]:
        """Return for each point the sum, the number of non-finite rows, and the first of them."""
        values = np.array([self.value(theta) for theta in points])
        counts, firsts = np.zeros(len(points), dtype=np.int64), np.full(len(points), _NO_ROW)
        for index in np.flatnonzero(~np.isfinite(values) & find_nonfinite):
            row, counts[index] = self.nonfinite_rows(points[index])
            firsts[index] = self.first + row if counts[index] else _NO_ROW
        return values, counts, firsts


def _run(
    function: SerializedFunction,
    arguments: Arguments,
    positions: list[int],
    threads: int,
    call: Any,
    rows: Partition,
) -> Any:
    """Return the result or the exception, so that the error raised is the earliest row's."""
    arguments = _with_columns(arguments, [rows.columns[k] for k in positions])
    weights = None if rows.weights is None else np.ascontiguousarray(rows.weights)
    try:
        with _loading:
            total = _PartitionSum(function.load(), arguments, weights, threads)
        total.name_row, total.first, total.partition = rows.name, rows.first, rows
        return total.call(*call)
    except Exception as error:
        return error.with_traceback(None)  # its frames would keep the partition in memory


def _positions(arguments: Arguments, columns: Sequence[NDArray[Any]]) -> list[int]:
    """Find each array among the columns by identity. Plain columns may instead match in order."""
    arrays = row_arrays(arguments)
    known = {id(column): position for position, column in enumerate(columns)}
    if len(known) == len(columns) and all(id(array) in known for array in arrays):
        return [known[id(array)] for array in arrays]
    if len(arrays) != len(columns) or any(isinstance(each, Predictor) for each in arguments):
        raise ValueError("over Dask's partitions, each array must be one of the checked columns")
    return list(range(len(columns)))


def _with_columns(arguments: Arguments, columns: list[NDArray[Any]]) -> list[Argument]:
    """Replace the columns, keeping their types and row shapes, so that one kernel serves all."""
    remaining = iter(columns)

    def like(old: NDArray[Any]) -> NDArray[Any]:
        values = np.ascontiguousarray(next(remaining), old.dtype)
        return values.reshape(len(values), *old.shape[1:])

    return map_row_arrays(arguments, like)


def _merge(merges: Sequence[Any], results: list[Any]) -> Any:
    """Reduce tuples part by part, from left to right, with `merges` or else by addition."""
    if failures := [each for each in results if isinstance(each, Exception)]:
        return failures[0]
    parts = list(zip(*results, strict=True))
    with np.errstate(all="ignore"):
        return tuple(map(functools.reduce, merges or [np.add] * len(parts), parts))
