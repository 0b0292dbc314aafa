"""The interface between the adapters and what they wrap, in NumPy and float64."""

import abc
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from probad._typing import Args
from probad.autodiff.arguments import as_positional

Shape = tuple[int, ...]
Leaves = Sequence[Any]  # numbers and arrays, in order, with no nesting
Directions = Sequence[Leaves]


class Operation(abc.ABC):
    """A function with its derivatives, as the adapters use it.

    `active` gives positions among the leaves of `args`. A direction has an entry for each.
    """

    name: str
    signature: inspect.Signature | None
    highest_order = 2
    takes_tuples = False  # or else a tuple is an array, as in NumPy
    broadcasts = False  # whether each entry of the result comes from one entry of each argument

    def bind(self, args: Args, kwargs: dict[str, Any]) -> Args:
        """Return positional arguments, with tuples as lists where they stand for arrays."""
        args = as_positional(self.name, self.signature, args, kwargs)
        if self.takes_tuples:
            return args
        return tuple(list(arg) if isinstance(arg, tuple) else arg for arg in args)

    def update_wrapper(self, wrapper: Any) -> Any:
        wrapper.__name__ = wrapper.__qualname__ = self.name
        wrapper.__signature__ = self.signature
        return wrapper

    @abc.abstractmethod
    def ranks(self, args: Args) -> Any:
        """Return the result's tree with the number of axes for each leaf, from types alone."""

    @abc.abstractmethod
    def shapes(self, args: Args) -> list[Shape]:
        """Return the shapes of the result's leaves. The arguments may be stand-ins."""

    @abc.abstractmethod
    def value(self, args: Args) -> Leaves:
        """Return the leaves of the result."""

    @abc.abstractmethod
    def push_forward(self, args: Args, active: Shape, along: Directions) -> Leaves:
        """Return the derivative along one direction, or the second derivative along two."""

    @abc.abstractmethod
    def pull_back(self, args: Args, active: Shape, weights: Leaves, along: Directions) -> Leaves:
        """Return the gradient of a weighted sum of the result, or its directional derivative."""


def strong_product(derivative: Any, factor: Any) -> Any:
    """Multiply with a strong zero, as compiled code does: 0 * inf and 0 * NaN are 0."""
    return np.where(factor == 0, 0.0, derivative * factor)


def unbroadcast(array: Any, shape: Shape) -> Any:
    """Undo broadcasting, by summing over the axes that `shape` lacks or has with length 1."""
    extra = np.ndim(array) - len(shape)
    axes = [axis for axis in range(np.ndim(array)) if axis < extra or shape[axis - extra] == 1]
    return np.sum(array, axis=tuple(axes)).reshape(shape)
