"""An objective under one equality constraint, which is met by eliminating one coordinate.

The eliminated coordinate is the pivot. The search and the diagnosis of an ordinary fit then serve
for each point of a profile.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from probad._typing import Array
from probad.modeling.objective import Objective
from probad.modeling.transforms.parameterization import Parameterization
from probad.optim.bounds import BoundsTransform

_MOST_STEPS = 60
_MOST_HALVINGS = 12
_LONGEST_LOG_STEP = 5.0
_ROUNDING = 4 * np.finfo(float).eps
# Of the pivot's scale: a residual this small that no step lessens is the quantity's rounding error.
_NEGLIGIBLE_RESIDUAL = 1e-7


class FixedCoordinate(Parameterization):
    """An objective with its coordinate `pivot` fixed at `target`. `kept` marks the others."""

    def __init__(self, inner: Objective, pivot: int, target: float) -> None:
        super().__init__(inner)
        self._pivot, self._target = pivot, target
        self.kept = kept = np.arange(inner.start.size) != pivot
        self.start, self.lower, self.upper = inner.start[kept], inner.lower[kept], inner.upper[kept]

    def solve(self, x: Array) -> Array | None:
        """Return x with the pivot that meets the constraint, or None if there is no such pivot."""
        return self._with_pivot(x, self._target)

    def to_inner(self, x: Array) -> Array:
        point = self.solve(x)
        return self._with_pivot(x, self.inner.start[self._pivot]) if point is None else point

    def from_inner(self, point: Array) -> Array:
        return point[self.kept]

    def push_forward(self, x: Array, directions: Array) -> Array:
        return self._with_pivot(directions, 0.0)

    def value(self, x: Array) -> float:
        point = self.solve(x)
        return -math.inf if point is None else self.inner.value(point)

    def gradient(self, x: Array) -> tuple[float, Array]:
        value, gradient = self.inner.gradient(self.to_inner(x))
        return value, gradient[self.kept]

    def hessian(self, x: Array) -> tuple[float, Array, Array]:
        value, gradient, hessian = self.inner.dense_hessian(self.to_inner(x))
        return value, gradient[self.kept], hessian[self.kept][:, self.kept]

    def hvp(self, x: Array, direction: Array) -> tuple[Array, Array]:
        gradient, product = self.inner.hvp(self.to_inner(x), self._with_pivot(direction, 0.0))
        return gradient[self.kept], product[self.kept]

    def _with_pivot(self, rows: Array, value: float) -> Array:
        whole = np.full((self.kept.size, *rows.shape[1:]), value)
        whole[self.kept] = rows
        return whole


class _PivotTrial(NamedTuple):
    u: Array  # the pivot, unconstrained
    point: Array
    residual: float
    derivative: np.float64  # of the quantity in the pivot
    pivot_derivative: np.float64  # of the pivot in u


class FixedQuantity(FixedCoordinate):
    """An objective whose pivot is solved for, from `guess`, so that `quantity` equals `target`.

    `quantity` has the coordinates of `inner`. The derivatives follow from the implicit function
    theorem. `scale` is about how far the pivot can move alone.
    """

    def __init__(
        self,
        inner: Objective,
        pivot: int,
        target: float,
        quantity: Objective,
        guess: float,
        scale: float,
    ) -> None:
        super().__init__(inner, pivot, target)
        self._quantity, self._scale = quantity, scale
        self._transform = BoundsTransform(inner.lower[[pivot]], inner.upper[[pivot]])
        self._recent = self._guess = self._transform.unconstrain(np.array([guess]))
        self._last: tuple[bytes, Array | None] | None = None

    def evaluate_batch(
        self, points: Iterable[Array], find_nonfinite: bool = False
    ) -> Iterator[float]:
        """Evaluate one by one, since each solution starts from the last and none recurs exactly."""
        return map(self.value, points)

    def solve(self, x: Array) -> Array | None:
        if self._last is None or self._last[0] != x.tobytes():
            recent, point = self._recent, self._newton(x, self._recent)
            if point is None and recent is not self._guess:
                point = self._newton(x, self._guess)
            self._last = x.tobytes(), point
        return self._last[1]

    def push_forward(self, x: Array, directions: Array) -> Array:
        return self._along_surface(directions, self._quantity.gradient(self.to_inner(x))[1])

    def gradient(self, x: Array) -> tuple[float, Array]:
        if (point := self.solve(x)) is None:
            return -math.inf, np.full(x.size, math.nan)
        value, gradient = self.inner.gradient(point)
        return value, self._reduced(point, gradient)

    def hessian(self, x: Array) -> tuple[float, Array, Array]:
        """Return the reduced Hessian of the Lagrangian."""
        if (point := self.solve(x)) is None:
            return -math.inf, np.full(x.size, math.nan), np.full((x.size, x.size), math.nan)
        value, gradient, hessian = self.inner.dense_hessian(point)
        if not x.size:
            return value, np.zeros(0), np.zeros((0, 0))
        _, normal, curvature = self._quantity.dense_hessian(point)
        basis = self._along_surface(np.eye(x.size), normal)
        multiplier = gradient[self._pivot] / normal[self._pivot]
        return value, gradient @ basis, basis.T @ (hessian - multiplier * curvature) @ basis

    def hvp(self, x: Array, direction: Array) -> tuple[Array, Array]:
        if (point := self.solve(x)) is None:
            return np.full(x.size, math.nan), np.full(x.size, math.nan)
        _, normal, curvature = self._quantity.hessian(point)
        tangent = self._along_surface(direction, normal)
        gradient, product = self.inner.hvp(point, tangent)
        product = product - gradient[self._pivot] / normal[self._pivot] * (curvature @ tangent)
        return self._reduced(point, gradient), self._reduced(point, product)

    def _along_surface(self, directions: Array, normal: Array) -> Array:
        """Add to each direction the change of the pivot that keeps the quantity constant."""
        tangents = self._with_pivot(directions, 0.0)
        tangents[self._pivot] = -(normal[self.kept] / normal[self._pivot]) @ directions
        return tangents

    def _reduced(self, point: Array, gradient: Array) -> Array:
        """Return the reduced gradient, which is that along the constraint's surface."""
        normal, pivot = self._quantity.gradient(point)[1], self._pivot
        return gradient[self.kept] - gradient[pivot] * (normal[self.kept] / normal[pivot])

    def _newton(self, x: Array, u: Array) -> Array | None:
        """Solve for the unconstrained pivot by Newton's method with backtracking."""
        longest = _LONGEST_LOG_STEP if self._transform.is_bounded[0] else math.inf
        here = self._try(x, u)
        for _ in range(_MOST_STEPS):
            error, pivot = abs(here.residual), here.point[self._pivot]
            if error <= _ROUNDING * (abs(self._target) + abs(here.derivative * pivot)) < math.inf:
                break
            step = float(-here.residual / (here.derivative * here.pivot_derivative))
            if not math.isfinite(step):
                return None
            step = min(max(step, -longest), longest)
            is_near = error <= _NEGLIGIBLE_RESIDUAL * self._scale * abs(here.derivative)
            for _ in range(_MOST_HALVINGS):
                trial = self._try(x, here.u + step)
                if abs(trial.residual) < error or is_near:
                    break
                step /= 2 if abs(trial.residual) < 10 * error else 8
            else:
                return None
            if not abs(trial.residual) < error:
                break
            here = trial
        else:
            return None
        self._recent = here.u
        return here.point

    def _try(self, x: Array, u: Array) -> _PivotTrial:
        pivot = self._transform.constrain(u)
        point = self._with_pivot(x, pivot.value[0])
        value, normal = self._quantity.gradient(point)
        return _PivotTrial(u, point, value - self._target, normal[self._pivot], pivot.derivative[0])
