"""A row function bound to its arguments, which gives its value or derivatives at each row."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NoReturn, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.backends.arguments import (
    Arguments,
    Column,
    Constant,
    Predictor,
    RowTypes,
    Variable,
    VariableColumn,
    map_row_arrays,
    row_arrays,
)
from probad.backends.codegen import loops, predictor_loop
from probad.backends.threads import thread_count
from probad.engine import selfcheck
from probad.engine.fingerprint import fingerprint
from probad.engine.selfcheck import paths

T = TypeVar("T")
Loop = tuple[Any, ...]  # a class from `codegen.loops`, and its arguments after the row's types

SELF_CHECK_ROWS = 128
_REPLAYED_ROWS = 16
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
        self._types = RowTypes.of(arguments, None if weights is None else Column(weights))
        self._bind(arguments, weights)
        self._source = fingerprint(function)
        self._kernels: dict[tuple[Loop, bool], Any] = {}

    def at(self, theta: Array, order: int, rows: range | None = None) -> Any:
        """Return an unweighted array with an axis for the rows, and `order` more for the variables.

        Derivatives need scalar variables. The entry of theta for a `VariableColumn` is ignored.
        """
        rows = range(self.n_rows) if rows is None else rows
        loop, shape = (loops.UnrolledMap, order), (len(rows), *[self.dim] * order)

        def run(kernel: Any) -> tuple[tuple[Any, Any, int], bool]:
            results, has_nan, path = self._run_map(kernel, theta, shape, rows)
            return (kernel, results, path), has_nan

        kernel, results, path = self._retry_on_nan(loop, run)
        if order and results.size and kernel.checked_paths.new_flags(path):
            if selfcheck.is_enabled():
                self._check_new_paths(kernel, theta, order, rows, path)
            kernel.checked_paths.add(path)
        return results

    @abstractmethod
    def _run_map(
        self, kernel: Any, theta: Array, shape: tuple[int, ...], rows: range
    ) -> tuple[Any, bool, int]:
        """Return a new array of results, whether a derivative in it is NaN, and the rows' path.

        The path is 0 if the kernel records none.
        """

    def _bind(self, arguments: Arguments, weights: Array | None) -> None:
        self._arguments = tuple(arguments)
        self.dim = sum([each.size for each in arguments if isinstance(each, Variable)])
        self._weights = None if weights is None else Column(weights)
        everything = (*arguments, self._weights) if self._weights else self._arguments
        lengths = set(map(len, row_arrays(everything)))
        if len(lengths) > 1:
            raise ValueError(f"columns have unequal lengths: {sorted(lengths)}")
        self._has_rows = bool(lengths)
        self.n_rows = lengths.pop() if lengths else 1
        self._stored = list(map(_stored, everything))  # what the kernels read

    def _stored_with(self, words: tuple[int, int]) -> list[Any]:
        """Return `_stored`, with the device's two words in each predictor."""
        return [
            (stored[0], *words) if typ.is_predictor else stored
            for typ, stored in zip(self._types.with_weights, self._stored, strict=True)
        ]

    def _kernel(self, loop: Loop, strong_zero: bool = False) -> Any:
        if self._types.has_predictors:
            loop = predictor_loop.REPLACEMENTS[loop]
        kernel = self._kernels.get((loop, strong_zero))
        if kernel is None:
            self._source.require_current()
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
            if isinstance(argument, Predictor):
                value = argument.at(row, value)
            if isinstance(argument, Column | Constant):
                value = argument.values[row] if isinstance(argument, Column) else argument.value
            if hasattr(value, "__array__"):
                value = np.array(value) if value.ndim else value.item()
            args.append(value)
        self._function(*args)

    def _check_new_paths(
        self, kernel: Any, theta: Array, order: int, rows: range, path: int
    ) -> None:
        """Check a few rows together, and by itself the first row to set each new flag."""

        def path_of(block: range) -> int:
            return self._run_map(kernel, theta, (len(block), *[self.dim] * order), block)[2]

        for row in paths.rows_with(path & ~kernel.checked_paths.on_some, path_of, rows):
            self._on_rows(np.array([row]))._check_map(kernel, theta, order)
        self._subsampled(SELF_CHECK_ROWS)._check_map(kernel, theta, order)

    def _check_map(self, kernel: Any, theta: Array, order: int) -> None:
        """Compare with finite differences of the sum of the rows, each with its own direction."""
        arguments, count = self._arguments, self.n_rows
        variables = {k: each for k, each in enumerate(arguments) if isinstance(each, Variable)}
        # The point has an entry for each scalar variable, and one for each row of any other.
        parts = [
            np.asarray(each.values, float) if isinstance(each, Column) else theta[k : k + 1]
            for k, each in enumerate(variables.values())
        ]
        starts = np.cumsum([len(part) for part in parts])[:-1]

        def moved(moves: list[Array], step: float) -> tuple[RowMap, Array]:
            changed = list(arguments)
            for (position, variable), part, move in zip(
                variables.items(), parts, moves, strict=True
            ):
                if isinstance(variable, Column):
                    changed[position] = VariableColumn(part + step * move)
            return self._rebound(changed), theta + step * np.array([move[0] for move in moves])

        def values(moves: list[Array], step: float) -> Array:
            other, point = moved(moves, step)
            return np.asarray(other.at(point, 0))

        shape = count, *[self.dim] * order
        derivatives = np.asarray(
            moved(parts, 0.0)[0]._run_map(kernel, theta, shape, range(count))[0]
        )

        def along(direction: Array) -> selfcheck.LineFunction:
            moves, directional = np.split(direction, starts), derivatives
            steps = np.column_stack([np.broadcast_to(move, count) for move in moves])
            for _ in range(order):
                directional = np.einsum("n...i,ni->n...", directional, steps)
            usable = np.isfinite(directional + values(moves, 0.0))
            total = float(directional[usable].sum())
            return selfcheck.LineFunction(
                lambda step: float(values(moves, step)[usable].sum()),
                total if order == 1 else None,
                total if order == 2 else None,
                lambda step: RowMap._replay(*moved(moves, step)),
            )

        selfcheck.check(self._function, np.concatenate(parts), along)

    def _replay(self, theta: Array) -> None:
        """Call the function in Python on the first few rows."""
        for row in range(min(self.n_rows, _REPLAYED_ROWS)):
            self._call_in_python(theta, row)

    def _on_rows(self, rows: NDArray[np.intp]) -> Self:
        return self._with_rows(lambda values: np.ascontiguousarray(values[rows]))

    def _subsampled(self, count: int) -> Self:
        """Return a copy on at most `count` rows, which are spread evenly over the data."""
        if self.n_rows <= count:
            return self
        return self._with_rows(lambda values: _spread(values, count))

    def _with_rows(self, choose: Callable[[NDArray[Any]], NDArray[Any]]) -> Self:
        arguments = map_row_arrays(self._arguments, choose)
        return self._rebound(arguments, choose(self._weights.values) if self._weights else None)

    def _rebound(
        self, arguments: Arguments, weights: Array | None = None, types: RowTypes | None = None
    ) -> Self:
        """Return a copy on other rows. It shares the kernels, which can read contiguous columns."""
        other = object.__new__(type(self))
        other._function, other._threads = self._function, self._threads
        other._types = types or self._types
        other._source, other._kernels = self._source, self._kernels
        other._bind(arguments, weights)
        return other


def _spread(values: NDArray[Any], count: int) -> NDArray[Any]:
    """Return about `count` evenly spread rows, in C order."""
    if count <= SELF_CHECK_ROWS:
        return np.ascontiguousarray(values[spread_indices(len(values), count)])
    n_runs, row_shape = len(values) // _RUN_LENGTH, values.shape[1:]
    runs = values[: n_runs * _RUN_LENGTH].reshape(n_runs, _RUN_LENGTH, *row_shape)
    chosen = np.ascontiguousarray(runs[_stratified_indices(n_runs, count // _RUN_LENGTH)])
    return chosen.reshape(len(chosen) * _RUN_LENGTH, *row_shape)


def _stratified_indices(total: int, count: int) -> NDArray[np.intp]:
    """Return one index from each of `count` strata. Golden-ratio offsets avoid aliasing."""
    steps = np.arange(count) * 0.6180339887498949
    positions = np.arange(count) + (steps - np.floor(steps))
    return (positions * (total / count)).astype(np.intp).clip(max=total - 1)


spread_indices = functools.lru_cache(maxsize=16)(_stratified_indices)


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
    if isinstance(argument, Predictor):
        return argument.size, 0, 0
    return argument.value if isinstance(argument, Constant) else argument.shape
