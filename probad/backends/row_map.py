"""The value or the derivatives of a row function at each row."""

from abc import abstractmethod
from typing import Any

import numpy as np

from probad._typing import Array
from probad.backends.arguments import Argument, Column, Variable, VariableColumn
from probad.backends.bound_rows import SELF_CHECK_ROWS, BoundRows
from probad.backends.codegen import loops
from probad.engine import selfcheck


class RowMap(BoundRows):
    """A function mapped over rows. Derivatives need every variable to be a scalar."""

    @abstractmethod
    def _run_map(
        self, kernel: Any, theta: Array, shape: tuple[int, ...], rows: range
    ) -> tuple[Any, bool]:
        """Return a new array of results, and whether a derivative in it is NaN."""

    def at(self, theta: Array, order: int, rows: range | None = None) -> Any:
        """Return an array with an axis for the rows, and `order` more for the variables.

        The entry of theta for a `VariableColumn` is ignored.
        """
        rows = range(self.n_rows) if rows is None else rows
        loop, shape = (loops.UnrolledMap, order), (len(rows), *[self.dim] * order)
        results = self._retry_on_nan(loop, self._run_map, theta, shape, rows)
        kernel = self._kernel(loop) if order and results.size else None
        if kernel and not kernel.is_checked and selfcheck.is_enabled():
            self._check(kernel, theta, order)
            kernel.is_checked = True
        return results

    def _check(self, kernel: Any, theta: Array, order: int) -> None:
        """Compare with finite differences of a sum of a few rows, each moved in its own way."""
        sample = self._subsampled(SELF_CHECK_ROWS)
        arguments, count = sample._arguments, sample.n_rows
        steps = np.empty((count, self.dim))
        for index, variable in enumerate(a for a in arguments if isinstance(a, Variable)):
            point = variable.values if isinstance(variable, VariableColumn) else theta[index]
            steps[:, index] = selfcheck.direction(np.asarray(point, float), offset=131 * index)

        def moved(step: float) -> RowMap:
            moves = iter(step * steps.T)
            return self._rebound(
                [_moved(a, next(moves)) if isinstance(a, Variable) else a for a in arguments]
            )

        def values(step: float) -> Array:
            return np.asarray(moved(step).at(theta + step * steps[0], 0))

        with np.errstate(all="ignore"):
            shape = count, *[self.dim] * order
            along = np.asarray(moved(0.0)._run_map(kernel, theta, shape, range(count))[0])
            for _ in range(order):
                along = np.einsum("n...i,ni->n...", along, steps)
            usable = np.isfinite(along) & np.isfinite(values(0.0))
            derivative = float(along[usable].sum())
            by_order = (derivative, None) if order == 1 else (None, derivative)
            selfcheck.check(self._function, lambda t: float(values(t)[usable].sum()), *by_order)


def _moved(variable: Variable, move: Array) -> Argument:
    return VariableColumn(variable.values + move) if isinstance(variable, Column) else variable
