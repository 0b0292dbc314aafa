"""A `@vectorize` function as an operation, which uses that function's own loops and device."""

from typing import Any

import numpy as np

from probad._typing import Args
from probad.autodiff.vectorized import Vectorized
from probad.interop._operation import (
    Directions,
    Leaves,
    Operation,
    Shape,
    strong_product,
    unbroadcast,
)


class ElementwiseOperation(Operation):
    broadcasts = True

    def __init__(self, function: Vectorized) -> None:
        self._function, self._names = function, list(function.signature.parameters)
        self.name, self.signature = function.__name__, function.signature

    def ranks(self, args: Args) -> int:
        return max(map(np.ndim, args))

    def shapes(self, args: Args) -> list[Shape]:
        return [np.broadcast_shapes(*map(np.shape, args))]

    def value(self, args: Args) -> Leaves:
        return [self._function(*args)]

    def push_forward(self, args: Args, active: Shape, along: Directions) -> Leaves:
        return [self._contracted(args, active, len(along), along)]

    def pull_back(self, args: Args, active: Shape, weights: Leaves, along: Directions) -> Leaves:
        partials = self._contracted(args, active, len(along) + 1, along)
        return [
            unbroadcast(strong_product(partial, weights[0]), np.shape(args[at]))
            for at, partial in zip(active, partials, strict=True)
        ]

    def _contracted(self, args: Args, active: Shape, order: int, along: Directions) -> Any:
        """Return the partial derivatives on leading axes, contracted with each direction."""
        derivative = self._function.gradient if order == 1 else self._function.hessian
        partials = derivative(**{self._names[at]: True for at in active})(*args)
        partials = np.moveaxis(partials, range(-order, 0), range(order))
        for direction in along:
            partials = sum(strong_product(*pair) for pair in zip(partials, direction, strict=True))
        return partials
