"""A bound `LogDensity` as an operation."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from probad.interop._operation import Args, Leaves, Operation, Shape, scaled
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

    def push(self, args: Args, active: Shape, directions: Sequence[Leaves]) -> Leaves:
        return [scaled(self._slopes(args, directions[1:]), directions[0][0]).sum()]

    def pull(
        self, args: Args, active: Shape, weights: Leaves, directions: Sequence[Leaves]
    ) -> Leaves:
        return [scaled(self._slopes(args, directions), weights[0])]

    def _slopes(self, args: Args, directions: Sequence[Leaves]) -> Any:
        """The gradient, or its derivative along a direction."""
        if directions:
            return self._density.hvp(args[0], directions[0][0])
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

    def push(self, args: Args, active: Shape, directions: Sequence[Leaves]) -> Leaves:
        return [*super().push(args, active, directions), self._slopes(args, directions)]

    def pull(
        self, args: Args, active: Shape, weights: Leaves, directions: Sequence[Leaves]
    ) -> Leaves:
        (of_value,) = super().pull(args, active, weights[:1], directions)
        return [of_value + self._slopes(args, [weights[1:]])]
