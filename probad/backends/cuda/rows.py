"""Sums and maps over rows on a GPU. The data is uploaded once, when it is first needed."""

import contextlib
import math
import threading
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from probad._caching import cached_property
from probad._typing import Array
from probad.backends.arguments import Argument, Arguments, RowTypes, row_arrays
from probad.backends.checked_sum import CheckedRowSum
from probad.backends.cuda import tasks
from probad.backends.cuda.arrays import DeviceArray, words
from probad.backends.cuda.chain_rule import GpuDesign
from probad.backends.cuda.driver import OWN_STREAM, Gpu, current_gpu
from probad.backends.cuda.launcher import (
    MAX_PARTIAL_SUMS,
    MAX_THREADS,
    Launcher,
    LaunchResult,
    summing_threads,
)
from probad.backends.native_sum import NativeSum
from probad.backends.row_map import RowMap
from probad.engine.kernel import GpuKernel, get_gpu_kernel
from probad.errors import DataError


class GpuRowMap(RowMap):
    """A `RowMap` whose results are `DeviceArray`s."""

    _get_kernel = staticmethod(get_gpu_kernel)
    stream = OWN_STREAM

    @cached_property
    def _launcher(self) -> Launcher:
        return Launcher(gpu_of([*self._stored, *row_arrays(self._arguments)]), self.stream)

    @cached_property
    def _copies(self) -> dict[int, tuple[Any, DeviceArray]]:
        """Each host array that has been uploaded, and its copy, by the array's id."""
        return {}

    def _uploaded(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._uploaded, value))
        if not isinstance(value, np.ndarray):
            return value
        if id(value) not in self._copies:
            copy = DeviceArray._copy_of(self._launcher.gpu, value)
            self._copies.setdefault(id(value), (value, copy))  # another thread may be first
        return self._copies[id(value)][1]

    @cached_property
    def _words(self) -> list[int]:
        return words(self._uploaded(tuple(self._stored)))

    def _run_map(
        self, kernel: GpuKernel, theta: Array, shape: tuple[int, ...], rows: range
    ) -> tuple[DeviceArray, bool, int]:
        results = DeviceArray._empty(self._launcher.gpu, shape)
        threads = min(len(rows), 4 * MAX_THREADS)
        return results, self._launch(kernel, theta, rows, threads, y=results._address).has_nan, 0

    def _launch(
        self, kernel: GpuKernel, x: Array, rows: range, threads: int, directions: int = 0, **y: Any
    ) -> LaunchResult:
        """Run a kernel on a range of rows. `y` has the keyword options of `Launcher.run`."""

        def run(start: int, stop: int) -> LaunchResult:
            plan = start, stop, self.dim, directions
            return self._launcher.run(kernel.ptx, threads, x, (*plan, *self._words), **y)

        result = run(rows.start, rows.stop)
        if result.exception:
            self._raise(kernel, result.exception, lambda *ends: run(*ends).exception, x, rows)
        return result

    def _rebound(
        self, arguments: Arguments, weights: Array | None = None, types: RowTypes | None = None
    ) -> Self:
        other = super()._rebound(arguments, weights, types)
        other._launcher = self._launcher
        return other


class GpuRowSum(GpuRowMap, CheckedRowSum):
    """A `RowSum` on a GPU. Each thread has its own partial sums, so results are reproducible."""

    def native(self, threads: int) -> NativeSum:
        return NativeSum.calling_python(self.gradient, self.dim)

    def _bind(self, arguments: Arguments, weights: Array | None) -> None:
        super()._bind(arguments, weights)
        self._design: GpuDesign | None = None
        self._lock = threading.Lock()

    def with_arguments(self, changes: dict[int, Argument]) -> Self:
        other = super().with_arguments(changes)
        other._copies = self._copies
        return other

    @contextlib.contextmanager
    def _predicted(self, x: Array, rows: range) -> Iterator[GpuDesign | None]:
        """Compute any predictors, and keep other threads from their buffer meanwhile."""
        if not self._types.has_predictors:
            yield None
            return
        with self._lock:
            if self._design is None:
                design = GpuDesign(self._launcher, self._arguments, self.n_rows, self._uploaded)
                self._stored, self._design = self._stored_with(design.words), design
            self._design.predict(x, rows)
            yield self._design

    def _run_map(
        self, kernel: GpuKernel, theta: Array, shape: tuple[int, ...], rows: range
    ) -> tuple[DeviceArray, bool, int]:
        with self._predicted(theta, rows):
            return super()._run_map(kernel, theta, shape, rows)

    def _total(self, kernel: GpuKernel, x: Array, size: int, directions: int) -> Array:
        with self._predicted(x, range(self.n_rows)) as design:
            if design is None:
                return self._threads_total(kernel, x, size, directions)
            is_gradient = directions or (self.dim and size == 1 + self.dim)
            if is_gradient and self._types.has_array_variables:
                sums = self._threads_total(kernel, x, size, directions)
            else:  # the kernel writes only to its lines
                sums = np.zeros(size)
                self._launch(kernel, x, range(self.n_rows), min(self.n_rows, 4 * MAX_THREADS))
            design.add_sums(sums, directions)
            return sums

    def _threads_total(self, kernel: GpuKernel, x: Array, size: int, directions: int) -> Array:
        threads, rows = summing_threads(self.n_rows, size), range(self.n_rows)
        return self._launch(kernel, x, rows, threads, directions, parts=threads, size=size).sums

    def _sums_by_row(self, kernel: GpuKernel, theta: Array, rows: range) -> DeviceArray:
        sums = DeviceArray._empty(self._launcher.gpu, (len(rows), 1 + self.dim))
        with self._predicted(theta, rows) as design:
            self._launch(kernel, theta, rows, len(rows), y=sums._address, cleared=sums.size)
            if design:
                design.add_by_row(sums, rows)
        return sums

    def row_score_products(self, theta: Array, basis: Array, square_weights: bool) -> Array:
        theta = self._point(theta)
        is_weighted = self._weights and not square_weights
        weights = self._uploaded(self._stored[-1]) if is_weighted else None

        def run(kernel: GpuKernel, rows: range) -> tuple[Array, bool]:
            sums = self._sums_by_row(kernel, theta, rows)
            products = self._outer_products(sums, basis, weights, rows.start)
            return products, math.isnan(products.min())

        total, step = np.zeros((basis.shape[1],) * 2), max(1, MAX_PARTIAL_SUMS // (1 + self.dim))
        if basis.any():
            for start in range(0, self.n_rows, step):
                rows = range(self.n_rows)[start : start + step]
                total += self._retry_on_nan(self._gradient_loop, run, rows)
            self._check_scores_once(theta)
        return total

    def _outer_products(
        self, sums: DeviceArray, basis: Array, weights: DeviceArray | None, start: int
    ) -> Array:
        """Project the scores of the rows from `start` on, and sum their products, on the GPU."""
        launcher, rows, width = self._launcher, len(sums), basis.shape[1]
        scores = DeviceArray._empty(launcher.gpu, (rows, width))
        args: Any = scores._pointer, sums._pointer, rows, self.dim, width
        tasks.run(launcher, tasks.project, scores.size, np.asarray(basis, float), *args)
        address, stride = (weights._address, weights.strides[0]) if weights is not None else (0, 0)
        size = width * width
        parts = max(1, min(rows, MAX_THREADS // size))
        weighting = (address + start * stride, float), int(weights is not None), stride // 8
        args = np.zeros(0), (None, float), scores._pointer, *weighting, rows, width, parts
        products = tasks.run(
            launcher, tasks.add_products, parts * size, *args, parts=parts, size=size
        )
        return products.reshape(width, width)


def gpu_of(values: Sequence[Any]) -> Gpu:
    """Return the GPU that holds the device arrays among the values, or else the current GPU."""
    found = {value._gpu for value in values if isinstance(value, DeviceArray) and value.size}
    if len(found) > 1:
        numbers = " and ".join(sorted(str(gpu.ordinal) for gpu in found))
        raise DataError(f"The arrays are on different GPUs: {numbers}. Move them to one.")
    return found.pop() if found else current_gpu()
