"""Primitives: functions that are differentiated by a custom rule, and not through their code.

The engine reads the registry `PRIMITIVES`.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from probad._numba import cgutils
from probad.special._core.elementwise import Elementwise
from probad.special._core.intrinsics import intrinsic

Partial = Callable[..., Any]

PRIMITIVES: dict[str, "Primitive"] = {}
PURE = ("nounwind", "willreturn", "nofree", "nosync", "memory(none)")  # in LLVM's terms


class Primitive(Elementwise):
    """A function of floats, registered with rules for its first partial derivatives.

    The kernel must be pure, must not raise or allocate, and must end quickly for any input, NaN and
    infinity included: the optimiser may run it ahead of the branch that guards it. With
    `is_instruction`, the engine uses LLVM's intrinsic of the same name instead of the kernel. With
    `is_flat`, all its derivatives are zero.
    """

    def __init__(
        self, kernel: Callable[..., float], *, is_instruction: bool = False, is_flat: bool = False
    ) -> None:
        super().__init__(kernel)
        self.name = kernel.__name__
        self.is_instruction, self.is_flat = is_instruction, is_flat
        self.partials: tuple[Partial | None, ...] = (None,) * len(self.signature.parameters)
        if PRIMITIVES.setdefault(self.name, self) is not self:
            raise ValueError(f"there is already a primitive named {self.name}")

    def differentiate(self, *partials: Partial | None) -> None:
        """Set one partial derivative per argument, or None where differentiating is an error.

        A partial takes all the arguments and combines them with + - * /, numbers and other
        primitives, without branches. Higher derivatives follow from the rules of its parts.
        In its own products zero is strong: 0 * inf and 0 * NaN are 0.
        """
        if len(partials) != len(self.partials):
            raise ValueError(f"{self.name} needs {len(self.partials)} partials")
        self.partials = partials

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        for arg in args:
            if hasattr(arg, "apply_primitive"):  # the engine is tracing a partial
                return arg.apply_primitive(self, args)
        return super().__call__(*args, **kwargs)

    def __reduce__(self) -> tuple[Callable[[str], "Primitive"], tuple[str]]:
        return _by_name, (self.name,)

    def _scalar_signature(self, typing_context: Any, scalars: list[types.Type]) -> Any:
        return types.float64(*scalars)

    def _call_scalar(self, context: Any, builder: Any, scalar_signature: Any, args: Any) -> Any:
        if hasattr(context, "call_primitive"):  # the engine's target
            return context.call_primitive(builder, self.name, args)
        typed = super()._scalar_signature(context.typing_context, list(scalar_signature.args))
        return self._call_kernel(context, builder, typed, args)

    def _call_kernel(self, context: Any, builder: Any, typed: Any, args: Any) -> Any:
        return super()._call_scalar(context, builder, typed, args)


@intrinsic
def rare_call(_typing_context: Any, condition: Any, primitive: Any, x: Any, otherwise: Any) -> Any:
    """In a primitive's kernel, return primitive(x) if a condition holds, or else another float.

    A loop around it is still vectorised, and makes the call only for the lanes that need it.
    """
    callee, double = primitive.function, types.float64

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        result = cgutils.alloca_once_value(builder, args[3])
        with builder.if_then(args[0], likely=False):
            if hasattr(context, "call_primitive"):  # the engine's target
                value = _call_by_lane(builder, f"probad.value.{callee.name}", args[2])
            else:
                value = callee._call_scalar(context, builder, double(double), [args[2]])
            builder.store(value, result)
        return builder.load(result)

    return double(types.boolean, primitive, double, double), generate


def _call_by_lane(builder: ir.IRBuilder, symbol: str, x: ir.Value) -> ir.Value:
    """Emit a call that LLVM's vectoriser repeats for each lane, behind that lane's condition.

    It does so only for a function that has a masked vector variant, but not of the width needed.
    So the call names one of three lanes, a width that is never used.
    """
    callee = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(x.type, [x.type]), symbol
    )
    call = builder.call(callee, [x])
    variant = f'"vector-function-abi-variant"="_ZGV_LLVM_M3v_{symbol}({symbol})"'
    set.update(call.attributes, (*PURE, "noinline", "cold", variant))  # llvmlite's `add` lacks most
    return call


def zero_partial(*_: float) -> float:
    """Return 0, the partial derivative in an argument that is a count or a flag."""
    return 0.0


def _by_name(name: str) -> Primitive:
    return PRIMITIVES[name]
