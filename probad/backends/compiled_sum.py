"""The part of `RowSum` that is common to devices that run kernels on data in their memory."""

import math
from abc import abstractmethod
from typing import Any, Self

import numpy as np

from probad._caching import cached_property
from probad._typing import Array
from probad.backends.arguments import Argument, Column, Predictor, RowTypes, Variable
from probad.backends.codegen import loops
from probad.backends.codegen.row_function import packed_positions
from probad.backends.predictors import as_predictors
from probad.backends.row_map import Loop, RowMap
from probad.backends.row_sum import RowSum

_SWEEP_WIDTH = 4  # directions in one forward sweep
_BATCH = 8 * _SWEEP_WIDTH  # directions in one call; Ctrl-C is handled between calls
_SCAN_ROWS = 1 << 16  # rows whose values are held at once


class CompiledRowSum(RowMap, RowSum):
    """A sum that chooses a loop for each derivative. A subclass runs it."""

    _method_in_use = "gradient"  # or that of the last second derivative

    @abstractmethod
    def _total(self, kernel: Any, x: Array, size: int, directions: int) -> Array:
        """Run a kernel on all rows, and return its `size` sums."""

    @abstractmethod
    def _sums_by_row(self, kernel: Any, theta: Array, rows: range) -> Any:
        """Run a gradient kernel with each row as a chunk, and return a (rows, 1 + dim) array."""

    def value(self, theta: Array) -> float:
        return self._sum((loops.UnrolledSum, 0), self._point(theta), 1).item()

    def gradient(self, theta: Array) -> tuple[float, Array]:
        theta, loop = self._point(theta), self._gradient_loop
        if not self.dim:
            return self.value(theta), np.zeros(0)
        sums = self._sum(loop, theta, 1 + self.dim)
        return sums.item(0), sums[1:]

    def hessian(self, theta: Array) -> tuple[float, Array, Array]:
        theta, dim = self._point(theta), self.dim
        if not dim:
            return self.value(theta), np.zeros(0), np.zeros((0, 0))
        self._method_in_use = "hessian"
        if self._types.unrolled_dim:
            positions = packed_positions(dim, 2)  # the last is also the last of the sums
            sums = self._sum((loops.UnrolledSum, 2), theta, positions.item(-1) + 1)
            hessian = sums.take(positions)
        elif self._types.has_predictors:
            sums, hessian = self._predictor_hessian(theta)
        elif regression := self._regression:
            sums, hessian = regression._predictor_hessian(theta)
        else:
            sums, hessian = self._large_hessian(theta)
        return sums.item(0), sums[1 : 1 + dim], hessian

    def hvp(self, theta: Array, direction: Array) -> tuple[float, Array, Array]:
        theta, loop = self._point(theta), (loops.TangentSum, 1)
        if not self.dim:
            return self.value(theta), np.zeros(0), np.zeros(0)
        self._method_in_use = "hvp"
        sums, products = self._tangents(loop, theta, self._point(direction)[None])
        return sums.item(0), sums[1:], products[0]

    def second_product(self, theta: Array, direction: Array) -> tuple[Array, Array]:
        """Return `hvp` without the value."""
        return self.hvp(theta, direction)[1:]

    def row_values(self, theta: Array, rows: range | None = None) -> Array:
        return np.asarray(self.at(self._point(theta), 0, rows))

    def row_gradients(self, theta: Array, rows: range | None = None) -> Array:
        theta, rows = self._point(theta), range(self.n_rows) if rows is None else rows

        def run(kernel: Any) -> tuple[Array, bool]:
            sums = np.asarray(self._sums_by_row(kernel, theta, rows))
            return sums, math.isnan(sums.min(initial=0))

        sums = self._retry_on_nan(self._gradient_loop, run)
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

    @property
    def _gradient_loop(self) -> Loop:
        return (loops.UnrolledSum, 1) if self._types.unrolled_dim else (loops.GradientSum,)

    def _point(self, theta: Array) -> Array:
        point = np.ascontiguousarray(theta, np.float64)
        if point.shape != (self.dim,):
            raise ValueError(f"expected a vector of {self.dim} entries, not shape {point.shape}")
        return point

    @cached_property
    def _regression(self) -> Self | None:
        """This sum with a `Predictor` for each product such as `X @ beta`, if it has that form.

        It serves only the Hessian. A gradient takes one sweep either way.
        """
        changes = as_predictors(self._function, self._arguments)
        return self.with_arguments(changes) if changes else None

    def with_arguments(self, changes: dict[int, Argument]) -> Self:
        """Return a copy on the same rows, with the arguments at some positions replaced."""
        arguments = [changes.get(*each) for each in enumerate(self._arguments)]
        weights = self._weights.values if self._weights else None
        other = self._rebound(arguments, weights, self._types.replaced(changes))
        other.name_row = self.name_row
        if other._types is not self._types:
            other._kernels = {}
        return other

    def with_weights(self, weights: Array) -> Self:
        """Return a copy on the same rows with other weights, which a CPU reads in place."""
        types = RowTypes.of(self._arguments, Column(weights))
        other = self._rebound(self._arguments, weights, types)
        other.name_row = self.name_row
        if other._types is not self._types:
            other._kernels = {}
        return other

    def _predictor_hessian(self, theta: Array) -> tuple[Array, Array]:
        """As `_large_hessian`, in one pass and one more for each entry of an array variable."""
        dim, entry = self.dim, 0
        sums = self._sum((loops.UnrolledSum, 2), theta, 1 + dim + dim * dim)
        half = sums[1 + dim :].reshape(dim, dim)
        with np.errstate(all="ignore"):
            hessian = half + half.T
        for each in self._arguments if self._types.has_array_variables else ():
            if isinstance(each, Variable):
                is_array = each.shape and not isinstance(each, Predictor)
                for k in range(entry, entry + each.size) if is_array else ():
                    sums, (product,) = self._tangents(
                        (loops.TangentSum, 1), theta, np.eye(1, dim, k)
                    )
                    hessian[k] = hessian[:, k] = product
                entry += each.size
        return sums[: 1 + dim].copy(), hessian

    def _large_hessian(self, theta: Array) -> tuple[Array, Array]:
        """Return the value and gradient in one vector, and a Hessian too large to unroll."""
        loop, dim = (loops.TangentSum, _SWEEP_WIDTH), self.dim
        directions = np.eye(-(-dim // _SWEEP_WIDTH) * _SWEEP_WIDTH, dim)
        batches = np.split(directions, range(_BATCH, len(directions), _BATCH))
        results = [self._tangents(loop, theta, batch) for batch in batches]
        products = np.vstack([products for _, products in results])[:dim]
        with np.errstate(all="ignore"):
            return results[0][0], (products + products.T) / 2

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
        if math.isnan(value := sums.item(0)):  # even a constant NaN has no derivatives
            sums[:] = math.nan
        return sums, size > 1 and math.isfinite(value) and math.isnan(sums.item(sums.argmax()))
