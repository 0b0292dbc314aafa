"""A row function's value or derivatives for each row, on SIMD lanes and threads."""

import math

import numpy as np

from probad.backends import cpu_loops
from probad.backends.arguments import Argument, Column, Variable, VariableColumn
from probad.backends.bound_rows import BoundRows, Vector
from probad.engine import selfcheck


class RowMap(BoundRows):
    """Derivatives need every variable to be a scalar. A `VariableColumn`'s theta is ignored."""

    def at(self, theta: Vector, order: int, rows: range | None = None) -> Vector:
        """An array with an axis for the rows, and `order` more for the variables."""
        rows = range(self.n_rows) if rows is None else rows
        results = np.empty((len(rows), *[self.dim] * order))
        loop = cpu_loops.UnrolledMap, order
        kernel = self._kernel(loop)
        self._run(kernel, theta, results, rows)
        if order and results.size:
            if math.isnan(results.min()):
                self._run(self._kernel(loop, careful=True), theta, results, rows)
            if not kernel.is_checked and selfcheck.is_enabled():
                self._check(theta, order)
                kernel.is_checked = True
        return results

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
            rows = RowMap(self._function, moved, threads=1)
            rows._share_kernels(self)
            return rows

        def values(step: float) -> Vector:
            return sample(step).at(theta + step * steps[0], 0)

        derivatives = np.empty((count, *[self.dim] * order))
        with np.errstate(all="ignore"):
            kernel = self._kernel((cpu_loops.UnrolledMap, order))
            sample(0.0)._run(kernel, theta, derivatives, range(count))
            along = derivatives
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
