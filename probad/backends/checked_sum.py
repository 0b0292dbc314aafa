"""The self-check of a compiled sum: the rows that it is made on, and the entries that it blames."""

import collections
import enum
import math

import numpy as np

from probad._caching import cached_property
from probad._typing import Array, Mask
from probad.backends.arguments import Variable
from probad.backends.compiled_sum import CompiledRowSum
from probad.backends.row_map import SELF_CHECK_ROWS, spread_indices
from probad.engine import selfcheck
from probad.engine.selfcheck import WrongDerivativeError, paths

_MOST_CHECKED_WHOLE = 1 << 13  # rows times variables; beyond it, choosing rows saves time
_LONGEST_SCALE = 5.0  # of a direction, in standard errors, so that no variable hides another
_MOST_NAMED_ENTRIES = 24  # beyond which the entries of an array are tested together


class _Verdict(enum.Enum):
    """What finite differences say of the derivatives."""

    CONFIRMED = enum.auto()
    CONTRADICTED = enum.auto()
    UNDECIDED = enum.auto()


class CheckedRowSum(CompiledRowSum):
    """A compiled sum that can compare its derivatives with finite differences."""

    def row_gradients(self, theta: Array, rows: range | None = None) -> Array:
        gradients = super().row_gradients(theta, rows)
        self._check_scores_once(self._point(theta))
        return gradients

    def self_check(self, theta: Array, held: Mask | None = None) -> None:
        if selfcheck.is_enabled() and self.dim:
            self._check(self._point(theta), self._method_in_use, held)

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
            if sample is not self and self._verdict(theta, method, held) is _Verdict.CONFIRMED:
                return True
            error.entries = sample._entries_in_doubt(theta, method, held)
            raise

    def _covering_sample(self, theta: Array) -> "CheckedRowSum":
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

    def _verdict(self, theta: Array, method: str, held: Mask | None) -> _Verdict:
        try:
            return _Verdict.CONFIRMED if self._compare(theta, method, held) else _Verdict.UNDECIDED
        except WrongDerivativeError:
            return _Verdict.CONTRADICTED

    def _entries_in_doubt(self, theta: Array, method: str, held: Mask | None) -> Mask:
        """Mark the entries whose own derivatives are wrong, or all if only mixed ones are."""
        sizes = [each.size for each in self._arguments if isinstance(each, Variable)]
        groups = np.repeat(np.arange(len(sizes)), sizes)
        groups = np.arange(self.dim) if self.dim <= _MOST_NAMED_ENTRIES else groups
        is_free = np.ones(self.dim, dtype=bool) if held is None else ~held
        in_doubt = np.zeros(self.dim, dtype=bool)
        for group in np.unique(groups[is_free]):
            own = is_free & (groups == group)
            in_doubt[own] = self._verdict(theta, method, ~own) is _Verdict.CONTRADICTED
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
            # The derivatives in a held entry may not be finite.
            moves = ... if np.count_nonzero(direction) == self.dim else direction != 0
            second, part = None, direction[moves]
            if method in ("hvp", "second_product"):
                first, product = getattr(self, method)(theta, direction)[-2:]
                second = float(part.dot(product[moves]))
            else:
                first = gradient
            if method == "hessian":
                second = float(part.dot(hessian[moves][:, moves]).dot(part))
            return selfcheck.LineFunction(
                lambda step: self.value(theta + step * direction),
                float(first[moves].dot(part)),
                second,
                lambda step: self._replay(theta + step * direction),
                value,
            )

        return selfcheck.check(self._function, theta, along, longest, is_log_density=True)
