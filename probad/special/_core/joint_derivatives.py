"""Kernels that find a value and its derivatives in one pass, and so return a tuple."""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types

from probad.special._core.elementwise import jitable
from probad.special._core.intrinsics import intrinsic
from probad.special._core.primitive import Primitive, no_slope

Jet = tuple[float, ...]

_PURE = ("nounwind", "willreturn", "nofree", "nosync", "memory(none)")


@intrinsic
def entry_of(typing_context: Any, jet: Any, index: Any, arguments: Any) -> Any:
    """jet(*arguments)[index], for a function that could be the kernel of a primitive.

    In the engine the call stays a call, and is known to be pure. So all the entries that a
    Hessian takes from one jet share one evaluation, and one copy of its code.
    """
    signature = jet.get_call_type(typing_context, tuple(arguments), {})

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        implementation = context.get_function(jet, signature)
        values = [builder.extract_value(args[2], i) for i in range(len(arguments))]
        if hasattr(context, "call_primitive"):  # the engine's target
            result_type = context.get_value_type(signature.return_type)
            function_type = ir.FunctionType(result_type, [value.type for value in values])
            apart = ir.Function(
                builder.module, function_type, builder.module.get_unique_name("jet")
            )
            apart.linkage = "internal"
            set.update(apart.attributes, _PURE)  # llvmlite's `add` lacks the newer ones
            body = ir.IRBuilder(apart.append_basic_block())
            body.ret(implementation(body, apart.args))
            entries = builder.call(apart, values, attrs=("noinline",))
        else:
            entries = implementation(builder, values)

        result = builder.extract_value(entries, 0)
        for i in range(1, len(signature.return_type)):
            wanted = builder.fcmp_ordered("==", args[1], args[1].type(i))
            result = builder.select(wanted, builder.extract_value(entries, i), result)
        return result

    return types.float64(jet, types.float64, arguments), generate


@jitable
def position(row: float, column: float, size: float) -> float:
    """Where an entry lies in a jet: the value, the gradient, then the Hessian's upper triangle.

    The gradient is row −1, and the value is its column −1.
    """
    first, second = min(row, column), max(row, column)
    return 1.0 + size + second + 0.5 * first * (2.0 * size - 1.0 - first)


def differentiate_by_jet(
    function: Primitive, gradient: Primitive, hessian: Primitive, counts: int = 0
) -> None:
    """Set the rules of function(...), gradient(row, ...) and hessian(row, column, ...).

    The first `counts` arguments of the function are not differentiated, and have no column.
    """
    columns = [float(i) for i in range(len(function.partials) - counts)]
    zeros = [no_slope] * counts
    function.differentiate(*zeros, *(partial(gradient, column) for column in columns))
    gradient.differentiate(no_slope, *zeros, *(partial(hessian, column) for column in columns))
    hessian.differentiate(no_slope, no_slope, *[None] * len(function.partials))
