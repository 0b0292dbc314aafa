"""Executable products with vectors, in any choice of the leaves of a function's arguments.

`jvp` and `vjp` treat an argument as a whole, but a tuple can hold a tensor beside an index. So each
function here is called on `(variables, args, *vectors)`, and is differentiated in the first alone.
"""

import itertools
from typing import Any

from llvmlite import ir
from numba import types

from probad.autodiff import checks, operators
from probad.autodiff.arguments import map_leaves
from probad.autodiff.executable import Args
from probad.autodiff.functions import TransformedFunction
from probad.autodiff.linearisation import CallTypes, Linearisation
from probad.autodiff.operators import Types, Values
from probad.autodiff.trees import Trees
from probad.engine.codegen.callee import Callee, type_of_function


class InVariables(TransformedFunction):
    """`function(*args)`, with the variables in place of the active leaves."""

    def __init__(self, function: Any, active: tuple[int, ...]) -> None:
        super().__init__(function)
        self._active = active

    def __probad_source__(self) -> object:
        return self._function, self._active

    def _operator(self) -> operators.Operator:
        return _Substitution(self._function, self._active)

    def _replay(self, args: Args) -> None:
        super()._replay(args[1])

    def _run(self, args: Args) -> Any:
        """For the self-check, which needs no more machine code than the function's own."""
        variables, places = dict(zip(self._active, args[0], strict=True)), itertools.count()
        return self._evaluate(map_leaves(lambda leaf: variables.get(next(places), leaf), args[1]))


class Pushed(TransformedFunction):
    """A function's derivative along its last argument, a direction."""

    def _operator(self) -> operators.Operator:
        return _Push(self._function)

    def _replay(self, args: Args) -> None:
        super()._replay(args[:-1])

    def _check(self, args: Args, result: Any) -> None:
        tangents = args[-1], *[None] * (len(args) - 2)
        checks.tangent(self._function, self._evaluate, args[:-1], tangents, result)


class Pulled(TransformedFunction):
    """A function's value, and the gradient of its sum with the last argument as weights."""

    def _operator(self) -> operators.Operator:
        return _Pull(self._function)

    def _replay(self, args: Args) -> None:
        super()._replay(args[:-1])

    def _check(self, args: Args, result: Any) -> None:
        def evaluate(moved: Args) -> Any:
            return self._evaluate((*moved, *args[1:-1]))

        checks.cotangent(self._function, evaluate, args[:1], args[-1], result[1])


class _Substitution(operators.Operator):
    def _callee(self, typing_context: Any, given: Types) -> Callee:
        function = type_of_function(typing_context, self.settings[0])
        return Callee(typing_context, function, list(given[1]))

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        return self._callee(typing_context, given).result_type

    def emit(self, trees: Trees, given: Types, args: Values) -> ir.Value:
        variables = dict(zip(self.settings[1], trees.items(given[0], args[0]), strict=True))
        leaves = [
            variables.get(at, x) for at, (_, x) in enumerate(trees._leaves(given[1], args[1]))
        ]
        changed = trees.items(given[1], trees.build(given[1], iter(leaves)))
        callee = self._callee(trees.context.typing_context, given)
        return callee.call(trees.context, trees.builder, changed)


class _Sweep(operators._Product):
    def _call(self, typing_context: Any, given: Types) -> CallTypes:
        function = type_of_function(typing_context, self._function)
        return CallTypes(typing_context, function, given[:-1], [0])

    def _linearised(self, trees: Trees, given: Types, args: Values) -> Linearisation:
        return Linearisation(trees, self._call(trees.context.typing_context, given), args[:-1])


class _Push(_Sweep):
    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        call = self._call(typing_context, given)
        self._require_like(given[-1], call.input_type)
        return call.output_type

    def emit(self, trees: Trees, given: Types, args: Values) -> ir.Value:
        linear = self._linearised(trees, given, args)
        return linear.push_forward(self._vector(trees, given[-1], args[-1], linear.inputs))


class _Pull(_Sweep):
    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        call = self._call(typing_context, given)
        self._require_like(given[-1], call.output_type)
        return types.Tuple([call.output_type, call.input_type])

    def emit(self, trees: Trees, given: Types, args: Values) -> ir.Value:
        linear = self._linearised(trees, given, args)
        product = linear.pull_back(self._vector(trees, given[-1], args[-1], linear.outputs))
        pair = self.result_type(trees.context.typing_context, given)
        return trees.context.make_tuple(trees.builder, pair, [linear.value(), product])
