"""Sum a row function and its derivatives over data, on SIMD lanes and threads."""

import functools
import math
from typing import Any

import numpy as np

from probad.backends.arguments import Variable
from probad.backends.bound_rows import FEWEST_CHUNK_ROWS, SAMPLED_ROWS, BoundRows, Loop, Vector
from probad.backends.codegen import loops
from probad.backends.codegen.row_function import MOST_UNROLLED, packed_positions, packed_size
from probad.backends.cpu import predictor_sum
from probad.backends.cpu.map import RowMap
from probad.backends.cpu.native_sum import NativeSum
from probad.backends.cpu.predictors import find_predictors
from probad.engine import selfcheck

# Chunks depend on the data alone, never on the threads, so neither does the order of the sums.
_MOST_CHUNKS = 256
_MOST_PARTIAL_SUMS = 1 << 21  # entries, over all chunks

_SWEEP_WIDTH = 4
_BATCH = 8 * _SWEEP_WIDTH  # directions in one call


class RowSum(BoundRows):
    """The weighted sum of a function over rows, as a function of its variables' flat vector."""

    _in_use = "gradient"  # the method of highest order that has been called

    def value(self, theta: Vector) -> float:
        return float(self._sum((loops.UnrolledSum, 0), self._point(theta), 1)[0])

    def gradient(self, theta: Vector) -> tuple[float, Vector]:
        theta = self._point(theta)
        if not self.dim:
            return self.value(theta), np.zeros(0)
        sums = self._sum(self._gradient_loop, theta, 1 + self.dim)
        self._check_once(self._gradient_loop, theta, "gradient")
        return float(sums[0]), sums[1:]

    def hessian(self, theta: Vector) -> tuple[float, Vector, Vector]:
        theta, dim = self._point(theta), self.dim
        if not dim:
            return self.value(theta), np.zeros(0), np.zeros((0, 0))
        self._in_use = "hessian"
        if self._types.unrolled_dim:
            loop: Loop = loops.UnrolledSum, 2
            sums = self._sum(loop, theta, packed_size(dim, 2))
            hessian = sums[packed_positions(dim, 2)]
        else:
            loop, sums, hessian = self._by_predictors(theta) or self._by_sweeps(theta)
        self._check_once(loop, theta, "hessian")
        return float(sums[0]), sums[1 : 1 + dim], hessian

    def _by_sweeps(self, theta: Vector) -> tuple[Loop, Vector, Vector]:
        """The loop that ran, the value and gradient, and the Hessian."""
        loop, dim = (loops.TangentSum, _SWEEP_WIDTH), self.dim
        directions = np.eye(-(-dim // _SWEEP_WIDTH) * _SWEEP_WIDTH, dim)
        # Ctrl-C is heard between calls.
        batches = np.split(directions, range(_BATCH, len(directions), _BATCH))
        results = [self._tangents(loop, theta, batch) for batch in batches]
        products = np.vstack([products for _, products in results])[:dim]
        with np.errstate(all="ignore"):
            return loop, results[0][0], (products + products.T) / 2

    def _by_predictors(self, theta: Vector) -> tuple[Loop, Vector, Vector] | None:
        """The same for a regression. None for another model, and where zero might win a product."""
        sizes = [each.size for each in self._arguments if isinstance(each, Variable)]
        matrices = self._predictors()
        if not matrices or len(sizes) > MOST_UNROLLED:
            return None
        loop, dim = (predictor_sum.PredictorSum, tuple(sorted(matrices.items()))), self.dim
        x = np.concatenate([theta, np.repeat(np.arange(len(sizes)), sizes)])
        sums = self._sum(loop, x, predictor_sum.chunk_size(dim))[: 1 + dim * (1 + dim)]
        if math.isfinite(sums[0]) and math.isnan(sums.min()):
            return None
        upper = sums[1 + dim :].reshape(dim, dim)
        return loop, sums, np.where(np.tri(dim, dtype=bool), upper.T, upper)

    def _predictors(self) -> dict[int, int]:
        return find_predictors(self._function, self._arguments)

    def hvp(self, theta: Vector, direction: Vector) -> tuple[float, Vector, Vector]:
        """The value, the gradient, and the Hessian times a direction."""
        theta, loop = self._point(theta), (loops.TangentSum, 1)
        if not self.dim:
            return self.value(theta), np.zeros(0), np.zeros(0)
        self._in_use = "hvp"
        sums, products = self._tangents(loop, theta, self._point(direction)[None])
        self._check_once(loop, theta, "hvp")
        return float(sums[0]), sums[1:], products[0]

    def row_values(self, theta: Vector, start: int = 0, stop: int | None = None) -> Vector:
        """The unweighted value of each row in a range."""
        return self._map.at(self._point(theta), 0, range(self.n_rows)[start:stop])

    def score_products(
        self, theta: Vector, basis: Vector | None = None, *, square_weights: bool = False
    ) -> Vector:
        """The weighted sum of each row's gradient times its transpose.

        With a `basis`, the gradients are those along its columns. Projecting them row by row
        keeps the digits that nearly collinear ones would lose in the sum.
        """
        theta, basis = self._point(theta), np.eye(self.dim) if basis is None else basis
        total, moves = np.zeros((basis.shape[1],) * 2), np.flatnonzero(basis.any(axis=1))
        step = max(1, _MOST_PARTIAL_SUMS // (1 + self.dim))
        for start in range(0, self.n_rows if moves.size else 0, step):
            stop = min(start + step, self.n_rows)
            scores = self.row_gradients(theta, range(start, stop))[:, moves] @ basis[moves]
            if self._weights and not square_weights:
                weights = self._weights.values[start:stop]
                scores /= np.sqrt(np.where(weights > 0, weights, 1.0))[:, None]
            total += scores.T @ scores
        return total

    def native(self, threads: int) -> NativeSum:
        """The same as `gradient`, for compiled code. It does not run the self-check."""
        chunks, chunk_rows = self._chunks(1 + self.dim)
        plan = self._plan(0, self.n_rows, chunk_rows, 0)
        helpers = min(threads, self._thread_count(self.n_rows, chunk_rows)) - 1
        kernel = functools.partial(self._kernel, self._gradient_loop)
        return NativeSum(kernel, self._frame, plan, self.dim, chunks, helpers)

    def thinned(self, count: int) -> "RowSum":
        """The sum over at most so many rows, spread over the data."""
        arguments: Any = self._sampled_arguments(count)
        if arguments is None:
            return self
        weights = arguments.pop().values if self._weights else None
        return self._on_same_kernels(arguments, weights)

    def self_check(self, theta: Vector) -> None:
        """Raise if the derivatives in use disagree with finite differences, on a sample of rows."""
        if selfcheck.is_enabled() and self.dim:
            self._check(self._point(theta), self._in_use)

    @functools.cached_property
    def _map(self) -> RowMap:
        rows = RowMap(self._function, self._arguments, threads=self._threads)
        rows.name_row = self.name_row
        return rows

    @property
    def _gradient_loop(self) -> Loop:
        return (loops.UnrolledSum, 1) if self._types.unrolled_dim else (loops.GradientSum,)

    def row_gradients(self, theta: Vector, rows: range) -> Vector:
        """Each row's weighted gradient, as the sum over a chunk of that row alone."""
        for strong_zero in (False, True):
            sums = self._sums_by_row(self._kernel(self._gradient_loop, strong_zero), theta, rows)
            if not math.isnan(sums.min()):
                break
        self._check_once(self._gradient_loop, theta, "gradient")
        sums[np.isnan(sums[:, 0])] = math.nan
        return sums[:, 1:]

    def _sums_by_row(self, kernel: Any, theta: Vector, rows: range) -> Vector:
        sums = np.zeros((len(rows), 1 + self.dim))
        self._run(kernel, theta, sums, rows, chunk_rows=1)
        return sums

    def _point(self, theta: Vector) -> Vector:
        point = np.ascontiguousarray(theta, dtype=np.float64)
        if point.shape != (self.dim,):
            raise ValueError(f"expected a vector of {self.dim} entries, not shape {point.shape}")
        return point

    def _tangents(self, loop: Loop, theta: Vector, directions: Vector) -> tuple[Vector, Vector]:
        """The value and gradient in one vector, and the Hessian's product with each direction."""
        count, columns = len(directions), 1 + self.dim
        sums = self._sum(loop, np.vstack([theta, directions]), (count + 2) * columns, count)
        matrix = sums.reshape(-1, columns)
        return matrix[0], matrix[1:-1, 1:]

    def _chunks(self, size: int) -> tuple[int, int]:
        """Their number and their rows, for sums of this size."""
        if self.n_rows <= FEWEST_CHUNK_ROWS:
            return 1, FEWEST_CHUNK_ROWS
        most_chunks = max(1, min(_MOST_CHUNKS, _MOST_PARTIAL_SUMS // size))
        chunk_rows = max(FEWEST_CHUNK_ROWS, -(-self.n_rows // (64 * most_chunks)) * 64)
        return max(1, -(-self.n_rows // chunk_rows)), chunk_rows

    def _sum(self, loop: Loop, x: Vector, size: int, directions: int = 0) -> Vector:
        for strong_zero in (False, True):
            sums = self._total(self._kernel(loop, strong_zero), x, size, directions)
            if math.isnan(value := sums[0]):  # even a constant NaN has no derivatives
                sums[:] = math.nan
            if size == 1 or not math.isfinite(value) or not math.isnan(sums[sums.argmax()]):
                break
        return sums

    def _total(self, kernel: Any, x: Vector, size: int, directions: int) -> Vector:
        chunks, chunk_rows = self._chunks(size)
        partial = np.zeros((chunks, size))
        self._run(kernel, x, partial, range(self.n_rows), chunk_rows, directions)
        return partial[0] if chunks == 1 else _add_in_order(partial)

    def _check_once(self, loop: Loop, theta: Vector, method: str) -> None:
        kernel = self._kernel(loop)
        if not kernel.is_checked and selfcheck.is_enabled():
            kernel.is_checked = True  # the check calls the same method
            try:
                self._check(theta, method)
            except BaseException:
                kernel.is_checked = False
                raise

    def _check(self, theta: Vector, method: str) -> None:
        sample, direction = self._sample, selfcheck.direction(theta)
        with np.errstate(all="ignore"):
            if method == "gradient":
                gradient, curvature = sample.gradient(theta)[1], None
            elif method == "hvp":
                _, gradient, product = sample.hvp(theta, direction)
                curvature = float(direction @ product)
            else:
                _, gradient, hessian = sample.hessian(theta)
                curvature = float(direction @ hessian @ direction)
            slope = float(gradient @ direction)
            selfcheck.check(
                self._function, lambda t: sample.value(theta + t * direction), slope, curvature
            )

    @functools.cached_property
    def _sample(self) -> "RowSum":
        return self.thinned(SAMPLED_ROWS)


def _add_in_order(partial_sums: Vector) -> Vector:
    with np.errstate(all="ignore"):
        return partial_sums.sum(axis=0)
