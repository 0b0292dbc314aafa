"""Transforms that give Jacobian products in any subset of the leaves of a function's arguments.

`jvp` and `vjp` treat an argument as a whole, but a tuple can hold a tensor beside an index. So each
function here is called on `(variables, args, *vectors)`, and is differentiated in the first alone.
"""

import itertools
from typing import Any

from numba import types

from probad._typing import Args
from probad.autodiff import checks
from probad.autodiff.arguments import map_leaves
from probad.autodiff.functions import TransformedFunction
from probad.autodiff.linearisation import CallTypes, Linearisation, require_same_ranks
from probad.autodiff.operators import Operator, Types, Values
from probad.autodiff.trees import Trees
from probad.engine import frame
from probad.engine.codegen.callee import Callee


class _ActiveLeavesOperator(Operator):
    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        return Callee(typing_context, self._function, list(given[1])).result_type

    def emit(self, trees: Trees, given: Types, args: Values) -> Any:
        variables = dict(zip(self.settings[1], trees.items(given[0], args[0]), strict=True))
        originals = frame.flatten(trees.builder, given[1], args[1])
        leaves = (variables.get(at, leaf) for at, (_, leaf) in enumerate(originals))
        replaced = trees.items(given[1], trees.build(given[1], leaves))
        callee = Callee(trees.context.typing_context, self._function, list(given[1]))
        return callee.call(trees.context, trees.builder, replaced)


class ActiveLeaves(TransformedFunction):
    """`function(*args)`, with the variables in place of the leaves at the given positions."""

    _operator_class, _primals = _ActiveLeavesOperator, 1

    def _run(self, args: Args) -> Any:
        """Evaluate for the self-check, with no more machine code than the function's own."""
        variables, places = dict(zip(self._settings[0], args[0], strict=True)), itertools.count()
        return self._evaluate(map_leaves(lambda leaf: variables.get(next(places), leaf), args[1]))


class _PushforwardOperator(Operator):
    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        call = CallTypes(typing_context, self._function, given[:-1], [0])
        require_same_ranks(given[-1], call.input_type)
        return call.output_type

    def emit(self, trees: Trees, given: Types, args: Values) -> Any:
        call = CallTypes(trees.context.typing_context, self._function, given[:-1], [0])
        return Linearisation(trees, call, args[:-1]).push_forward(given[-1], args[-1])


class Pushforward(TransformedFunction):
    """A function's derivative along a direction, which is the last argument."""

    _operator_class, _primals = _PushforwardOperator, slice(-1)

    def _check(self, args: Args, result: Any) -> bool:
        tangents = args[-1], *[None] * (len(args) - 2)
        return checks.tangent(self._subject, args[:-1], tangents, result)
