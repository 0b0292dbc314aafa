"""A bound `LogDensity` as an operation."""

import inspect
from typing import Any

import numpy as np

from probad._typing import Args
from probad.interop._operation import Directions, Leaves, Operation, Shape, strong_product
from probad.modeling.log_density import LogDensity


class DensityOperation(Operation):
    def __init__(self, density: LogDensity) -> None:
        self._density = density
        self.name = "log_density"
        self.signature = inspect.signature(density)

    def ranks(self, args: Args) -> Any:
        return 0

    def shapes(self, args: Args) -> list[Shape]:
        if np.shape(args[0]) != (self._density.dim,):
            raise ValueError(f"u must have shape ({self._density.dim},), not {np.shape(args[0])}.")
        return [()]

    def value(self, args: Args) -> Leaves:
        return [self._density(*args)]

    def push_forward(self, args: Args, active: Shape, along: Directions) -> Leaves:
        return [strong_product(self._gradient(args, along[1:]), along[0][0]).sum()]

    def pull_back(self, args: Args, active: Shape, weights: Leaves, along: Directions) -> Leaves:
        return [strong_product(self._gradient(args, along), weights[0])]

    def _gradient(self, args: Args, along: Directions) -> Any:
        """Return the gradient, or its derivative along a direction."""
        if along:
            return self._density.hvp(args[0], along[0][0])
        return self._density.value_and_grad(args[0])[1]


class DensityWithGradient(DensityOperation):
    """The value and the gradient as two results, which a sampler needs from one pass."""

    highest_order = 1

    def ranks(self, args: Args) -> Any:
        return 0, 1

    def shapes(self, args: Args) -> list[Shape]:
        return [*super().shapes(args), (self._density.dim,)]

    def value(self, args: Args) -> Leaves:
        return self._density.value_and_grad(*args)

    def push_forward(self, args: Args, active: Shape, along: Directions) -> Leaves:
        return [*super().push_forward(args, active, along), self._gradient(args, along)]

    def pull_back(self, args: Args, active: Shape, weights: Leaves, along: Directions) -> Leaves:
        (of_value,) = super().pull_back(args, active, weights[:1], along)
        return [of_value + self._gradient(args, [weights[1:]])]
