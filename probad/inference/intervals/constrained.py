"""A density on the surface where some quantity has a given value, as a chart of its own.

One coordinate, the pivot, is given up to keep the quantity at that value. The climbs and verdicts
of an ordinary fit then serve for each point of a profile.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from probad._typing import Array
from probad.inference.search.maximizer import Mask
from probad.modeling.transforms.parameterization import Chart
from probad.optim.bounds import BoundsTransform

_MOST_STEPS = 60
_MOST_HALVINGS = 12
_LONGEST_LOG_STEP = 5.0
_ROUNDING = 4 * np.finfo(float).eps
# Of the pivot's reach: a miss this small that no step lessens is the quantity's rounding error.
_STUCK = 1e-7
_ONE = np.ones(1)


class Section(Chart):
    """The pivot is held at `value`. The coordinates y are those of `whole` without it."""

    def __init__(self, whole: Chart, pivot: int, value: float) -> None:
        super().__init__(whole.density)
        self._whole, self._pivot, self._value = whole, pivot, value
        self.kept = np.arange(whole.start.size) != pivot
        self.start, self.lower, self.upper = (
            each[self.kept] for each in (whole.start, whole.lower, whole.upper)
        )

    def place(self, y: Array) -> Array | None:
        """The point in the whole chart. None if the surface does not pass over y."""
        return self._with_pivot(y, self._value)

    def theta(self, x: Array) -> Array:
        return self._whole.theta(self._nearest(x))

    def coordinates(self, theta: Array) -> Array:
        return self._whole.coordinates(theta)[self.kept]

    def tangents(self, x: Array, directions: Array) -> Array:
        point = self._nearest(x)
        return self._whole.tangents(point, self._lifted(point, directions))

    def at_edge(self, x: Array, direction: Array) -> Mask:
        point = self._nearest(x)
        return self._whole.at_edge(point, self._lifted(point, direction))

    def value(self, x: Array) -> float:
        point = self.place(x)
        return -math.inf if point is None else self._whole.value(point)

    def gradient(self, x: Array) -> tuple[float, Array]:
        value, gradient = self._whole.gradient(self._nearest(x))
        return value, gradient[self.kept]

    def hessian(self, x: Array) -> tuple[float, Array, Array]:
        value, gradient, hessian = self._whole.hessian(self._nearest(x))
        return value, gradient[self.kept], hessian[self.kept][:, self.kept]

    def hvp(self, x: Array, direction: Array) -> tuple[Array, Array]:
        gradient, product = self._whole.hvp(self._nearest(x), self._with_pivot(direction, 0.0))
        return gradient[self.kept], product[self.kept]

    def _nearest(self, y: Array) -> Array:
        point = self.place(y)
        return self._with_pivot(y, self._whole.start[self._pivot]) if point is None else point

    def _lifted(self, point: Array, directions: Array) -> Array:
        """Directions in y, as directions in the whole chart."""
        return self._with_pivot(directions, 0.0)

    def _with_pivot(self, rows: Array, value: float) -> Array:
        whole = np.full((self.kept.size, *rows.shape[1:]), value)
        whole[self.kept] = rows
        return whole


class _Trial(NamedTuple):
    u: Array  # the pivot, unconstrained
    point: Array
    miss: float
    slope: np.float64  # of the quantity in the pivot
    stretch: np.float64  # of the pivot in u


class CurvedSection(Section):
    """The pivot is solved for, from `guess`, so that `quantity` equals `value`.

    `quantity` is a chart with the coordinates of `whole`. The derivatives are those of the
    implicit function. `reach` is about how far the pivot can move alone.
    """

    def __init__(
        self, whole: Chart, pivot: int, value: float, quantity: Chart, guess: float, reach: float
    ) -> None:
        super().__init__(whole, pivot, value)
        self._quantity, self._limits = quantity, (whole.lower[pivot], whole.upper[pivot])
        self._transform = BoundsTransform(whole.lower[[pivot]], whole.upper[[pivot]])
        self._guess = self._transform.unconstrain(np.array([guess]))
        self._recent, self._reach = self._guess, reach
        self._last: tuple[bytes, Array | None] | None = None

    def foresee(self, points: Iterable[Array], find_impossible: bool = False) -> None:
        """Of no use here: each solution starts from the last, so no point would come again."""

    def place(self, y: Array) -> Array | None:
        if self._last is None or self._last[0] != y.tobytes():
            recent, point = self._recent, self._solve(y, self._recent)
            if point is None and recent is not self._guess:
                point = self._solve(y, self._guess)
            self._last = y.tobytes(), point
        return self._last[1]

    def gradient(self, x: Array) -> tuple[float, Array]:
        if (point := self.place(x)) is None:
            return -math.inf, np.full(x.size, math.nan)
        value, gradient = self._whole.gradient(point)
        return value, self._lowered(point, gradient)

    def hessian(self, x: Array) -> tuple[float, Array, Array]:
        if (point := self.place(x)) is None:
            return -math.inf, np.full(x.size, math.nan), np.full((x.size, x.size), math.nan)
        value, gradient, hessian = self._whole.hessian(point)
        if not x.size:
            return value, np.zeros(0), np.zeros((0, 0))
        _, normal, bend = self._quantity.hessian(point)
        moves = self._lifted(point, np.eye(x.size), normal)
        multiplier = gradient[self._pivot] / normal[self._pivot]
        return value, gradient @ moves, moves.T @ (hessian - multiplier * bend) @ moves

    def hvp(self, x: Array, direction: Array) -> tuple[Array, Array]:
        if (point := self.place(x)) is None:
            return np.full(x.size, math.nan), np.full(x.size, math.nan)
        _, normal, bend = self._quantity.hessian(point)
        move = self._lifted(point, direction, normal)
        gradient, product = self._whole.hvp(point, move)
        product = product - gradient[self._pivot] / normal[self._pivot] * (bend @ move)
        return self._lowered(point, gradient), self._lowered(point, product)

    def _lifted(self, point: Array, directions: Array, normal: Array | None = None) -> Array:
        normal = self._quantity.gradient(point)[1] if normal is None else normal
        moves = self._with_pivot(directions, 0.0)
        moves[self._pivot] = -(normal[self.kept] / normal[self._pivot]) @ directions
        return moves

    def _lowered(self, point: Array, slopes: Array) -> Array:
        normal = self._quantity.gradient(point)[1]
        return slopes[self.kept] - slopes[self._pivot] * (normal[self.kept] / normal[self._pivot])

    def _solve(self, y: Array, u: Array) -> Array | None:
        """Newton's method on the unconstrained pivot, with each step shortened until it helps."""
        longest = _LONGEST_LOG_STEP if np.isfinite(self._limits).any() else math.inf
        here = self._try(y, u)
        for _ in range(_MOST_STEPS):
            miss, pivot = abs(here.miss), here.point[self._pivot]
            if miss <= _ROUNDING * (abs(self._value) + abs(here.slope * pivot)) < math.inf:
                break
            step = float(-here.miss / (here.slope * here.stretch))
            if not math.isfinite(step):
                return None
            step = min(max(step, -longest), longest)
            is_near = miss <= _STUCK * self._reach * abs(here.slope)
            for _ in range(_MOST_HALVINGS):
                trial = self._try(y, here.u + step)
                if abs(trial.miss) < miss or is_near:
                    break
                step /= 2 if abs(trial.miss) < 10 * miss else 8
            else:
                return None
            if not abs(trial.miss) < miss:
                break
            here = trial
        else:
            return None
        self._recent = here.u
        return here.point

    def _try(self, y: Array, u: Array) -> _Trial:
        pivot = self._transform.constrain(u)
        point = self._with_pivot(y, pivot.theta[0])
        value, normal = self._quantity.gradient(point)
        return _Trial(u, point, value - self._value, normal[self._pivot], pivot.scale(_ONE)[0])
