"""The part of `RowSum` that is common to devices that run kernels on data in their memory."""

import collections
import math
from abc import abstractmethod
from typing import Any

import numpy as np

from probad._caching import cached_property
from probad._typing import Array, Mask
from probad.backends.arguments import Variable
from probad.backends.codegen import loops
from probad.backends.codegen.row_function import packed_positions, packed_size
from probad.backends.row_map import SELF_CHECK_ROWS, Loop, RowMap, spread_indices
from probad.backends.row_sum import RowSum
from probad.engine import selfcheck
from probad.engine.selfcheck import WrongDerivativeError, paths

_SWEEP_WIDTH = 4  # directions in one forward sweep
_BATCH = 8 * _SWEEP_WIDTH  # directions in one call; Ctrl-C is handled between calls
_SCAN_ROWS = 1 << 16  # rows whose values are held at once
_MOST_CHECKED_WHOLE = 1 << 13  # rows times variables; beyond it, choosing rows saves time
_LONGEST_SCALE = 5.0  # of a direction, in standard errors, so that no variable hides another
_MOST_NAMED_ENTRIES = 24  # beyond which the entries of an array are tested together


class CompiledRowSum(RowMap, RowSum):
    """A sum that chooses a loop for each derivative and can check it. A subclass runs it."""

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
        return float(sums[0]), sums[1:]

    def hessian(self, theta: Array) -> tuple[float, Array, Array]:
        theta, dim = self._point(theta), self.dim
        if not dim:
            return self.value(theta), np.zeros(0), np.zeros((0, 0))
        self._checked_method = "hessian"
        if self._types.unrolled_dim:
            sums = self._sum((loops.UnrolledSum, 2), theta, packed_size(dim, 2))
            hessian = sums[packed_positions(dim, 2)]
        else:
            sums, hessian = self._large_hessian(theta)
        return float(sums[0]), sums[1 : 1 + dim], hessian

    def hvp(self, theta: Array, direction: Array) -> tuple[float, Array, Array]:
        theta, loop = self._point(theta), (loops.TangentSum, 1)
        if not self.dim:
            return self.value(theta), np.zeros(0), np.zeros(0)
        self._checked_method = "hvp"
        sums, products = self._tangents(loop, theta, self._point(direction)[None])
        return float(sums[0]), sums[1:], products[0]

    def row_values(self, theta: Array, rows: range | None = None) -> Array:
        return np.asarray(self.at(self._point(theta), 0, rows))

    def row_gradients(self, theta: Array, rows: range | None = None) -> Array:
        theta, rows = self._point(theta), range(self.n_rows) if rows is None else rows

        def run(kernel: Any) -> tuple[Array, bool]:
            sums = np.asarray(self._sums_by_row(kernel, theta, rows))
            return sums, math.isnan(sums.min(initial=0))

        sums = self._retry_on_nan(self._gradient_loop, run)
        self._check_scores_once(theta)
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

    def self_check(self, theta: Array, held: Mask | None = None) -> None:
        if selfcheck.is_enabled() and self.dim:
            self._check(self._point(theta), self._checked_method, held)

    def check_new_path(self, theta: Array, method: str) -> bool:
        if not (selfcheck.is_enabled() and self.dim):
            return False
        theta, checked = self._point(theta), self._checked_paths[method]
        may_branch = selfcheck.has_branches(self._function)
        path = self._path(theta, range(self.n_rows)) if may_branch else 0
        if checked.new_flags(path or 0):
            checked.add(path or 0, self._check(theta, method) or not path)
        return may_branch and path is not None

    @cached_property
    def _checked_paths(self) -> dict[str, paths.CheckedPaths]:
        return collections.defaultdict(paths.CheckedPaths)

    def _path(self, theta: Array, rows: range) -> int | None:
        """Return the flags of the path that some rows take, or None if the device records none."""
        return None

    @property
    def _gradient_loop(self) -> Loop:
        return (loops.UnrolledSum, 1) if self._types.unrolled_dim else (loops.GradientSum,)

    def _point(self, theta: Array) -> Array:
        point = np.ascontiguousarray(theta, dtype=np.float64)
        if point.shape != (self.dim,):
            raise ValueError(f"expected a vector of {self.dim} entries, not shape {point.shape}")
        return point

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
        if math.isnan(value := sums[0]):  # even a constant NaN has no derivatives
            sums[:] = math.nan
        return sums, size > 1 and math.isfinite(value) and math.isnan(sums[sums.argmax()])

    def _check_scores_once(self, theta: Array) -> None:
        checked = self._kernel(self._gradient_loop).checked_paths
        if checked.new_flags(0) and selfcheck.is_enabled():
            self._subsampled(SELF_CHECK_ROWS)._compare(theta, "gradient", None)
            checked.add(0)

    def _check(self, theta: Array, method: str, held: Mask | None = None) -> bool:
        """Check rows that cover the paths taken, and return whether that confirmed the sum."""
        sample = self._covering_sample(theta)
        try:
            return sample._compare(theta, method, held)
        except WrongDerivativeError as error:
            # One row in a million may fall within a guard, and yet change nothing.
            if sample is not self and self._is_confirmed(theta, method, held):
                return True
            error.entries = sample._entries_in_doubt(theta, method, held)
            raise

    def _covering_sample(self, theta: Array) -> "CompiledRowSum":
        """Return evenly spread rows, after one for each way through the code that those miss."""
        if not selfcheck.has_branches(self._function):
            return self._subsampled(SELF_CHECK_ROWS)
        rows = range(self.n_rows)
        if self.n_rows <= max(SELF_CHECK_ROWS, _MOST_CHECKED_WHOLE // self.dim):
            return self
        if (path := self._path(theta, rows)) is None:
            return self
        sample = self._subsampled(SELF_CHECK_ROWS)
        if not (missed := path & ~(sample._path(theta, range(sample.n_rows)) or 0)):
            return sample
        rare = paths.rows_with(missed, lambda block: self._path(theta, block) or 0, rows)
        return self._on_rows(np.array([*rare, *spread_indices(self.n_rows, SELF_CHECK_ROWS)]))

    def _is_confirmed(self, theta: Array, method: str, held: Mask | None) -> bool | None:
        """Return True if the derivatives are confirmed, False if contradicted, and else None."""
        try:
            return self._compare(theta, method, held) or None
        except WrongDerivativeError:
            return False

    def _entries_in_doubt(self, theta: Array, method: str, held: Mask | None) -> Mask:
        """Mark the entries whose own derivatives are wrong, or all if only mixed ones are."""
        sizes = [each.size for each in self._arguments if isinstance(each, Variable)]
        groups = np.repeat(np.arange(len(sizes)), sizes)
        groups = np.arange(self.dim) if self.dim <= _MOST_NAMED_ENTRIES else groups
        is_free = np.ones(self.dim, dtype=bool) if held is None else ~held
        in_doubt = np.zeros(self.dim, dtype=bool)
        for group in np.unique(groups[is_free]):
            own = is_free & (groups == group)
            in_doubt[own] = self._is_confirmed(theta, method, ~own) is False
        return in_doubt if in_doubt.any() else is_free

    @np.errstate(all="ignore")
    def _compare(self, theta: Array, method: str, held: Mask | None) -> bool:
        """Compare a method's derivatives with finite differences of the sum over all the rows."""
        longest = value = None
        if method == "hessian":
            value, gradient, hessian = self.hessian(theta)
            longest = _LONGEST_SCALE / np.sqrt(np.abs(hessian.diagonal()))
        elif method == "gradient":
            value, gradient = self.gradient(theta)
        if held is not None:
            longest = np.where(held, 0.0, math.inf if longest is None else longest)

        def along(direction: Array) -> selfcheck.LineFunction:
            second, moves = None, direction.nonzero()[0]
            part = direction[moves]  # the derivatives in a held entry may not be finite
            if method == "hvp":
                _, first, product = self.hvp(theta, direction)
                second = float(part @ product[moves])
            else:
                first = gradient
            if method == "hessian":
                block = hessian if moves.size == self.dim else hessian[np.ix_(moves, moves)]
                second = float(part @ block @ part)
            return selfcheck.LineFunction(
                lambda step: self.value(theta + step * direction),
                float(first[moves] @ part),
                second,
                lambda step: self._replay(theta + step * direction),
                value,
            )

        return selfcheck.check(self._function, theta, along, longest, is_log_density=True)
