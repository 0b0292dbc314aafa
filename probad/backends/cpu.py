"""Sum a row function and its derivatives over data, on SIMD lanes and threads."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad.backends import cpu_loops, threads
from probad.backends.arguments import Argument, Column, Constant, Variable
from probad.backends.row_function import RowTypes, Slot, packed_size
from probad.engine import frame, selfcheck
from probad.engine.kernel import Kernel, get_kernel
from probad.engine.program import Recipe

Vector = NDArray[np.float64]

# Chunks depend on the data alone, never on the threads, so neither does the order of the sums.
_FEWEST_CHUNK_ROWS = 8192
_MOST_CHUNKS = 256
_MOST_PARTIAL_SUMS = 1 << 21  # entries, over all chunks
_FEWEST_CHUNKS_PER_THREAD = 2

_SWEEP_WIDTH = 4
_CHECKED_ROWS = 128


class RowSum:
    """The sum of `function` over rows. With no column there is one row."""

    def __init__(
        self,
        function: Any,
        arguments: Sequence[Argument],
        weights: Vector | None = None,
        threads: int | None = None,
    ) -> None:
        self._function, self._arguments = function, tuple(arguments)
        self._weights = None if weights is None else Column(weights)
        self._threads = _thread_count(threads)
        self._all = (*arguments, self._weights) if self._weights else self._arguments
        lengths = {len(each.values) for each in self._all if isinstance(each, Column)}
        if len(lengths) > 1:
            raise ValueError(f"columns have unequal lengths: {sorted(lengths)}")
        self.n_rows = lengths.pop() if lengths else 1
        self.dim = sum(each.size for each in arguments if isinstance(each, Variable))
        self._types = RowTypes(
            tuple(map(Slot.of, arguments)), Slot.of(self._weights) if self._weights else None
        )
        # Views of our own: the frame points at them, and nobody else can reshape them.
        self._stored = [_private_view(_stored(each)) for each in self._all]
        self._frame = frame.pack(self._stored)
        self._kernels: dict[tuple[Any, ...], Kernel] = {}
        self._highest_order = 1

    def value(self, theta: Vector) -> float:
        return float(self._sum((cpu_loops.UnrolledSum, 0), self._point(theta), 1)[0])

    def gradient(self, theta: Vector) -> tuple[float, Vector]:
        theta = self._point(theta)
        if not self.dim:
            return self.value(theta), np.zeros(0)
        loop = self._gradient_loop
        sums = self._sum(loop, theta, 1 + self.dim)
        self._check_once(loop, theta, order=1)
        return float(sums[0]), sums[1:]

    def hessian(self, theta: Vector) -> tuple[float, Vector, Vector]:
        theta, dim = self._point(theta), self.dim
        if not dim:
            return self.value(theta), np.zeros(0), np.zeros((0, 0))
        self._highest_order = 2
        loop: tuple[Any, ...]
        if self._types.unrolled_dim:
            loop = cpu_loops.UnrolledSum, 2
            sums = self._sum(loop, theta, packed_size(dim, 2))
            hessian = sums[_packed_positions(dim)]
        else:
            loop = cpu_loops.TangentSum, _SWEEP_WIDTH
            directions = np.eye(-(-dim // _SWEEP_WIDTH) * _SWEEP_WIDTH, dim)
            sums, products = self._tangents(loop, theta, directions)
            hessian = (products[:dim] + products[:dim].T) / 2
        self._check_once(loop, theta, order=2)
        return float(sums[0]), sums[1 : 1 + dim], hessian

    def row_values(self, theta: Vector, start: int = 0, stop: int | None = None) -> Vector:
        """The unweighted value of each row in a range."""
        if self._weights:
            return self._unweighted.row_values(theta, start, stop)
        start, stop, _ = slice(start, stop).indices(self.n_rows)
        values = np.empty(max(stop - start, 0))
        kernel = self._kernel((cpu_loops.UnrolledMap, 0))
        self._run(kernel, self._point(theta), values, start, stop, _FEWEST_CHUNK_ROWS)
        return values

    def self_check(self, theta: Vector) -> None:
        """Raise if the derivatives in use disagree with finite differences, on a sample of rows."""
        if selfcheck.is_enabled() and self.dim:
            self._check(self._point(theta), self._highest_order)

    @property
    def _gradient_loop(self) -> tuple[Any, ...]:
        return (cpu_loops.UnrolledSum, 1) if self._types.unrolled_dim else (cpu_loops.GradientSum,)

    @functools.cached_property
    def _unweighted(self) -> "RowSum":
        return RowSum(self._function, self._arguments, threads=self._threads)

    def _point(self, theta: Vector) -> Vector:
        point = np.ascontiguousarray(theta, dtype=np.float64)
        if point.shape != (self.dim,):
            raise ValueError(f"expected a vector of {self.dim} entries, not shape {point.shape}")
        return point

    def _kernel(self, loop: tuple[Any, ...], careful: bool = False) -> Kernel:
        if (loop, careful) not in self._kernels:
            recipe: Recipe = loop[0](self._types, *loop[1:])
            self._kernels[loop, careful] = get_kernel(self._function, recipe, careful=careful)
        return self._kernels[loop, careful]

    def _tangents(
        self, loop: tuple[Any, ...], theta: Vector, directions: Vector
    ) -> tuple[Vector, Vector]:
        """The value and gradient in one vector, and the Hessian's product with each direction."""
        count, columns = len(directions), 1 + self.dim
        sums = self._sum(loop, np.vstack([theta, directions]), (count + 2) * columns, count)
        matrix = sums.reshape(-1, columns)
        return matrix[0], matrix[1:-1, 1:]

    def _sum(self, loop: tuple[Any, ...], x: Vector, size: int, directions: int = 0) -> Vector:
        most_chunks = max(1, min(_MOST_CHUNKS, _MOST_PARTIAL_SUMS // size))
        chunk_rows = max(_FEWEST_CHUNK_ROWS, -(-self.n_rows // (64 * most_chunks)) * 64)
        for careful in (False, True):
            partial = np.zeros((max(1, -(-self.n_rows // chunk_rows)), size))
            self._run(
                self._kernel(loop, careful), x, partial, 0, self.n_rows, chunk_rows, directions
            )
            sums = partial[0] if len(partial) == 1 else _add_in_order(partial)
            if not math.isfinite(sums[0]) or not math.isnan(sums.min()):
                break
        return sums

    def _run(
        self,
        kernel: Kernel,
        x: Vector,
        y: Vector,
        start: int,
        stop: int,
        chunk_rows: int,
        directions: int = 0,
    ) -> None:
        def status(start: int, stop: int) -> int:
            plan = np.array([0, start, stop, chunk_rows, self.dim, directions], dtype=np.int64)
            worthwhile = (stop - start) // (chunk_rows * _FEWEST_CHUNKS_PER_THREAD)
            count = max(1, min(self._threads, worthwhile))
            return threads.run_together(lambda: kernel.run(self._frame, x, y, plan), count)

        failure = status(start, stop)
        if not failure:
            return
        while stop - start > 1:  # find the first row that fails, at no cost to the loop itself
            middle = (start + stop) // 2
            start, stop = (start, middle) if status(start, middle) else (middle, stop)
        error = kernel.exception(
            status(start, stop) or failure, lambda: self._replay(x.ravel(), start)
        )
        raise self._at_row(error, start)

    def _at_row(self, error: BaseException, row: int) -> BaseException:
        if not any(isinstance(each, Column) for each in self._all):
            return error
        if type(error) is IndexError and error.args:
            hint = "Indices count from 0, so group codes that start at 1 need 1 subtracted."
            error.args = (f"{error.args[0]} in row {row} of the data. {hint}",)
        else:
            error.add_note(f"This happened in row {row} of the data, counting from 0.")
        return error

    def _replay(self, theta: Vector, row: int) -> None:
        """Call the function itself on one row."""
        args = []
        value: Any
        for argument in self._arguments:
            if isinstance(argument, Variable):
                value, theta = (
                    theta[: argument.size].reshape(argument.shape),
                    theta[argument.size :],
                )
            else:
                value = argument.values[row] if isinstance(argument, Column) else argument.value
            if isinstance(value, np.ndarray | np.generic):
                value = value.copy() if value.ndim else value.item()
            args.append(value)
        self._function(*args)

    def _check_once(self, loop: tuple[Any, ...], theta: Vector, order: int) -> None:
        kernel = self._kernel(loop)
        if not kernel.is_checked and selfcheck.is_enabled():
            kernel.is_checked = True
            try:
                self._check(theta, order)
            except BaseException:
                kernel.is_checked = False
                raise

    def _check(self, theta: Vector, order: int) -> None:
        sample, direction = self._sample, selfcheck.direction(theta)
        if order == 2:
            _, gradient, hessian = sample.hessian(theta)
        else:
            _, gradient = sample.gradient(theta)
        with np.errstate(all="ignore"):
            curvature = float(direction @ hessian @ direction) if order == 2 else None
            slope = float(gradient @ direction)
            selfcheck.check(
                self._function, lambda t: sample.value(theta + t * direction), slope, curvature
            )

    @functools.cached_property
    def _sample(self) -> "RowSum":
        """A few rows spread over the data, on the very kernels that this sum uses."""
        if self.n_rows <= _CHECKED_ROWS:
            return self
        # Steps of the golden ratio fall in with no period that the data may have.
        rows = (np.arange(_CHECKED_ROWS) * 0.6180339887498949 % 1 * self.n_rows).astype(np.intp)
        taken = [
            Column(np.ascontiguousarray(each.values[rows])) if isinstance(each, Column) else each
            for each in self._all
        ]
        weights = taken.pop().values if self._weights else None  # type: ignore[union-attr]
        sample = RowSum(self._function, taken, weights, threads=1)
        sample._types, sample._kernels = self._types, self._kernels
        return sample


_thread_count = threads.thread_count


def _stored(argument: Argument) -> Any:
    if isinstance(argument, Column):
        return argument.values
    return argument.value if isinstance(argument, Constant) else argument.shape


def _private_view(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_private_view, value))
    return value.view() if isinstance(value, np.ndarray) else value


def _add_in_order(partial_sums: Vector) -> Vector:
    with np.errstate(all="ignore"):
        return partial_sums.sum(axis=0)


@functools.cache
def _packed_positions(dim: int) -> NDArray[np.intp]:
    """Where each entry of the Hessian lies among the packed derivatives."""
    positions = np.zeros((dim, dim), dtype=np.intp)
    positions[np.triu_indices(dim)] = np.arange(1 + dim, packed_size(dim, 2))
    return np.maximum(positions, positions.T)
