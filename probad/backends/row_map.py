"""A row function bound to its arguments, which gives its value or derivatives at each row."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NoReturn, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.backends.arguments import Arguments, Column, Constant, RowTypes, Variable
from probad.backends.codegen import loops
from probad.backends.threads import thread_count
from probad.engine import selfcheck
from probad.engine.fingerprint import fingerprint

T = TypeVar("T")
Loop = tuple[Any, ...]  # a class from `codegen.loops`, and its arguments after the row's types

SELF_CHECK_ROWS = 128
_RUN_LENGTH = 8  # consecutive rows in a large subsample, which share a cache line


class RowMap(ABC):
    """A function mapped over rows, with its compiled kernels. With no column there is one row."""

    name_row: Callable[[int], str] = "row {}".format  # describes a row in an error message
    _get_kernel: Any  # the engine's function that compiles for this device

    def __init__(
        self,
        function: Any,
        arguments: Arguments,
        weights: Array | None = None,
        threads: int | None = None,
    ) -> None:
        self._function, self._threads = function, thread_count(threads)
        self._bind(arguments, weights)
        self.dim = sum([each.size for each in arguments if isinstance(each, Variable)])
        self._types = RowTypes.of(arguments, self._weights)
        self._source = fingerprint(function)
        self._kernels: dict[tuple[Loop, bool], Any] = {}

    def at(self, theta: Array, order: int, rows: range | None = None) -> Any:
        """Return an unweighted array with an axis for the rows, and `order` more for the variables.

        Derivatives need scalar variables. The entry of theta for a `VariableColumn` is ignored.
        """
        rows = range(self.n_rows) if rows is None else rows
        loop, shape = (loops.UnrolledMap, order), (len(rows), *[self.dim] * order)
        results = self._retry_on_nan(loop, self._run_map, theta, shape, rows)
        kernel = self._kernel(loop) if order and results.size else None
        if kernel and not kernel.is_checked and selfcheck.is_enabled():
            self._check_map(kernel, theta, order)
            kernel.is_checked = True
        return results

    @abstractmethod
    def _run_map(
        self, kernel: Any, theta: Array, shape: tuple[int, ...], rows: range
    ) -> tuple[Any, bool]:
        """Return a new array of results, and whether a derivative in it is NaN."""

    def _bind(self, arguments: Arguments, weights: Array | None) -> None:
        self._arguments = tuple(arguments)
        self._weights = None if weights is None else Column(weights)
        everything = (*arguments, self._weights) if self._weights else self._arguments
        lengths = {len(each.values) for each in everything if isinstance(each, Column)}
        if len(lengths) > 1:
            raise ValueError(f"columns have unequal lengths: {sorted(lengths)}")
        self._has_rows = bool(lengths)
        self.n_rows = lengths.pop() if lengths else 1
        self._stored = list(map(_stored, everything))  # what the kernels read

    def _kernel(self, loop: Loop, strong_zero: bool = False) -> Any:
        if not self._source.is_current():
            self._source, self._kernels = fingerprint(self._function), {}
        kernel = self._kernels.get((loop, strong_zero))
        if kernel is None:
            recipe = loop[0](self._types, *loop[1:])
            kernel = self._get_kernel(self._function, recipe, strong_zero=strong_zero)
            self._kernels[loop, strong_zero] = kernel
        return kernel

    def _retry_on_nan(self, loop: Loop, run: Callable[..., tuple[T, bool]], *args: Any) -> T:
        """Run a loop, and again with strong zeros if a derivative is NaN, as 0 × inf makes it.

        `run(kernel, *args)` returns the result, and whether it has such a NaN.
        """
        result, has_nan = run(self._kernel(loop), *args)
        if not has_nan:
            return result
        del result  # it may fill much of the device's memory
        return run(self._kernel(loop, True), *args)[0]

    def _raise(
        self, kernel: Any, failure: Any, rerun: Callable[[int, int], Any], x: Array, rows: range
    ) -> NoReturn:
        """Raise the exception of the first row that fails. `rerun` gives a range's failure."""
        start, stop = rows.start, rows.stop
        if self.n_rows > 1:  # bisection spares the loop itself any bookkeeping
            while stop - start > 1:
                middle = (start + stop) // 2
                start, stop = (start, middle) if rerun(start, middle) else (middle, stop)
            failure = rerun(start, stop) or failure
        error = kernel.exception(failure, lambda: self._call_in_python(x.ravel(), start))
        raise _with_row(error, self.name_row(start)) if self._has_rows else error

    def _call_in_python(self, theta: Array, row: int) -> None:
        args = []
        value: Any
        for argument in self._arguments:
            if isinstance(argument, Variable):
                value, theta = np.split(theta, [argument.size])
                value = value.reshape(argument.shape)
            if isinstance(argument, Column | Constant):
                value = argument.values[row] if isinstance(argument, Column) else argument.value
            if hasattr(value, "__array__"):
                value = np.array(value) if value.ndim else value.item()
            args.append(value)
        self._function(*args)

    def _check_map(self, kernel: Any, theta: Array, order: int) -> None:
        """Compare with finite differences of a sum of a few rows, each with its own direction."""
        sample = self._subsampled(SELF_CHECK_ROWS)
        arguments, count = sample._arguments, sample.n_rows
        variables = {k: each for k, each in enumerate(arguments) if isinstance(each, Variable)}
        steps = np.empty((count, self.dim))
        for index, variable in enumerate(variables.values()):
            point = variable.values if isinstance(variable, Column) else theta[index]
            steps[:, index] = selfcheck.direction(np.asarray(point, float), offset=131 * index)

        def moved(step: float) -> RowMap:
            changed = list(arguments)
            for (position, variable), move in zip(variables.items(), step * steps.T, strict=True):
                if isinstance(variable, Column):
                    changed[position] = type(variable)(variable.values + move)
            return self._rebound(changed)

        def values(step: float) -> Array:
            return np.asarray(moved(step).at(theta + step * steps[0], 0))

        with np.errstate(all="ignore"):
            shape = count, *[self.dim] * order
            along = np.asarray(moved(0.0)._run_map(kernel, theta, shape, range(count))[0])
            for _ in range(order):
                along = np.einsum("n...i,ni->n...", along, steps)
            usable = np.isfinite(along) & np.isfinite(values(0.0))
            derivative = float(along[usable].sum())
            by_order = (derivative, None) if order == 1 else (None, derivative)
            selfcheck.check(self._function, lambda t: float(values(t)[usable].sum()), *by_order)

    def _subsampled(self, count: int) -> Self:
        """Return a copy on at most `count` rows, which are spread evenly over the data."""
        if self.n_rows <= count:
            return self
        arguments = [
            type(each)(_spread(each.values, count)) if isinstance(each, Column) else each
            for each in self._arguments
        ]
        weights = _spread(self._weights.values, count) if self._weights else None
        return self._rebound(arguments, weights)

    def _rebound(self, arguments: Arguments, weights: Array | None = None) -> Self:
        """Return a copy on other rows. It shares the kernels, which can read contiguous columns."""
        other = object.__new__(type(self))
        other._function, other._threads, other.dim = self._function, self._threads, self.dim
        other._types, other._source, other._kernels = self._types, self._source, self._kernels
        other._bind(arguments, weights)
        return other


def _spread(values: NDArray[Any], count: int) -> NDArray[Any]:
    """Return about `count` evenly spread rows, in C order."""
    if count <= SELF_CHECK_ROWS:
        return np.ascontiguousarray(values[_cached_indices(len(values), count)])
    n_runs, row_shape = len(values) // _RUN_LENGTH, values.shape[1:]
    runs = values[: n_runs * _RUN_LENGTH].reshape(n_runs, _RUN_LENGTH, *row_shape)
    chosen = np.ascontiguousarray(runs[_stratified_indices(n_runs, count // _RUN_LENGTH)])
    return chosen.reshape(len(chosen) * _RUN_LENGTH, *row_shape)


def _stratified_indices(total: int, count: int) -> NDArray[np.intp]:
    """Return one index from each of `count` strata. Golden-ratio offsets avoid aliasing."""
    steps = np.arange(count) * 0.6180339887498949
    positions = np.arange(count) + (steps - np.floor(steps))
    return (positions * (total / count)).astype(np.intp).clip(max=total - 1)


_cached_indices = functools.lru_cache(maxsize=16)(_stratified_indices)


def _with_row(error: BaseException, row: str) -> BaseException:
    if type(error) is IndexError and error.args:
        hint = "Indices count from 0, so group codes that start at 1 need 1 subtracted."
        error.args = (f"{error.args[0]} in {row} of the data. {hint}",)
    else:
        error.add_note(f"This happened in {row} of the data, counting from 0.")
    return error


def _stored(argument: Column | Constant | Variable) -> Any:
    if isinstance(argument, Column):
        return argument.values
    return argument.value if isinstance(argument, Constant) else argument.shape
