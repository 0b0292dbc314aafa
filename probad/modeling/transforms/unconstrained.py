"""An objective in coordinates without any bound: the vector `u` of samplers and of `laplace`."""

import math

import numpy as np

from probad._typing import Array
from probad.modeling.layout import Layout
from probad.modeling.objective import Objective
from probad.modeling.transforms.blocks import Block
from probad.modeling.transforms.parameterization import Parameterization, parameterize
from probad.optim.bounds import BoundsTransform

_BATCH_ENTRIES = 1 << 18


class Unconstrained(Parameterization):
    """An objective of theta as a function of u. `jacobian` makes it the density of u.

    `inner` is the objective in the bounded coordinates that `parameterize` gives it.
    """

    def __init__(self, objective: Objective, jacobian: bool) -> None:
        super().__init__(parameterize(objective, jacobian=jacobian))
        self._bounds, self._jacobian = self.inner.transform, jacobian
        self.start = self.from_inner(self.start)
        self.upper = np.full(self.start.size, math.inf)
        self.lower = -self.upper

    @np.errstate(all="ignore")
    def to_inner(self, x: Array) -> Array:
        return self._bounds.constrain(x).value

    @np.errstate(all="ignore")
    def from_inner(self, point: Array) -> Array:
        return self._bounds.unconstrain(point)

    @np.errstate(all="ignore")
    def push_forward(self, x: Array, directions: Array) -> Array:
        return (self._bounds.constrain(x).derivative * directions.T).T

    @np.errstate(all="ignore")
    def directions_from_inner(self, x: Array, directions: Array) -> Array:
        """Map columns of directions at x from the coordinates of `inner`."""
        return directions / self._bounds.constrain(x).derivative[:, None]

    @np.errstate(all="ignore")
    def value(self, x: Array) -> float:
        return self.inner.value(self._bounds.constrain(x).value) + self._log_jacobian(x)[0]

    @np.errstate(all="ignore")
    def gradient(self, x: Array) -> tuple[float, Array]:
        point, (added, added_gradient, _) = self._bounds.constrain(x), self._log_jacobian(x)
        value, gradient = self.inner.gradient(point.value)
        return value + added, point.derivative * gradient + added_gradient

    @np.errstate(all="ignore")
    def hessian(self, x: Array) -> tuple[float, Array, Array]:
        point, (added, added_gradient, diagonal) = self._bounds.constrain(x), self._log_jacobian(x)
        value, gradient, hessian = self.inner.dense_hessian(point.value)
        gradient, hessian = point.pull_back(gradient, hessian)
        hessian.flat[:: x.size + 1] += diagonal
        return value + added, gradient + added_gradient, hessian

    @np.errstate(all="ignore")
    def hvp(self, x: Array, direction: Array) -> tuple[Array, Array]:
        point, (_, added_gradient, diagonal) = self._bounds.constrain(x), self._log_jacobian(x)
        gradient, product = self.inner.hvp(point.value, point.derivative * direction)
        diagonal = gradient * point.second_derivative + diagonal
        product = point.derivative * product + diagonal * direction
        return point.derivative * gradient + added_gradient, product

    def _log_jacobian(self, u: Array) -> tuple[float, Array | float, Array | float]:
        """Return the log-Jacobian of the bounds alone. `inner` adds that of the constraints."""
        return self._bounds.log_jacobian(u) if self._jacobian else (0.0, 0.0, 0.0)


@np.errstate(all="ignore")
def constrain_draws(layout: Layout, u: Array) -> Array:
    """Return theta for each u along the last axis, without the model's code."""
    count = math.prod(u.shape[:-1])
    rows, theta = u.reshape(count, u.shape[-1]), np.empty((count, layout.start.size))
    step = max(1, _BATCH_ENTRIES // max(layout.start.size, 1))  # limits the memory in use
    for first in range(0, count, step):
        _fill(layout, rows[first : first + step], theta[first : first + step])
    return theta.reshape(*u.shape[:-1], layout.start.size)


def _fill(layout: Layout, u: Array, theta: Array) -> None:
    """Fill the rows of theta, taking the draws as one more leading axis of each parameter."""
    for name, span in layout.coordinate_spans().items():
        p, free = layout.parameters[name], u[:, span].ravel()
        if p.constraint is None:
            is_free = ~p.is_constant().ravel()
            own = np.array(layout.positions[name], dtype=np.intp)[is_free]
            bounds = (np.tile(end[own], len(u)) for end in (layout.lower, layout.upper))
            entries = np.tile(p.value.ravel(), (len(u), 1))
            entries[:, is_free] = BoundsTransform(*bounds).constrain(free).value.reshape(len(u), -1)
        else:
            bounds = (np.full(free.size, end) for end in p.constraint.coordinate_bounds)
            x = BoundsTransform(*bounds).constrain(free).value
            entries = Block(p.constraint, (len(u), *p.value.shape), 0, 0, False).constrain(x)[0]
        theta[:, layout.positions[name]] = entries.reshape(len(u), p.value.size)
