"""A row function with its arguments, and the running of its loops. `cuda` overrides the latter."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from probad.backends.arguments import Argument, Column, Constant, Variable
from probad.backends.codegen.row_function import RowTypes, Slot
from probad.backends.cpu.threads import run_together, thread_count
from probad.engine import frame
from probad.engine.fingerprint import fingerprint
from probad.engine.kernel import get_kernel

Vector = NDArray[np.float64]
Loop = tuple[Any, ...]  # a recipe's class, and its arguments after the row's types

FEWEST_CHUNK_ROWS = 8192
_FEWEST_CHUNKS_PER_THREAD = 2
SAMPLED_ROWS = 128  # for the self-check
_RUN = 8


class BoundRows:
    """With no column there is one row."""

    def __init__(
        self,
        function: Any,
        arguments: Sequence[Argument],
        weights: Vector | None = None,
        threads: int | None = None,
    ) -> None:
        self._function, self._threads = function, thread_count(threads)
        self._take(arguments, weights)
        self.dim = sum([each.size for each in arguments if isinstance(each, Variable)])
        self._types = RowTypes.shared(
            tuple(map(Slot.of, arguments)), Slot.of(self._weights) if self._weights else None
        )
        self._source = fingerprint(function)
        self._kernels: dict[tuple[Loop, bool], Any] = {}

    def _take(self, arguments: Sequence[Argument], weights: Vector | None) -> None:
        self._arguments = tuple(arguments)
        self._weights = None if weights is None else Column(weights)
        self._all = (*arguments, self._weights) if self._weights else self._arguments
        lengths = {len(each.values) for each in self._all if isinstance(each, Column)}
        if len(lengths) > 1:
            raise ValueError(f"columns have unequal lengths: {sorted(lengths)}")
        self.name_row: Callable[[int], str] = "row {}".format  # for messages
        self._has_rows = bool(lengths)
        self.n_rows = lengths.pop() if lengths else 1
        self._hold(list(map(_stored, self._all)))

    _get_kernel: Any = staticmethod(get_kernel)

    def _hold(self, values: list[Any]) -> None:
        # Views of our own: the frame points at them, and nobody else can reshape them.
        self._stored = list(map(_private_view, values))
        self._frame = frame.pack(self._stored)

    def _kernel(self, loop: Loop, strong_zero: bool = False) -> Any:
        if not self._source.is_current():
            self._source, self._kernels = fingerprint(self._function), {}
        kernel = self._kernels.get((loop, strong_zero))
        if kernel is None:
            recipe = loop[0](self._types, *loop[1:])
            kernel = self._get_kernel(self._function, recipe, strong_zero=strong_zero)
            self._kernels[loop, strong_zero] = kernel
        return kernel

    def _run(
        self,
        kernel: Any,
        x: Vector,
        y: Vector,
        rows: range,
        chunk_rows: int = FEWEST_CHUNK_ROWS,
        directions: int = 0,
    ) -> None:
        args = kernel, x, y, chunk_rows, directions
        if failure := self._status(*args, rows.start, rows.stop):
            self._raise(kernel, failure, functools.partial(self._status, *args), x, rows)

    def _status(
        self,
        kernel: Any,
        x: Vector,
        y: Vector,
        chunk_rows: int,
        directions: int,
        start: int,
        stop: int,
    ) -> int:
        args = self._frame, x, y, self._plan(start, stop, chunk_rows, directions)
        if stop - start <= chunk_rows:
            return kernel.run(*args)
        return run_together(lambda: kernel.run(*args), self._thread_count(stop - start, chunk_rows))

    def _raise(
        self, kernel: Any, failure: Any, status: Callable[[int, int], Any], x: Vector, rows: range
    ) -> NoReturn:
        """`status` runs some of the rows again."""
        start, stop = rows.start, rows.stop
        if self.n_rows > 1:  # find the first row that fails, at no cost to the loop itself
            while stop - start > 1:
                middle = (start + stop) // 2
                start, stop = (start, middle) if status(start, middle) else (middle, stop)
            failure = status(start, stop) or failure
        error = kernel.exception(failure, lambda: self._replay(x.ravel(), start))
        raise _at_row(error, self.name_row(start)) if self._has_rows else error

    def _plan(self, start: int, stop: int, chunk_rows: int, directions: int) -> NDArray[np.int64]:
        return np.array([0, start, stop, chunk_rows, self.dim, directions], dtype=np.int64)

    def _thread_count(self, rows: int, chunk_rows: int) -> int:
        if chunk_rows < FEWEST_CHUNK_ROWS:  # threads would only queue for the next chunk
            return 1
        return max(1, min(self._threads, rows // (chunk_rows * _FEWEST_CHUNKS_PER_THREAD)))

    def _replay(self, theta: Vector, row: int) -> None:
        """Call the function itself on one row."""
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

    def _sampled_arguments(self, count: int = SAMPLED_ROWS) -> list[Argument] | None:
        """All arguments, the weights last, with a few rows spread over the data. None for few."""
        if self.n_rows <= count:
            return None
        return [
            type(each)(_spread(each.values, count)) if isinstance(each, Column) else each
            for each in self._all
        ]

    def _on_same_kernels(
        self, arguments: Sequence[Argument], weights: Vector | None = None
    ) -> Self:
        """Other rows for these very kernels. Code for strided columns reads contiguous ones too."""
        other = object.__new__(type(self))
        other._function, other._threads, other.dim = self._function, self._threads, self.dim
        other._types, other._source, other._kernels = self._types, self._source, self._kernels
        other._take(arguments, weights)
        return other


def _spread(values: NDArray[Any], count: int) -> NDArray[Any]:
    """About so many rows, in C order. Many are taken in runs, which share a cache line."""
    if count <= SAMPLED_ROWS:
        return np.ascontiguousarray(values[_few_places(len(values), count)])
    runs = values[: len(values) // _RUN * _RUN].reshape(
        len(values) // _RUN, _RUN, *values.shape[1:]
    )
    chosen = np.ascontiguousarray(runs[_places(len(runs), count // _RUN)])
    return chosen.reshape(len(chosen) * _RUN, *values.shape[1:])


def _places(total: int, count: int) -> NDArray[np.intp]:
    """One from each of equal slices. Steps of the golden ratio fall in with no period in them."""
    steps = np.arange(count) * 0.6180339887498949
    places = np.arange(count) + (steps - np.floor(steps))
    return (places * (total / count)).astype(np.intp).clip(max=total - 1)


_few_places = functools.lru_cache(maxsize=16)(_places)


def _at_row(error: BaseException, row: str) -> BaseException:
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


def _private_view(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_private_view, value))
    return (
        np.asarray(value).view()
        if getattr(value, "ndim", 0) or isinstance(value, np.ndarray)
        else value
    )
