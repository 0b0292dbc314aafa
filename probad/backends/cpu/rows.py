"""Sums and maps over rows on the CPU, using SIMD lanes and threads."""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.backends.arguments import Arguments, map_row_arrays
from probad.backends.checked_sum import CheckedRowSum
from probad.backends.codegen import loops
from probad.backends.codegen.loop_builder import Plan
from probad.backends.codegen.row_function import packed_size
from probad.backends.cpu.chain_rule import chain_rule
from probad.backends.cpu.sparse_scores import entries_per_row, sparse_scores
from probad.backends.cpu.tangent_map import TangentMap
from probad.backends.design_table import design_table
from probad.backends.native_sum import NativeSum
from probad.backends.row_map import RowMap
from probad.backends.row_sum import RowSum, score_blocks
from probad.backends.threads import run_in_parallel
from probad.engine import frame
from probad.engine.kernel import Kernel, get_kernel
from probad.engine.runtime.blas_threads import one_blas_thread
from probad.engine.runtime.pointers import address
from probad.engine.selfcheck import paths

# Chunks depend on the data alone, never on the threads, so neither does the order of the sums.
_MIN_CHUNK_ROWS = 8192
_FEW_CHUNKS, _MAX_CHUNKS = 16, 256
_MAX_PARTIAL_SUMS = 1 << 21  # entries, over all chunks
_MIN_CHUNKS_PER_THREAD = 2
# Scores are sparse from this many entries, if at most one in so many can be nonzero.
_MIN_SPARSE_DIM, _MIN_SPARSITY = 200, 8
_MAX_SPARSE_ENTRIES = 1 << 20  # held at once
_NO_PATH = (0,) * paths.PATH_WORDS


class CpuRowMap(RowMap):
    """A `RowMap` whose results are NumPy arrays."""

    _get_kernel = staticmethod(get_kernel)

    def _bind(self, arguments: Arguments, weights: Array | None) -> None:
        super()._bind(arguments, weights)
        if self._types.has_predictors:
            self._table = design_table(arguments, lambda array: (address(array), array.strides))
            self._chain_rule = code = chain_rule()
            self._stored = self._stored_with((address(self._table), code.addresses[1]))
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
        with one_blas_thread() if kernel.may_call_blas else contextlib.nullcontext():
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

    def second_product(self, theta: Array, direction: Array) -> tuple[Array, Array]:
        """Run a loop that omits the value, which may be most of the cost.

        This and the next two methods give no sign of a point at which the value is not finite.
        """
        self._method_in_use = "second_product"
        gradient, product = self._products(2, np.stack([theta, direction]))
        return gradient, product

    def row_tangents(self, theta: Array, direction: Array) -> Array:
        """Return each row's unweighted derivative along a direction. It takes no predictors."""
        x = np.stack([self._point(theta), direction])

        def run(kernel: Kernel) -> tuple[Array, bool]:
            self._run(
                kernel, x, found := np.empty(self.n_rows), range(self.n_rows), _MIN_CHUNK_ROWS
            )
            return found, math.isnan(found.min(initial=0))

        return self._retry_on_nan((TangentMap,), run)

    def third_product(self, theta: Array, first: Array, second: Array) -> Array:
        """Return the gradient in theta of `first @ hessian @ second`."""
        return self._products(3, np.stack([theta, first, second, np.zeros(self.dim)]))[-1]

    def input_derivatives(self, theta: Array, order: int) -> Array:
        """Return each row's weighted gradient and upper Hessian in its predictors.

        The predictors must be its only variables. The rows are along the last axis. For
        order 3 there must be one predictor, whose third derivative then follows.
        """
        shape = packed_size(self._types.scalar_count, 2) + order - 3, self.n_rows

        def run(kernel: Kernel) -> tuple[Array, bool]:
            self._run(kernel, theta, lines := np.empty(shape), range(self.n_rows), _MIN_CHUNK_ROWS)
            return lines, self._has_needless_nan(lines, theta)

        theta = self._point(theta)
        return self._retry_on_nan((loops.UnrolledMap, order), run)

    def _products(self, order: int, x: Array) -> Array:
        def run(kernel: Kernel) -> tuple[Array, bool]:
            sums = self._total(kernel, x, x.size + len(x), 0).reshape(len(x), -1)[:, 1:]
            return sums, self._has_needless_nan(sums, x[0]) and not math.isnan(x.min())

        self._point(x[0])
        return self._retry_on_nan((loops.ProductSum, order), run)

    def _has_needless_nan(self, derivatives: Array, theta: Array) -> bool:
        return math.isnan(derivatives.min(initial=0)) and math.isfinite(self.value(theta))

    def _path(self, theta: Array, rows: range) -> int:
        kernel = self._kernel((loops.PathOnly,))
        return _path_in(self._run(kernel, theta, theta[:0], rows, _MIN_CHUNK_ROWS))

    def sparse_score_blocks(self, theta: Array) -> Iterator[tuple[slice, Any]] | None:
        if not self._types.has_predictors:
            return None
        width = entries_per_row(self._arguments)
        if self.dim < max(_MIN_SPARSE_DIM, _MIN_SPARSITY * width):
            return None
        step, theta = max(1, _MAX_SPARSE_ENTRIES // (1 + width)), self._point(theta)
        blocks = (slice(start, start + step) for start in range(0, self.n_rows, step))
        return ((rows, self._sparse_scores(theta, rows)) for rows in blocks)

    def _sparse_scores(self, theta: Array, rows: slice) -> Any:
        weights = self._weights.values[rows] if self._weights else None

        def row_gradients(arguments: Arguments, point: Array) -> Array:
            part = self._rebound(arguments, weights)
            part.name_row = lambda row: self.name_row(rows.start + row)
            return part.row_gradients(point)

        arguments = map_row_arrays(self._arguments, lambda values: values[rows])
        return sparse_scores(arguments, len(range(self.n_rows)[rows]), theta, row_gradients)

    def row_score_products(self, theta: Array, basis: Array, square_weights: bool) -> Array:
        blocks = self.sparse_score_blocks(theta)
        total = np.zeros((basis.shape[1] if blocks is None else self.dim,) * 2)
        for rows, scores in blocks or score_blocks(self, theta, basis):
            if self._weights and not square_weights:
                weights = self._weights.values[rows]
                scores = scores / np.sqrt(np.where(weights > 0, weights, 1.0))[:, None]
            products: Any = scores.T @ scores
            total += products if blocks is None else products.toarray()
        if blocks is None:
            return total
        # Projecting first would make the scores dense. This loses as many digits as the Hessian.
        used = np.flatnonzero(basis.any(axis=1))
        return basis[used].T @ total[np.ix_(used, used)] @ basis[used]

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
        worthwhile = max(_FEW_CHUNKS, self.n_rows // size)  # more would have more sums than rows
        max_chunks = max(1, min(_MAX_CHUNKS, _MAX_PARTIAL_SUMS // size, worthwhile))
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
