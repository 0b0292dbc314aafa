"""What the adapters need from the thing that they wrap, all in NumPy and float64."""

import abc
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

Args = tuple[Any, ...]
Shape = tuple[int, ...]
Leaves = Sequence[Any]  # numbers and arrays, in order, with no nesting


class Operation(abc.ABC):
    """`active` gives positions among the leaves of `args`. A direction has an entry for each."""

    name: str
    signature: inspect.Signature | None
    highest_order = 2
    takes_tuples = False  # or else a tuple is an array, as in NumPy
    broadcasts = False  # whether each entry of the result comes from one entry of each argument

    @abc.abstractmethod
    def ranks(self, args: Args) -> Any:
        """The result with each leaf's number of axes in its place, from the arguments' types."""

    @abc.abstractmethod
    def shapes(self, args: Args) -> list[Shape]:
        """Those of the result's leaves. The arguments may be stand-ins of the right shapes."""

    @abc.abstractmethod
    def value(self, args: Args) -> Leaves:
        """The leaves of the result."""

    @abc.abstractmethod
    def push(self, args: Args, active: Shape, directions: Sequence[Leaves]) -> Leaves:
        """The result's derivative along one direction, or its second derivative along two."""

    @abc.abstractmethod
    def pull(
        self, args: Args, active: Shape, weights: Leaves, directions: Sequence[Leaves]
    ) -> Leaves:
        """The gradient of a weighted sum of the result, or its derivative along a direction."""


def scaled(derivative: Any, factor: Any) -> Any:
    """As in compiled code, zero is strong: it cancels a derivative that is infinite or NaN."""
    return np.where(factor == 0, 0.0, derivative * factor)


def summed_to(array: Any, shape: Shape) -> Any:
    """Undo broadcasting: add up along the axes that `shape` lacks, or has with length 1."""
    extra = np.ndim(array) - len(shape)
    axes = [axis for axis in range(np.ndim(array)) if axis < extra or shape[axis - extra] == 1]
    return np.sum(array, axis=tuple(axes)).reshape(shape)
