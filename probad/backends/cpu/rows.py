"""Sums and maps over rows on the CPU, using SIMD lanes and threads."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad._caching import cached_property
from probad._typing import Array
from probad.backends.arguments import MAX_UNROLLED, Arguments, Variable
from probad.backends.checked_sum import CheckedRowSum
from probad.backends.codegen import loops
from probad.backends.codegen.loop_builder import Plan
from probad.backends.cpu import predictor_sum
from probad.backends.native_sum import NativeSum
from probad.backends.predictors import find_predictors
from probad.backends.row_map import RowMap
from probad.backends.row_sum import RowSum, score_blocks
from probad.backends.threads import run_in_parallel
from probad.engine import frame
from probad.engine.kernel import Kernel, get_kernel
from probad.engine.selfcheck import paths

# Chunks depend on the data alone, never on the threads, so neither does the order of the sums.
_MIN_CHUNK_ROWS = 8192
_MAX_CHUNKS = 256
_MAX_PARTIAL_SUMS = 1 << 21  # entries, over all chunks
_MIN_CHUNKS_PER_THREAD = 2
_NO_PATH = (0,) * paths.PATH_WORDS


class CpuRowMap(RowMap):
    """A `RowMap` whose results are NumPy arrays."""

    _get_kernel = staticmethod(get_kernel)

    def _bind(self, arguments: Arguments, weights: Array | None) -> None:
        super()._bind(arguments, weights)
        # The frame points at these views, which other code cannot reshape.
        self._stored = list(map(_private_view, self._stored))
        self._frame = frame.pack(self._stored)

    def _run_map(
        self, kernel: Kernel, theta: Array, shape: tuple[int, ...], rows: range
    ) -> tuple[Array, bool, int]:
        plan = self._run(kernel, theta, results := np.empty(shape), rows, _MIN_CHUNK_ROWS)
        has_nan = results.ndim > 1 and results.size > 0 and math.isnan(results.min())
        return results, has_nan, _path_in(plan)

    def _run(
        self, kernel: Kernel, x: Array, y: Array, rows: range, chunk_rows: int, directions: int = 0
    ) -> NDArray[np.int64]:
        """Run a kernel on some rows, and return the plan that it ran by."""
        plan = self._plan(rows.start, rows.stop, chunk_rows, directions)
        if failure := self._run_plan(kernel, x, y, plan, len(rows), chunk_rows):

            def rerun(start: int, stop: int) -> int:
                part = self._plan(start, stop, chunk_rows, directions)
                return self._run_plan(kernel, x, y, part, stop - start, chunk_rows)

            self._raise(kernel, failure, rerun, x, rows)
        return plan

    def _run_plan(
        self,
        kernel: Kernel,
        x: Array,
        y: Array,
        plan: NDArray[np.int64],
        rows: int,
        chunk_rows: int,
    ) -> int:
        if rows <= chunk_rows:
            return kernel.run(self._frame, x, y, plan)
        threads = self._thread_count(rows, chunk_rows)
        return run_in_parallel(lambda: kernel.run(self._frame, x, y, plan), threads)

    def _plan(self, start: int, stop: int, chunk_rows: int, directions: int) -> NDArray[np.int64]:
        return _blank_plan(start, stop, chunk_rows, self.dim, directions).copy()

    def _thread_count(self, rows: int, chunk_rows: int) -> int:
        if chunk_rows < _MIN_CHUNK_ROWS:  # threads would only contend for the next chunk
            return 1
        return max(1, min(self._threads, rows // (chunk_rows * _MIN_CHUNKS_PER_THREAD)))


class CpuRowSum(CpuRowMap, CheckedRowSum):
    """A `RowSum` over NumPy arrays. Threads take chunks of rows, whose sums are added in order."""

    def subsample(self, count: int) -> RowSum | None:
        return self._subsampled(count) if count < self.n_rows else None

    def native(self, threads: int) -> NativeSum:
        chunks, chunk_rows = self._chunks(1 + self.dim)
        plan = self._plan(0, self.n_rows, chunk_rows, 0)
        helpers = min(threads, self._thread_count(self.n_rows, chunk_rows)) - 1
        kernel = functools.partial(self._kernel, self._gradient_loop)
        return NativeSum(kernel, self.dim, self._frame, plan, chunks, helpers)

    def _path(self, theta: Array, rows: range) -> int:
        kernel = self._kernel((loops.PathOnly,))
        return _path_in(self._run(kernel, theta, theta[:0], rows, _MIN_CHUNK_ROWS))

    @cached_property
    def _predictors(self) -> dict[int, int]:
        return find_predictors(self._function, self._arguments)

    def _large_hessian(self, theta: Array) -> tuple[Array, Array]:
        """Differentiate a regression in its linear predictors, and any other model in theta."""
        sizes = [each.size for each in self._arguments if isinstance(each, Variable)]
        matrices = self._predictors
        if not matrices or len(sizes) > MAX_UNROLLED:
            return super()._large_hessian(theta)
        loop, dim = (predictor_sum.PredictorSum, tuple(sorted(matrices.items()))), self.dim
        x = np.concatenate([theta, np.repeat(np.arange(len(sizes)), sizes)])
        sums = self._sum(loop, x, predictor_sum.chunk_size(dim))[: 1 + dim * (1 + dim)]
        if math.isfinite(sums[0]) and math.isnan(sums.min()):  # its chain rule has no strong zeros
            return super()._large_hessian(theta)
        upper = sums[1 + dim :].reshape(dim, dim)
        return sums, np.where(np.tri(dim, dtype=bool), upper.T, upper)

    def row_score_products(self, theta: Array, basis: Array, square_weights: bool) -> Array:
        total = np.zeros((basis.shape[1],) * 2)
        for rows, scores in score_blocks(self, theta, basis):
            if self._weights and not square_weights:
                weights = self._weights.values[rows]
                scores /= np.sqrt(np.where(weights > 0, weights, 1.0))[:, None]
            total += scores.T @ scores
        return total

    def _sums_by_row(self, kernel: Kernel, theta: Array, rows: range) -> Array:
        self._run(kernel, theta, sums := np.zeros((len(rows), 1 + self.dim)), rows, chunk_rows=1)
        return sums

    def _total(self, kernel: Kernel, x: Array, size: int, directions: int) -> Array:
        if self.n_rows <= _MIN_CHUNK_ROWS:
            sums = np.zeros(size)
            self._run(kernel, x, sums, range(self.n_rows), _MIN_CHUNK_ROWS, directions)
            return sums
        chunks, chunk_rows = self._chunks(size)
        partial = np.zeros((chunks, size))
        self._run(kernel, x, partial, range(self.n_rows), chunk_rows, directions)
        with np.errstate(all="ignore"):
            return partial.sum(axis=0)

    def _chunks(self, size: int) -> tuple[int, int]:
        """Return the number of chunks and the rows in each, if each chunk has `size` sums."""
        max_chunks = max(1, min(_MAX_CHUNKS, _MAX_PARTIAL_SUMS // size))
        chunk_rows = max(_MIN_CHUNK_ROWS, -(-self.n_rows // (64 * max_chunks)) * 64)
        return max(1, -(-self.n_rows // chunk_rows)), chunk_rows


@functools.lru_cache(maxsize=64)  # a copy is several times quicker than a new array
def _blank_plan(*fields: int) -> NDArray[np.int64]:
    return np.array([0, *fields, *_NO_PATH], dtype=np.int64)


def _path_in(plan: NDArray[np.int64]) -> int:
    return paths.as_path(plan[Plan.PATH :].tobytes())


def _private_view(value: Any) -> Any:
    if isinstance(value, tuple):
        return value and tuple(map(_private_view, value))
    is_array = getattr(value, "ndim", 0) or isinstance(value, np.ndarray)
    return np.asarray(value).view() if is_array else value
