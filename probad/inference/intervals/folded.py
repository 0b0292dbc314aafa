"""The fast search for a point of a marginal likelihood's profile, which may be singular."""

import math

import numpy as np

from probad._typing import Array, Indices
from probad.inference.intervals.constrained import FixedCoordinate
from probad.inference.search.maximizer import Maximizer
from probad.inference.search.warm_start import fast_path
from probad.modeling.objective import CovarianceBlock
from probad.modeling.transforms.parameterization import Parameterization
from probad.optim.differences import DifferencedHessian

_NEAR_BOUND = 0.01  # of the way from a bound to the fit's start
_MAX_LOG_STEP = 2.0


class FoldedBounds(Parameterization):
    """A constrained objective in which a singular covariance matrix is an ordinary point.

    The search sees to that for whole blocks. In the one that has lost the pivot, a deviation is the
    square of a coordinate and a partial correlation its sine, so that a bound is stationary.
    """

    def __init__(self, inner: FixedCoordinate) -> None:
        super().__init__(inner)
        numbers, none = np.cumsum(inner.kept) - 1, np.zeros(0, np.intp)
        self._squared, self._sines, whole = none, none, []
        for block in inner.inner.covariance_blocks:
            parts = block.deviations, block.correlations
            deviations, correlations = (numbers[each[inner.kept[each]]] for each in parts)
            if all(inner.kept[each].all() for each in parts):
                whole.append(CovarianceBlock(deviations, correlations, block.entries))
            else:
                self._squared, self._sines = deviations, correlations
        self.covariance_blocks, folded = whole, np.append(self._squared, self._sines)
        self.in_blocks: Indices = np.concatenate([folded, *(np.append(*b[:2]) for b in whole)])
        self.start = self.from_inner(inner.start)
        self.lower, self.upper = inner.lower.copy(), inner.upper.copy()
        self.lower[folded], self.upper[folded] = -math.inf, math.inf

    def to_inner(self, x: Array) -> Array:
        point = x.copy()
        point[self._squared], point[self._sines] = x[self._squared] ** 2, np.sin(x[self._sines])
        return point

    def from_inner(self, point: Array) -> Array:
        x, squared, sines = point.copy(), self._squared, self._sines
        x[squared], x[sines] = np.sqrt(point[squared]), np.arcsin(point[sines])
        return x

    def push_forward(self, x: Array, directions: Array) -> Array:
        slopes = np.ones(x.size)
        slopes[self._squared], slopes[self._sines] = 2 * x[self._squared], np.cos(x[self._sines])
        return (slopes * directions.T).T

    def gradient(self, x: Array) -> tuple[float, Array]:
        value, gradient = self.inner.gradient(self.to_inner(x))
        return value, self.push_forward(x, gradient)

    def hessian(self, x: Array) -> tuple[float, Array, Array]:
        ends = self.lower, self.upper
        return DifferencedHessian(self.gradient, self.gradient_beside_last, *ends)(x)


@np.errstate(invalid="ignore")  # an infinite bound has no margin
def quick_maximum(constrained: FixedCoordinate, start: Array) -> tuple[Array, float] | None:
    """Return a strict maximum and its value by BFGS, or None if that finds none."""
    folded = FoldedBounds(constrained)
    own, start = folded.in_blocks, start.copy()
    # On a bound the gradient vanishes, whether or not the maximum is there.
    for bound, keep_inside in ((constrained.lower, np.fmax), (constrained.upper, np.fmin)):
        margin = bound[own] + _NEAR_BOUND * (constrained.start[own] - bound[own])
        start[own] = keep_inside(start[own], margin)
    found = fast_path(Maximizer(folded), folded.from_inner(start), _MAX_LOG_STEP)
    return None if found is None else (folded.to_inner(found.x), found.value)
