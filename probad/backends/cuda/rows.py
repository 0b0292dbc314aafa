"""Sums and maps over rows on a GPU. The data is uploaded once, when it is first needed."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from probad._caching import cached_property
from probad._typing import Array
from probad.backends.arguments import Arguments
from probad.backends.checked_sum import CheckedRowSum
from probad.backends.cuda import tasks
from probad.backends.cuda.arrays import DeviceArray, words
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
        return Launcher(gpu_of(self._stored), self.stream)

    @cached_property
    def _on_device(self) -> tuple[Any, ...]:
        return _uploaded(tuple(self._stored), self._launcher.gpu)

    @cached_property
    def _words(self) -> list[int]:
        return words(self._on_device)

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

    def _rebound(self, arguments: Arguments, weights: Array | None = None) -> Self:
        other = super()._rebound(arguments, weights)
        other._launcher = self._launcher
        return other


class GpuRowSum(GpuRowMap, CheckedRowSum):
    """A `RowSum` on a GPU. Each thread has its own partial sums, so results are reproducible."""

    def native(self, threads: int) -> NativeSum:
        return NativeSum.calling_python(self.gradient, self.dim)

    def _total(self, kernel: GpuKernel, x: Array, size: int, directions: int) -> Array:
        threads, rows = summing_threads(self.n_rows, size), range(self.n_rows)
        return self._launch(kernel, x, rows, threads, directions, parts=threads, size=size).sums

    def _sums_by_row(self, kernel: GpuKernel, theta: Array, rows: range) -> DeviceArray:
        sums = DeviceArray._empty(self._launcher.gpu, (len(rows), 1 + self.dim))
        self._launch(kernel, theta, rows, len(rows), y=sums._address, cleared=sums.size)
        return sums

    def row_score_products(self, theta: Array, basis: Array, square_weights: bool) -> Array:
        theta = self._point(theta)
        weights = self._on_device[-1] if self._weights and not square_weights else None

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


def _uploaded(value: Any, gpu: Gpu) -> Any:
    if isinstance(value, tuple):
        return tuple(_uploaded(item, gpu) for item in value)
    return DeviceArray._copy_of(gpu, value) if isinstance(value, np.ndarray) else value
