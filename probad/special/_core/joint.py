"""Support for kernels that compute a value, gradient and Hessian together, as one tuple."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types

from probad._caching import cached_property
from probad.special._core.elementwise import JIT_OPTIONS, jitable
from probad.special._core.intrinsics import intrinsic
from probad.special._core.primitive import PURE, Partial, Primitive, zero_partial

# A value, its gradient, and the upper triangle of its Hessian by rows.
Derivatives = tuple[float, ...]
# The entries (i, j, k) with i ≤ j ≤ k, ordered by k, then by j, then by i.
ThirdDerivatives = tuple[float, ...]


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
            set.update(outlined.attributes, PURE)  # llvmlite's `add` lacks the newer ones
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
def _packed_index(row: float, column: float, size: float) -> float:
    """Return the index in `Derivatives` of a Hessian entry, for `size` variables.

    The gradient is row −1, and the value is its column −1.
    """
    first, second = min(row, column), max(row, column)
    return 1.0 + size + second + 0.5 * first * (2.0 * size - 1.0 - first)


@jitable
def _third_index(i: float, j: float, k: float) -> float:
    """Return the index in `ThirdDerivatives` of an entry, whose axes may be in any order."""
    low, high = min(i, j, k), max(i, j, k)
    middle = i + j + k - low - high
    return low + middle * (middle + 1.0) / 2.0 + high * (high + 1.0) * (high + 2.0) / 6.0


class _VariadicPrimitive(Primitive):
    """A primitive whose kernel takes `*args`, so that its name and arguments are given apart."""

    def __init__(self, kernel: Callable[..., float], name: str, arguments: list[str]) -> None:
        kernel.__name__ = kernel.__qualname__ = name
        super().__init__(kernel)
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        self.signature = inspect.Signature([inspect.Parameter(each, kind) for each in arguments])
        self.partials = (None,) * len(arguments)

    @cached_property
    def _ufunc(self) -> Any:
        return np.vectorize(numba.njit(**JIT_OPTIONS)(self.kernel), [float])

    def _call_kernel(self, context: Any, builder: Any, typed: Any, args: Any) -> Any:
        packed = context.make_tuple(builder, typed.args[0], args)
        return super()._call_kernel(context, builder, typed, [packed])


def joint_primitive(
    stem: str, counts: int = 0, third: Callable[..., ThirdDerivatives] | None = None
) -> Callable[[Callable[..., Derivatives]], Primitive]:
    """Turn a kernel that returns `Derivatives` into a primitive that returns their value.

    The other entries become its rules. The first `counts` arguments are not differentiated, and
    have no entries. `third` is a jitable kernel with the same arguments, which is compiled only for
    third derivatives. The error for a higher derivative shows the name `second_derivative_of_STEM`
    or `third_derivative_of_STEM`, so `stem` should mean something to a user.
    """

    def decorate(kernel: Callable[..., Derivatives]) -> Primitive:
        derivatives, names = jitable(kernel), list(inspect.signature(kernel).parameters)
        size = len(names) - counts

        def entry(*args: float) -> float:
            return tuple_entry(derivatives, _packed_index(args[0], args[1], float(size)), args[2:])

        hessian = _VariadicPrimitive(
            entry, f"second_derivative_of_{stem}", ["row", "column", *names]
        )
        gradient = _VariadicPrimitive(
            lambda *args: hessian(args[0], -1.0, *args[1:]), f"_{stem}_gradient", ["row", *names]
        )
        value = _VariadicPrimitive(lambda *args: hessian(-1.0, -1.0, *args), kernel.__name__, names)

        columns, zeros = [float(i) for i in range(size)], [zero_partial] * counts
        value.differentiate(*zeros, *(partial(gradient, column) for column in columns))
        gradient.differentiate(zero_partial, *zeros, *(partial(hessian, each) for each in columns))
        rules: list[Partial | None] = [None] * size
        if third:
            entries = _third_primitive(third, stem, names)
            rules = [partial(entries, column) for column in columns]
        hessian.differentiate(zero_partial, zero_partial, *zeros, *rules)
        return value

    return decorate


def _third_primitive(
    kernel: Callable[..., ThirdDerivatives], stem: str, names: list[str]
) -> Primitive:
    def entry(*args: float) -> float:
        return tuple_entry(kernel, _third_index(args[0], args[1], args[2]), args[3:])

    third = _VariadicPrimitive(
        entry, f"third_derivative_of_{stem}", ["row", "column", "layer", *names]
    )
    third.differentiate(*[zero_partial] * 3, *[None] * len(names))
    return third
