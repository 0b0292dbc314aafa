"""Sums and maps over rows on a GPU. The data goes there once, when it is first needed."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from probad.backends.arguments import Argument
from probad.backends.bound_rows import BoundRows, Vector
from probad.backends.cpu.map import RowMap
from probad.backends.cpu.native_sum import NativeSum
from probad.backends.cpu.rows import RowSum
from probad.backends.cuda import tasks
from probad.backends.cuda.arrays import DeviceArray, words
from probad.backends.cuda.callback import native_sum
from probad.backends.cuda.driver import OWN_STREAM, Gpu, current_gpu
from probad.backends.cuda.launcher import (
    MOST_PARTIAL_SUMS,
    MOST_THREADS,
    Launcher,
    Outcome,
    summing_threads,
)
from probad.engine.kernel import GpuKernel, get_gpu_kernel
from probad.errors import DataError


class _OnGpu(BoundRows):
    _get_kernel = staticmethod(get_gpu_kernel)
    stream = OWN_STREAM

    def _hold(self, values: list[Any]) -> None:
        self._stored = values

    @functools.cached_property
    def _launcher(self) -> Launcher:
        return Launcher(gpu_of(self._stored), self.stream)

    @functools.cached_property
    def _on_device(self) -> tuple[Any, ...]:
        return _uploaded(tuple(self._stored), self._launcher.gpu)

    @functools.cached_property
    def _words(self) -> list[int]:
        return words(self._on_device)

    def _launch(
        self, kernel: GpuKernel, x: Vector, rows: range, threads: int, directions: int = 0, **y: Any
    ) -> Outcome:
        """`y` has the options of `Launcher.run`."""

        def run(start: int, stop: int) -> Outcome:
            plan = start, stop, self.dim, directions
            return self._launcher.run(kernel.ptx, threads, x, (*plan, *self._words), **y)

        outcome = run(rows.start, rows.stop)
        if outcome.exception:
            self._raise(kernel, outcome.exception, lambda *ends: run(*ends).exception, x, rows)
        return outcome

    def _on_same_kernels(self, arguments: Sequence[Argument], weights: Vector | None = None) -> Any:
        other = super()._on_same_kernels(arguments, weights)
        other._launcher = self._launcher
        return other


class GpuRowMap(_OnGpu, RowMap):
    """`at` returns a `DeviceArray`."""

    def _empty(self, shape: tuple[int, ...]) -> DeviceArray:
        return DeviceArray._empty(self._launcher.gpu, shape)

    def _fill(self, kernel: GpuKernel, theta: Vector, results: DeviceArray, rows: range) -> bool:
        threads = min(len(rows), 4 * MOST_THREADS)
        return self._launch(kernel, theta, rows, threads, y=results._address).has_nan


class GpuRowSum(_OnGpu, RowSum):
    """Each thread has sums of its own, so none races with another and no result varies."""

    def row_values(self, theta: Vector, start: int = 0, stop: int | None = None) -> Vector:
        return np.asarray(super().row_values(theta, start, stop))

    def score_products(
        self, theta: Vector, basis: Vector | None = None, *, square_weights: bool = False
    ) -> Vector:
        theta, basis = self._point(theta), np.eye(self.dim) if basis is None else basis
        total, step = np.zeros((basis.shape[1],) * 2), max(1, MOST_PARTIAL_SUMS // (1 + self.dim))
        weights = self._on_device[-1] if self._weights and not square_weights else None
        for start in range(0, self.n_rows if basis.any() else 0, step):
            rows = range(start, min(start + step, self.n_rows))
            for strong_zero in (False, True):
                sums = self._sums_on_device(
                    self._kernel(self._gradient_loop, strong_zero), theta, rows
                )
                products = self._products(sums, basis, weights, start)
                if not math.isnan(products.min()):
                    break
            total += products
        if basis.any():
            self._check_once(self._gradient_loop, theta, "gradient")
        return total

    def native(self, threads: int) -> NativeSum:
        return native_sum(self.gradient, self.dim)

    @functools.cached_property
    def _map(self) -> RowMap:
        rows = GpuRowMap(self._function, self._arguments)
        rows.name_row, rows._launcher = self.name_row, self._launcher
        rows._on_device = self._on_device[: len(self._arguments)]
        return rows

    def _predictors(self) -> dict[int, int]:
        return {}  # their loop works on blocks of rows in a CPU's cache

    def _total(self, kernel: GpuKernel, x: Vector, size: int, directions: int) -> Vector:
        threads = summing_threads(self.n_rows, size)
        rows = range(self.n_rows)
        return self._launch(kernel, x, rows, threads, directions, parts=threads, size=size).sums

    def _sums_by_row(self, kernel: GpuKernel, theta: Vector, rows: range) -> Vector:
        return np.asarray(self._sums_on_device(kernel, theta, rows))

    def _sums_on_device(self, kernel: GpuKernel, theta: Vector, rows: range) -> DeviceArray:
        sums = DeviceArray._empty(self._launcher.gpu, (len(rows), 1 + self.dim))
        self._launch(kernel, theta, rows, len(rows), y=sums._address, cleared=sums.size)
        return sums

    def _products(
        self, sums: DeviceArray, basis: Vector, weights: DeviceArray | None, start: int
    ) -> Vector:
        launcher, rows, width = self._launcher, len(sums), basis.shape[1]
        scores = DeviceArray._empty(launcher.gpu, (rows, width))
        args: Any = scores._pointer, sums._pointer, rows, self.dim, width
        tasks.run(launcher, tasks.project, scores.size, np.asarray(basis, float), *args)
        address, stride = (weights._address, weights.strides[0]) if weights is not None else (0, 0)
        size = width * width
        parts = max(1, min(rows, MOST_THREADS // size))
        weighing = (address + start * stride, float), int(weights is not None), stride // 8
        args = np.zeros(0), (None, float), scores._pointer, *weighing, rows, width, parts
        products = tasks.run(
            launcher, tasks.add_products, parts * size, *args, parts=parts, size=size
        )
        return products.reshape(width, width)


def gpu_of(values: Sequence[Any]) -> Gpu:
    """The one that holds some of these, or else the current one."""
    found = {value._gpu for value in values if isinstance(value, DeviceArray) and value.size}
    if len(found) > 1:
        numbers = " and ".join(sorted(str(gpu.ordinal) for gpu in found))
        raise DataError(f"The arrays are on different GPUs: {numbers}. Move them to one.")
    return found.pop() if found else current_gpu()


def _uploaded(value: Any, gpu: Gpu) -> Any:
    if isinstance(value, tuple):
        return tuple(_uploaded(item, gpu) for item in value)
    return DeviceArray._copy_of(gpu, value) if isinstance(value, np.ndarray) else value
