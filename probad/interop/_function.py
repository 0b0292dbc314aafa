"""Any function that probad can compile, as an operation."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from probad._typing import Args
from probad.autodiff.arguments import leaves
from probad.autodiff.functions import TransformedFunction, as_compiled
from probad.autodiff.operators import signature_of
from probad.engine import frame
from probad.interop._operation import Directions, Leaves, Operation, Shape
from probad.interop._products import ActiveLeaves, Pullback, Pushforward


class FunctionOperation(Operation):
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
            product = Pullback(product) if is_reverse else Pushforward(product)
            self._products[key] = Pushforward(product) if len(vectors) == 2 else product
        given = list(leaves(args))
        variables = tuple(given[at] for at in active)
        return self._products[key]._run((variables, args, *map(tuple, vectors)))


def _ranks(typ: types.Type) -> Any:
    if not isinstance(typ, types.BaseTuple):
        return getattr(typ, "ndim", 0)
    return getattr(getattr(typ, "instance_class", None), "_make", tuple)(map(_ranks, typ))
