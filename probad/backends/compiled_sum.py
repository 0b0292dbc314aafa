"""The part of `RowSum` that is common to devices that run kernels on data in their memory."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from probad._typing import Array
from probad.backends.codegen import loops
from probad.backends.codegen.row_function import packed_positions, packed_size
from probad.backends.row_map import SELF_CHECK_ROWS, Loop, RowMap
from probad.backends.row_sum import RowSum
from probad.engine import selfcheck

_SWEEP_WIDTH = 4  # directions in one forward sweep
_BATCH = 8 * _SWEEP_WIDTH  # directions in one call; Ctrl-C is handled between calls
_SCAN_ROWS = 1 << 16  # rows whose values are held at once


class CompiledRowSum(RowMap, RowSum):
    """A sum that chooses a loop for each derivative and self-checks it. A subclass runs it."""

    _checked_method = "gradient"  # what `self_check` tests; "hessian" or "hvp" once one is used

    @abstractmethod
    def _total(self, kernel: Any, x: Array, size: int, directions: int) -> Array:
        """Run a kernel on all rows, and return its `size` sums."""

    @abstractmethod
    def _sums_by_row(self, kernel: Any, theta: Array, rows: range) -> Any:
        """Run a gradient kernel with each row as a chunk, and return a (rows, 1 + dim) array."""

    def value(self, theta: Array) -> float:
        return float(self._sum((loops.UnrolledSum, 0), self._point(theta), 1)[0])

    def gradient(self, theta: Array) -> tuple[float, Array]:
        theta, loop = self._point(theta), self._gradient_loop
        if not self.dim:
            return self.value(theta), np.zeros(0)
        sums = self._sum(loop, theta, 1 + self.dim)
        self._check_once(loop, theta, "gradient")
        return float(sums[0]), sums[1:]

    def hessian(self, theta: Array) -> tuple[float, Array, Array]:
        theta, dim = self._point(theta), self.dim
        if not dim:
            return self.value(theta), np.zeros(0), np.zeros((0, 0))
        self._checked_method = "hessian"
        if self._types.unrolled_dim:
            loop: Loop = loops.UnrolledSum, 2
            sums = self._sum(loop, theta, packed_size(dim, 2))
            hessian = sums[packed_positions(dim, 2)]
        else:
            loop, sums, hessian = self._large_hessian(theta)
        self._check_once(loop, theta, "hessian")
        return float(sums[0]), sums[1 : 1 + dim], hessian

    def hvp(self, theta: Array, direction: Array) -> tuple[float, Array, Array]:
        theta, loop = self._point(theta), (loops.TangentSum, 1)
        if not self.dim:
            return self.value(theta), np.zeros(0), np.zeros(0)
        self._checked_method = "hvp"
        sums, products = self._tangents(loop, theta, self._point(direction)[None])
        self._check_once(loop, theta, "hvp")
        return float(sums[0]), sums[1:], products[0]

    def row_values(self, theta: Array, rows: range | None = None) -> Array:
        return np.asarray(self.at(self._point(theta), 0, rows))

    def row_gradients(self, theta: Array, rows: range | None = None) -> Array:
        theta, rows = self._point(theta), range(self.n_rows) if rows is None else rows

        def run(kernel: Any) -> tuple[Array, bool]:
            sums = np.asarray(self._sums_by_row(kernel, theta, rows))
            return sums, math.isnan(sums.min(initial=0))

        sums = self._retry_on_nan(self._gradient_loop, run)
        self._check_once(self._gradient_loop, theta, "gradient")
        sums[np.isnan(sums[:, 0])] = math.nan
        return sums[:, 1:]

    def nonfinite_rows(self, theta: Array) -> tuple[int, int]:
        first, count = -1, 0
        for start in range(0, self.n_rows, _SCAN_ROWS):
            block = slice(start, start + _SCAN_ROWS)
            is_bad = ~np.isfinite(self.row_values(theta, range(self.n_rows)[block]))
            if self._weights:
                is_bad &= self._weights.values[block] > 0
            if not count and is_bad.any():
                first = start + int(is_bad.argmax())
            count += int(np.count_nonzero(is_bad))
        return first, count

    def self_check(self, theta: Array) -> None:
        if selfcheck.is_enabled() and self.dim:
            self._check(self._point(theta), self._checked_method)

    @property
    def _gradient_loop(self) -> Loop:
        return (loops.UnrolledSum, 1) if self._types.unrolled_dim else (loops.GradientSum,)

    def _point(self, theta: Array) -> Array:
        point = np.ascontiguousarray(theta, dtype=np.float64)
        if point.shape != (self.dim,):
            raise ValueError(f"expected a vector of {self.dim} entries, not shape {point.shape}")
        return point

    def _large_hessian(self, theta: Array) -> tuple[Loop, Array, Array]:
        """Return the loop used, the value and gradient, and a Hessian too large to unroll."""
        loop, dim = (loops.TangentSum, _SWEEP_WIDTH), self.dim
        directions = np.eye(-(-dim // _SWEEP_WIDTH) * _SWEEP_WIDTH, dim)
        batches = np.split(directions, range(_BATCH, len(directions), _BATCH))
        results = [self._tangents(loop, theta, batch) for batch in batches]
        products = np.vstack([products for _, products in results])[:dim]
        with np.errstate(all="ignore"):
            return loop, results[0][0], (products + products.T) / 2

    def _tangents(self, loop: Loop, theta: Array, directions: Array) -> tuple[Array, Array]:
        """Return the value and gradient in one vector, and the Hessian times each direction."""
        count, columns = len(directions), 1 + self.dim
        sums = self._sum(loop, np.vstack([theta, directions]), (count + 2) * columns, count)
        matrix = sums.reshape(-1, columns)
        return matrix[0], matrix[1:-1, 1:]

    def _sum(self, loop: Loop, x: Array, size: int, directions: int = 0) -> Array:
        return self._retry_on_nan(loop, self._try_sum, x, size, directions)

    def _try_sum(self, kernel: Any, x: Array, size: int, directions: int) -> tuple[Array, bool]:
        sums = self._total(kernel, x, size, directions)
        if math.isnan(value := sums[0]):  # even a constant NaN has no derivatives
            sums[:] = math.nan
        return sums, size > 1 and math.isfinite(value) and math.isnan(sums[sums.argmax()])

    def _check_once(self, loop: Loop, theta: Array, method: str) -> None:
        kernel = self._kernels.get((loop, False)) or self._kernel(loop)  # it has just run
        if not kernel.is_checked and selfcheck.is_enabled():
            kernel.is_checked = True  # the check calls the same method
            try:
                self._check(theta, method)
            except BaseException:
                kernel.is_checked = False
                raise

    def _check(self, theta: Array, method: str) -> None:
        sample, direction = self._subsampled(SELF_CHECK_ROWS), selfcheck.direction(theta)
        with np.errstate(all="ignore"):
            if method == "gradient":
                gradient, second = sample.gradient(theta)[1], None
            elif method == "hvp":
                _, gradient, product = sample.hvp(theta, direction)
                second = float(direction @ product)
            else:
                _, gradient, hessian = sample.hessian(theta)
                second = float(direction @ hessian @ direction)
            first = float(gradient @ direction)
            selfcheck.check(
                self._function, lambda t: sample.value(theta + t * direction), first, second
            )
