"""A row function bound to its arguments, with the kernels that have been compiled for it."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.backends.arguments import Argument, Column, Constant, Variable
from probad.backends.codegen.row_function import ArgumentType, RowTypes
from probad.backends.threads import thread_count
from probad.engine.fingerprint import fingerprint

T = TypeVar("T")
Loop = tuple[Any, ...]  # a class from `codegen.loops`, and its arguments after the row's types

SELF_CHECK_ROWS = 128
_RUN_LENGTH = 8  # consecutive rows in a large subsample, which share a cache line


class BoundRows(ABC):
    """The state shared by sums and maps over rows. With no column there is one row."""

    _get_kernel: Any  # the engine's function that compiles for this device

    def __init__(
        self,
        function: Any,
        arguments: Sequence[Argument],
        weights: Array | None = None,
        threads: int | None = None,
    ) -> None:
        self._function, self._threads = function, thread_count(threads)
        self._bind(arguments, weights)
        self.dim = sum([each.size for each in arguments if isinstance(each, Variable)])
        weights_type = ArgumentType.of(self._weights) if self._weights else None
        self._types = RowTypes.interned(tuple(map(ArgumentType.of, arguments)), weights_type)
        self._source = fingerprint(function)
        self._kernels: dict[tuple[Loop, bool], Any] = {}

    def _bind(self, arguments: Sequence[Argument], weights: Array | None) -> None:
        self._arguments = tuple(arguments)
        self._weights = None if weights is None else Column(weights)
        self._all = (*arguments, self._weights) if self._weights else self._arguments
        lengths = {len(each.values) for each in self._all if isinstance(each, Column)}
        if len(lengths) > 1:
            raise ValueError(f"columns have unequal lengths: {sorted(lengths)}")
        self.name_row: Callable[[int], str] = "row {}".format
        self._has_rows = bool(lengths)
        self.n_rows = lengths.pop() if lengths else 1
        self._store(list(map(_stored, self._all)))

    @abstractmethod
    def _store(self, values: list[Any]) -> None:
        """Keep the values that the kernels read, one for each argument."""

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

    def _subsampled(self, count: int) -> Self:
        """Return the same on at most `count` rows, which are spread evenly over the data."""
        if self.n_rows <= count:
            return self
        arguments = [
            type(each)(_spread(each.values, count)) if isinstance(each, Column) else each
            for each in self._arguments
        ]
        weights = _spread(self._weights.values, count) if self._weights else None
        return self._rebound(arguments, weights)

    def _rebound(self, arguments: Sequence[Argument], weights: Array | None = None) -> Self:
        """Return the same kernels on other rows. Code for strided columns reads contiguous ones."""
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


def _stored(argument: Argument) -> Any:
    if isinstance(argument, Column):
        return argument.values
    return argument.value if isinstance(argument, Constant) else argument.shape
