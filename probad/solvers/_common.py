"""The conversions and the report of a failure that all solvers share."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import TypingError, types

from probad.autodiff.trees import Trees, float_type
from probad.engine.codegen.builtins import Builtin, Types, Values
from probad.engine.frontend.overloads import reimplement
from probad.engine.rules.expansions import as_constant, is_for_gpu
from probad.engine.runtime import solver_failures
from probad.engine.runtime.pointers import words_at
from probad.engine.symbols import WORD


class _Flattened(Builtin):
    """A new vector of the numbers in a number, an array or a tuple."""

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        return float_type(1)

    def emit(self, context: Any, builder: ir.IRBuilder, given: Types, args: Values) -> ir.Value:
        trees = Trees(context, builder)
        size = trees.layout(given[0], args[0]).size
        trees.write(given[0], args[0], vector := trees.allocate(size))
        return trees.leaf([size], vector)


_flattened = _Flattened()


@reimplement()
def as_vector(value: Any) -> Any:
    """Convert a number, an array, a tuple or a list to a vector of floats, perhaps the same one."""
    if isinstance(getattr(value, "dtype", value), types.Complex):
        raise TypingError("a solver takes real numbers: split the real and imaginary parts")
    if isinstance(value, types.Array) and (value.dtype, value.ndim, value.layout) == (
        types.float64,
        1,
        "C",
    ):
        return lambda value: value
    if isinstance(value, types.List):
        return lambda value: _flattened(np.array(value))
    return lambda value: _flattened(value)


@reimplement()
def as_number(value: Any) -> Any:
    if not isinstance(types.unliteral(value), types.Float | types.Integer | types.Boolean):
        raise TypingError("the function and the limits of root and quad must give one real number")
    return lambda value: float(value)


@reimplement()
def as_arguments(args: Any) -> Any:
    """Return `args` as a tuple. As in SciPy, anything else is the only argument."""
    if args == () or isinstance(args, types.BaseTuple):
        return lambda args: args
    return (lambda args: ()) if args == types.none else lambda args: (args,)


class _CountsAddress(Builtin):
    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        return types.int64

    def emit(self, context: Any, builder: ir.IRBuilder, given: Types, args: Values) -> ir.Value:
        module, name = builder.module, solver_failures.SYMBOL
        return builder.ptrtoint(
            module.globals.get(name) or ir.GlobalVariable(module, WORD, name), WORD
        )


_counts_address = _CountsAddress()


def report(failure: Any) -> None:
    """Count a failure, so that Python can explain its NaN."""
    if not is_for_gpu():
        as_constant(_count, failure.value)


def _count(failure: int) -> None:
    words_at(_counts_address())[failure] += 1
