"""What the adapters can wrap, behind one interface in NumPy and float64."""

import abc
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import types

from probad._typing import Args
from probad.autodiff.arguments import as_positional, leaves
from probad.autodiff.functions import TransformedFunction, Vjp, as_compiled
from probad.autodiff.operators import signature_of
from probad.autodiff.vectorized import Vectorized
from probad.engine import frame
from probad.interop._products import ActiveLeaves, Pushforward
from probad.modeling.model import LogDensity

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


class FunctionOperation(Operation):
    """Any function that probad can compile."""

    takes_tuples = True

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = getattr(function, "__name__", type(function).__name__)
        self.signature, self._function = signature_of(function), function
        self._compiled = as_compiled(function)
        self._products: dict[tuple[Shape, bool, int], TransformedFunction] = {}

    def ranks(self, args: Args) -> Any:
        given = [*map(frame.type_of, self._compiled._converted(args))]
        return _ranks(self._compiled._compile(given).kernel.result_type)

    def shapes(self, args: Args) -> list[Shape]:
        ranks = list(leaves(self.ranks(args)))
        return [*map(np.shape, self.value(args))] if any(ranks) else [()] * len(ranks)

    def value(self, args: Args) -> Leaves:
        return list(leaves(self._compiled._run(args)))

    def push_forward(self, args: Args, active: Shape, along: Directions) -> Leaves:
        return list(leaves(self._product(args, active, along, is_reverse=False)))

    def pull_back(self, args: Args, active: Shape, weights: Leaves, along: Directions) -> Leaves:
        result, product = self._product(args, active, [weights, *along], is_reverse=True)
        # Where a value is NaN so are its derivatives, even if it was a constant NaN.
        pairs = zip(leaves(result), weights, strict=True)
        if any((np.isnan(part) & (weight != 0)).any() for part, weight in pairs):
            return [leaf * math.nan for leaf in leaves(product)]
        return list(leaves(product))

    def _product(self, args: Args, active: Shape, vectors: Directions, is_reverse: bool) -> Any:
        """Compute a product by one sweep for each vector. Only the first can be in reverse."""
        key = active, is_reverse, len(vectors)
        if key not in self._products:
            product: TransformedFunction = ActiveLeaves(self._function, active)
            product = Vjp(product, 1, True) if is_reverse else Pushforward(product)
            self._products[key] = Pushforward(product) if len(vectors) == 2 else product
        given = list(leaves(args))
        variables = tuple(given[at] for at in active)
        return self._products[key]._run((variables, args, *map(tuple, vectors)))


def _ranks(typ: types.Type) -> Any:
    if not isinstance(typ, types.BaseTuple):
        return getattr(typ, "ndim", 0)
    return getattr(getattr(typ, "instance_class", None), "_make", tuple)(map(_ranks, typ))


class ElementwiseOperation(Operation):
    """A `@vectorize` function, which uses its own loops and device."""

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
            unbroadcast(_strong_product(partial, weights[0]), np.shape(args[at]))
            for at, partial in zip(active, partials, strict=True)
        ]

    def _contracted(self, args: Args, active: Shape, order: int, along: Directions) -> Any:
        """Return the partial derivatives on leading axes, contracted with each direction."""
        derivative = self._function.gradient if order == 1 else self._function.hessian
        partials = derivative(**{self._names[at]: True for at in active})(*args)
        partials = np.moveaxis(partials, range(-order, 0), range(order))
        for direction in along:
            partials = sum(_strong_product(*pair) for pair in zip(partials, direction, strict=True))
        return partials


class DensityOperation(Operation):
    """A bound `LogDensity`."""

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
        return [_strong_product(self._gradient(args, along[1:]), along[0][0]).sum()]

    def pull_back(self, args: Args, active: Shape, weights: Leaves, along: Directions) -> Leaves:
        return [_strong_product(self._gradient(args, along), weights[0])]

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


def operation_for(f: Any) -> Operation:
    if isinstance(f, LogDensity):
        return DensityOperation(f)
    if isinstance(f, Vectorized):
        return ElementwiseOperation(f)
    if not callable(f):
        raise TypeError(f"Only a function or a LogDensity can be wrapped, not {type(f).__name__}.")
    return FunctionOperation(getattr(f, "__probad_function__", f))


def _strong_product(derivative: Any, factor: Any) -> Any:
    """Multiply with a strong zero, as compiled code does: 0 * inf and 0 * NaN are 0."""
    return np.where(factor == 0, 0.0, derivative * factor)


def unbroadcast(array: Any, shape: Shape) -> Any:
    """Undo broadcasting, by summing over the axes that `shape` lacks or has with length 1."""
    extra = np.ndim(array) - len(shape)
    axes = [axis for axis in range(np.ndim(array)) if axis < extra or shape[axis - extra] == 1]
    return np.sum(array, axis=tuple(axes)).reshape(shape)
