"""A density in coordinates without any limit: the vector `u` of samplers and of `laplace`."""

import math
from typing import Self

import numpy as np
from numpy.typing import NDArray

from probad.modeling.blocks import Block
from probad.modeling.chart import Chart, chart_of
from probad.modeling.density import Density
from probad.modeling.layout import Layout
from probad.modeling.transforms import BoundsTransform
from probad.optim.objective import Array

_BLOCK_NUMBERS = 1 << 18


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


@np.errstate(all="ignore")
def constrain_draws(layout: Layout, u: Array) -> Array:
    """theta for each u along the last axis, many at a time. It needs no model."""
    count = math.prod(u.shape[:-1])
    rows, theta = u.reshape(count, u.shape[-1]), np.empty((count, layout.start.size))
    step = max(1, _BLOCK_NUMBERS // max(layout.start.size, 1))
    for first in range(0, count, step):
        _fill(layout, rows[first : first + step], theta[first : first + step])
    return theta.reshape(*u.shape[:-1], layout.start.size)


def _fill(layout: Layout, u: Array, theta: Array) -> None:
    taken = 0
    for name, span in layout.positions.items():
        slot = layout.slots[name]
        if slot.constraint is None:
            free = u[:, taken : taken + len(span)]
            limits = np.full(free.size, slot.lower), np.full(free.size, slot.upper)
            entries = BoundsTransform(*limits).constrain(free.ravel()).theta
        else:  # the draws are one more leading axis of the parameter
            block = Block(slot.constraint, (len(u), *slot.value.shape), 0, 0, jacobian=False)
            free = u[:, taken : taken + block.free.stop // len(u)]
            entries = block.constrain(free.ravel())[0]
        theta[:, span.start : span.stop] = entries.reshape(len(u), len(span))
        taken += free.shape[1]
