"""The public log-density of a bound model, as a function of one unconstrained vector."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from probad._typing import Array
from probad.data.columns import as_numbers
from probad.modeling.density import Density
from probad.modeling.layout import Value
from probad.modeling.transforms.unconstrained import Unconstrained


class LogDensity:
    """The result of `Model.bind`, for any optimiser or sampler that works on a vector of reals.

    Where the model is impossible or undefined, the value is -inf or NaN and nothing is raised.

    Attributes:
        dim: The length of the vector `u`, which covers the parameters that are not fixed.
        n_omitted: The number of rows that `nan_policy="omit"` dropped.
    """

    def __init__(self, density: Density, jacobian: bool) -> None:
        self._density, self._objective = density, Unconstrained(density, jacobian)
        self.dim: int = self._objective.start.size
        self.n_omitted: int = density.n_omitted

    def __repr__(self) -> str:
        return f"<LogDensity of {self._density.name}, dim={self.dim}>"

    def __call__(self, u: ArrayLike) -> float:
        return self._objective.value(self._vector(u, "u"))

    def value_and_grad(self, u: ArrayLike) -> tuple[float, Array]:
        """Return the log-density and its gradient in u."""
        return self._objective.gradient(self._vector(u, "u"))

    def hessian(self, u: ArrayLike) -> Array:
        """Return the matrix of second derivatives in u."""
        return self._objective.hessian(self._vector(u, "u"))[2]

    def hvp(self, u: ArrayLike, v: ArrayLike) -> Array:
        """Return `hessian(u) @ v`, without forming the matrix."""
        return self._objective.hvp(self._vector(u, "u"), self._vector(v, "v"))[1]

    def constrain(self, u: ArrayLike) -> dict[str, Value]:
        """Return every parameter by name on the declared scale, including the fixed ones."""
        return self._density.layout.values(self._objective.theta(self._vector(u, "u")))

    def unconstrain(self, params: Mapping[str, ArrayLike] | None = None) -> Array:
        """Invert `constrain`. With no argument, return the vector of the starting values."""
        layout = self._density.layout
        theta = layout.start if params is None else layout.join(params, self._density.name)
        return self._objective.coordinates(theta)

    def _vector(self, given: Any, name: str) -> Array:
        if isinstance(given, Mapping):
            raise TypeError(f"{name} must be a vector. unconstrain() makes one from a dict.")
        vector = as_numbers(given, name).astype(np.float64, copy=False)
        if vector.shape != (self.dim,):
            raise ValueError(f"{name} must have shape ({self.dim},), not {vector.shape}.")
        return vector
