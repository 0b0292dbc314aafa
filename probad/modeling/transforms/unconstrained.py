"""A density in coordinates without any limit: the vector `u` of samplers and of `laplace`."""

import math
from typing import Self

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.modeling.density import Density
from probad.modeling.transforms.parameterization import Chart, chart_of
from probad.optim.bounds import BoundsTransform


class UnconstrainedChart(Chart):
    """`jacobian` makes it the density of u. `limited` is the chart that u is mapped onto."""

    def __init__(self, density: Density, jacobian: bool) -> None:
        super().__init__(density)
        self.limited, self._jacobian = chart_of(density, jacobian=jacobian), jacobian
        self._bounds = BoundsTransform(self.limited.lower, self.limited.upper)
        self.start = self._bounds.unconstrain(self.limited.start)
        self.upper = np.full(self.start.size, math.inf)
        self.lower = -self.upper

    def over(self, density: Density) -> Self:
        other = super().over(density)
        other.limited = self.limited.over(density)
        return other

    @np.errstate(all="ignore")
    def theta(self, x: Array) -> Array:
        return self.limited.theta(self._bounds.constrain(x).theta)

    def coordinates(self, theta: Array) -> Array:
        return self._bounds.unconstrain(self.limited.coordinates(theta))

    @np.errstate(all="ignore")
    def from_limited(self, x: Array, directions: Array) -> tuple[Array, Array]:
        """A point of the `limited` chart, and columns of directions there, in u."""
        u = self._bounds.unconstrain(x)
        return u, directions / self._bounds.constrain(u).scale(np.ones(u.size))[:, None]

    @np.errstate(all="ignore")
    def tangents(self, x: Array, directions: Array) -> Array:
        point = self._bounds.constrain(x)
        return self.limited.tangents(point.theta, point.scale(directions.T).T)

    @np.errstate(all="ignore")
    def value(self, x: Array) -> float:
        return self.limited.value(self._bounds.constrain(x).theta) + self._log_jacobian(x)[0]

    @np.errstate(all="ignore")
    def gradient(self, x: Array) -> tuple[float, Array]:
        point, (added, added_slopes, _) = self._bounds.constrain(x), self._log_jacobian(x)
        value, gradient = self.limited.gradient(point.theta)
        return value + added, point.scale(gradient) + added_slopes

    @np.errstate(all="ignore")
    def hessian(self, x: Array) -> tuple[float, Array, Array]:
        point, (added, added_slopes, added_bends) = self._bounds.constrain(x), self._log_jacobian(x)
        value, gradient, hessian = self.limited.hessian(point.theta)
        gradient, hessian = point.pull_back(gradient, hessian)
        hessian.flat[:: x.size + 1] += added_bends
        return value + added, gradient + added_slopes, hessian

    @np.errstate(all="ignore")
    def hvp(self, x: Array, direction: Array) -> tuple[Array, Array]:
        point, (_, added_slopes, added_bends) = self._bounds.constrain(x), self._log_jacobian(x)
        gradient, product = self.limited.hvp(point.theta, point.scale(direction))
        product = point.scale(product) + (point.bend(gradient) + added_bends) * direction
        return point.scale(gradient) + added_slopes, product

    @np.errstate(all="ignore")
    def at_edge(self, x: Array, direction: Array) -> NDArray[np.bool_]:
        point = self._bounds.constrain(x)
        return self.limited.at_edge(point.theta, point.scale(direction))

    def _log_jacobian(self, u: Array) -> tuple[float, Array | float, Array | float]:
        """That of the bounds alone, since the limited chart adds that of the constraints."""
        return self._bounds.log_jacobian(u) if self._jacobian else (0.0, 0.0, 0.0)
