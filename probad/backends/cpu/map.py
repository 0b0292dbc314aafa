"""A row function's value or derivatives for each row, on SIMD lanes and threads."""

import math
from typing import Any

import numpy as np

from probad.backends.arguments import Argument, Column, Variable, VariableColumn
from probad.backends.bound_rows import BoundRows, Vector
from probad.backends.codegen import loops
from probad.engine import selfcheck


class RowMap(BoundRows):
    """Derivatives need every variable to be a scalar. A `VariableColumn`'s theta is ignored."""

    def at(self, theta: Vector, order: int, rows: range | None = None) -> Vector:
        """An array with an axis for the rows, and `order` more for the variables."""
        rows = range(self.n_rows) if rows is None else rows
        results = self._empty((len(rows), *[self.dim] * order))
        loop = loops.UnrolledMap, order
        kernel = self._kernel(loop)
        if self._fill(kernel, theta, results, rows):
            self._fill(self._kernel(loop, strong_zero=True), theta, results, rows)
        if order and results.size and not kernel.is_checked and selfcheck.is_enabled():
            self._check(theta, order)
            kernel.is_checked = True
        return results

    def _empty(self, shape: tuple[int, ...]) -> Any:
        return np.empty(shape)

    def _fill(self, kernel: Any, theta: Vector, results: Any, rows: range) -> bool:
        """Returns whether strong-zero code might mend a derivative."""
        self._run(kernel, theta, results, rows)
        return results.ndim > 1 and results.size > 0 and math.isnan(results.min())

    def _check(self, theta: Vector, order: int) -> None:
        """Move each of a few rows along a direction of its own, and compare their sum."""
        arguments = self._sampled_arguments() or list(self._arguments)
        count = max((len(a.values) for a in arguments if isinstance(a, Column)), default=1)
        variables = [a for a in arguments if isinstance(a, Variable)]
        steps = np.empty((count, self.dim))
        for index, variable in enumerate(variables):
            point = variable.values if isinstance(variable, VariableColumn) else theta[index]
            steps[:, index] = selfcheck.direction(np.asarray(point, float), offset=131 * index)

        def sample(step: float) -> RowMap:
            moves = iter(step * steps.T)
            moved = [_moved(a, next(moves)) if isinstance(a, Variable) else a for a in arguments]
            return self._on_same_kernels(moved)

        def values(step: float) -> Vector:
            return np.asarray(sample(step).at(theta + step * steps[0], 0))

        derivatives = self._empty((count, *[self.dim] * order))
        with np.errstate(all="ignore"):
            kernel = self._kernel((loops.UnrolledMap, order))
            sample(0.0)._fill(kernel, theta, derivatives, range(count))
            along = np.asarray(derivatives)
            for _ in range(order):
                along = np.einsum("n...i,ni->n...", along, steps)
            usable = np.isfinite(along) & np.isfinite(values(0.0))
            claim = float(along[usable].sum())
            claims = (claim, None) if order == 1 else (None, claim)
            selfcheck.check(self._function, lambda t: float(values(t)[usable].sum()), *claims)


def _moved(variable: Variable, move: Vector) -> Argument:
    if isinstance(variable, VariableColumn):
        return VariableColumn(variable.values + move)
    return variable
