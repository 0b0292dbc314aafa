"""LLVM instructions that Numba lacks, for branch-free kernels that vectorise."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic as _intrinsic

# Numba drops the typing context from the signature, which a type checker cannot know.
intrinsic: Any = _intrinsic

_DOUBLE = ir.DoubleType()


@intrinsic
def to_bits(_typing_context: Any, x: Any) -> Any:
    """Reinterpret a float as an int64."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.IntType(64))

    return types.int64(types.float64), generate


@intrinsic
def from_bits(_typing_context: Any, bits: Any) -> Any:
    """Reinterpret an int64 as a float."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], _DOUBLE)

    return types.float64(types.int64), generate


@intrinsic
def select(_typing_context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose between two floats without a branch. Both are evaluated."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.select(*args)

    return types.float64(types.boolean, types.float64, types.float64), generate


@intrinsic
def multiply_add(_typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a × b + c, fused where the processor can. Callers must be accurate either way."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return _multiply_add(builder, *args)

    return types.float64(types.float64, types.float64, types.float64), generate


@intrinsic
def accumulate(_typing_context: Any, total: Any, term: Any) -> Any:
    """Return total + term, and allow the compiler to reassociate the sum."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.fadd(*args, flags=("reassoc",))

    return types.float64(types.float64, types.float64), generate


@intrinsic
def polynomial(_typing_context: Any, x: Any, coefficients: Any) -> Any:
    """Evaluate a polynomial, given a tuple of its coefficients in ascending powers.

    Estrin's scheme has a shorter dependency chain than Horner's.
    """

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        power = args[0]
        terms = [builder.extract_value(args[1], i) for i in range(len(coefficients))]
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            unpaired = terms[-1:] if len(terms) % 2 else []
            terms = [_multiply_add(builder, odd, power, even) for even, odd in pairs] + unpaired
            power = builder.fmul(power, power)
        return terms[0]

    return types.float64(types.float64, coefficients), generate


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    function_type = ir.FunctionType(_DOUBLE, [_DOUBLE] * 3)
    function = builder.module.declare_intrinsic("llvm.fmuladd", [_DOUBLE], function_type)
    return builder.call(function, [a, b, c])
