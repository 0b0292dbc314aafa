"""A model with its data, as a function of one unconstrained vector."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from probad.modeling.arrays import as_numbers
from probad.modeling.chart import chart_of
from probad.modeling.density import Density
from probad.modeling.layout import Value
from probad.modeling.transforms import BoundsTransform
from probad.optim.objective import Array


class LogDensity:
    """What `Model.bind` gives, for any optimiser or sampler that works on a vector of reals.

    Where the model is impossible or undefined, the value is -inf or NaN and nothing is raised.

    Attributes:
        dim: The length of the vector `u`, which covers the parameters that are not fixed.
    """

    def __init__(self, density: Density, jacobian: bool) -> None:
        self._density, self._jacobian = density, jacobian
        self._chart = chart_of(density, jacobian=jacobian)
        self._bounds = BoundsTransform(self._chart.lower, self._chart.upper)
        self.dim: int = self._chart.start.size

    def __repr__(self) -> str:
        return f"<LogDensity of {self._density.name}, dim={self.dim}>"

    @np.errstate(all="ignore")
    def __call__(self, u: ArrayLike) -> float:
        u = self._vector(u, "u")
        return self._chart.value(self._bounds.constrain(u).theta) + self._log_jacobian(u)[0]

    @np.errstate(all="ignore")
    def value_and_grad(self, u: ArrayLike) -> tuple[float, Array]:
        """The log-density and its gradient in u."""
        u = self._vector(u, "u")
        point, (added, added_slopes, _) = self._bounds.constrain(u), self._log_jacobian(u)
        value, gradient = self._chart.gradient(point.theta)
        return value + added, point.scale(gradient) + added_slopes

    @np.errstate(all="ignore")
    def hessian(self, u: ArrayLike) -> Array:
        """The matrix of second derivatives in u."""
        u = self._vector(u, "u")
        point = self._bounds.constrain(u)
        _, hessian = point.pull_back(*self._chart.hessian(point.theta)[1:])
        hessian.flat[:: self.dim + 1] += self._log_jacobian(u)[2]
        return hessian

    @np.errstate(all="ignore")
    def hvp(self, u: ArrayLike, v: ArrayLike) -> Array:
        """`hessian(u) @ v`, without forming the matrix."""
        u, v = self._vector(u, "u"), self._vector(v, "v")
        point = self._bounds.constrain(u)
        gradient, product = self._chart.hvp(point.theta, point.scale(v))
        return point.scale(product) + (point.bend(gradient) + self._log_jacobian(u)[2]) * v

    @np.errstate(all="ignore")
    def constrain(self, u: ArrayLike) -> dict[str, Value]:
        """Every parameter by name on the declared scale, the fixed ones too."""
        x = self._bounds.constrain(self._vector(u, "u")).theta
        return self._density.layout.values(self._chart.theta(x))

    def unconstrain(self, params: Mapping[str, ArrayLike] | None = None) -> Array:
        """The inverse of `constrain`. With no argument, the vector of the starting values."""
        layout = self._density.layout
        theta = layout.start if params is None else layout.join(params, self._density.name)
        return self._bounds.unconstrain(self._chart.coordinates(theta))

    def _log_jacobian(self, u: Array) -> tuple[float, Array | float, Array | float]:
        """That of the bounds alone, since the chart adds that of the constraints."""
        return self._bounds.log_jacobian(u) if self._jacobian else (0.0, 0.0, 0.0)

    def _vector(self, given: Any, name: str) -> Array:
        if isinstance(given, Mapping):
            raise TypeError(f"{name} must be a vector. unconstrain() makes one from a dict.")
        vector = as_numbers(given, name).astype(np.float64, copy=False)
        if vector.shape != (self.dim,):
            raise ValueError(f"{name} must have shape ({self.dim},), not {vector.shape}.")
        return vector
