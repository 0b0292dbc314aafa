"""Support for kernels that compute a value, gradient and Hessian together, as one tuple."""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types

from probad.special._core.elementwise import jitable
from probad.special._core.intrinsics import intrinsic
from probad.special._core.primitive import Primitive, zero_partial

# A value, its gradient, and the upper triangle of its Hessian by rows.
Derivatives = tuple[float, ...]

_PURE = ("nounwind", "willreturn", "nofree", "nosync", "memory(none)")


@intrinsic
def tuple_entry(typing_context: Any, kernel: Any, index: Any, arguments: Any) -> Any:
    """Return kernel(*arguments)[index]. The kernel must meet the conditions for a primitive.

    In the engine the call is marked pure and is not inlined. All the entries of a Hessian therefore
    share one evaluation of the kernel, and one copy of its code.
    """
    signature = kernel.get_call_type(typing_context, tuple(arguments), {})

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        implementation = context.get_function(kernel, signature)
        values = [builder.extract_value(args[2], i) for i in range(len(arguments))]
        if hasattr(context, "call_primitive"):  # the engine's target
            result_type = context.get_value_type(signature.return_type)
            function_type = ir.FunctionType(result_type, [value.type for value in values])
            outlined = ir.Function(
                builder.module, function_type, builder.module.get_unique_name("derivatives")
            )
            outlined.linkage = "internal"
            set.update(outlined.attributes, _PURE)  # llvmlite's `add` lacks the newer ones
            body = ir.IRBuilder(outlined.append_basic_block())
            body.ret(implementation(body, outlined.args))
            entries = builder.call(outlined, values, attrs=("noinline",))
        else:
            entries = implementation(builder, values)

        result = builder.extract_value(entries, 0)
        for i in range(1, len(signature.return_type)):
            wanted = builder.fcmp_ordered("==", args[1], args[1].type(i))
            result = builder.select(wanted, builder.extract_value(entries, i), result)
        return result

    return types.float64(kernel, types.float64, arguments), generate


@jitable
def packed_index(row: float, column: float, size: float) -> float:
    """Return the index in `Derivatives` of a Hessian entry, for `size` variables.

    The gradient is row −1, and the value is its column −1.
    """
    first, second = min(row, column), max(row, column)
    return 1.0 + size + second + 0.5 * first * (2.0 * size - 1.0 - first)


def differentiate_jointly(
    function: Primitive, gradient: Primitive, hessian: Primitive, counts: int = 0
) -> None:
    """Set the rules of function(...), gradient(row, ...) and hessian(row, column, ...).

    The first `counts` arguments of the function are not differentiated, and have no column.
    """
    columns = [float(i) for i in range(len(function.partials) - counts)]
    zeros = [zero_partial] * counts
    function.differentiate(*zeros, *(partial(gradient, column) for column in columns))
    gradient.differentiate(zero_partial, *zeros, *(partial(hessian, column) for column in columns))
    hessian.differentiate(zero_partial, zero_partial, *[None] * len(function.partials))
