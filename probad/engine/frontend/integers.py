"""Integer arithmetic in the user's code, where Numba's is neither Python's nor NumPy's.

An int64 stands for Python's `int`, so a result that does not fit raises. Any other integer type is
one that the code has asked NumPy for, so arithmetic keeps that type and wraps around.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir as llvm
from numba import types
from numba.core import ir, utils
from numba.np.numpy_support import as_dtype, from_dtype

from probad._caching import cached_property
from probad.engine import symbols
from probad.engine.frontend import statements
from probad.engine.frontend.overloads import CallSite
from probad.engine.symbols import INACTIVE, PURE, WORD
from probad.special._core.intrinsics import intrinsic

TOO_LARGE = "this integer does not fit in 64 bits: use floats, or np.uint64 to wrap around"
BY_ZERO = "integer division or modulo by zero"
_SUM_OF_BOOLEANS = "True + True is True for NumPy's booleans: write a | b, or int(a) + int(b)"

_ARITHMETIC = {operator.add: "add", operator.sub: "sub", operator.mul: "mul"}
_DIVISIONS = (operator.floordiv, operator.mod)
_SHIFTS = (operator.lshift, operator.rshift)
# The low bits of their results depend only on the low bits of their operands.
_MODULAR = (*_ARITHMETIC, operator.and_, operator.or_, operator.xor)
_BINARY = (*_MODULAR, *_DIVISIONS, *_SHIFTS, operator.pow)
_IMMUTABLE = {
    in_place: utils.BINOPS_TO_OPERATORS[symbol.removesuffix("=")]
    for symbol, in_place in utils.INPLACE_BINOPS_TO_OPERATORS.items()
}


def numpy_result(function: Any, given: Sequence[types.Type]) -> types.Integer | None:
    """Return the type of an operator's result in NumPy 2, if it is an integer but no int64."""
    key = getattr(function, "typing_key", None)
    key = _IMMUTABLE.get(key, key)
    if key not in (*_BINARY, operator.neg, operator.invert):
        return None
    kinds = [typ.dtype if isinstance(typ, types.Array) else typ for typ in given]
    if not all(isinstance(kind, types.Integer) for kind in kinds):
        return None
    constants = [kind.literal_value for kind in kinds if isinstance(kind, types.Literal)]
    typed = [kind for kind in kinds if not isinstance(kind, types.Literal)]
    # Here an int64 scalar is taken for Python's int, which has no say in the type.
    if types.int64 in given and (
        types.uint64 in typed or (key in _SHIFTS and given[1] == types.int64)
    ):
        typed.remove(types.int64)
    if not typed or (dtype := np.result_type(*map(as_dtype, typed))).kind == "f":
        return None
    result = from_dtype(dtype)
    fits = all(result.minval <= value <= result.maxval for value in constants)
    return result if fits and result != types.int64 else None


class IntegerLowering:
    """The lowering of the operators on integer scalars in one function."""

    def __init__(self, lower: Any) -> None:
        self._lower, self._type_of = lower, lower.fndesc.typemap
        self._assignments = [each for _, each in statements.assignments(lower.func_ir)]

    def binary(self, result: types.Type, expression: ir.Expr, function: Any) -> llvm.Value | None:
        """Emit an operator's checks. Return its value, or None if Numba's own code is right."""
        lower, function = self._lower, _IMMUTABLE.get(function, function)
        context, builder, operands = lower.context, lower.builder, (expression.lhs, expression.rhs)
        given = [self._type_of[each.name] for each in operands]
        kind = lower.fndesc.calltypes[expression].return_type
        is_scalar = all(isinstance(typ, types.Integer | types.Boolean) for typ in given)
        if not (is_scalar and isinstance(kind, types.Integer) and function in _BINARY):
            return None
        wide = types.int64 if kind.signed else types.uint64
        pairs = zip(operands, given, strict=True)
        a, b = (context.cast(builder, lower.loadvar(var.name), typ, wide) for var, typ in pairs)
        call = CallSite(context, builder, wide(wide, wide), [a, b])
        if function in _DIVISIONS:
            call.raise_if(builder.icmp_signed("==", b, WORD(0)), ZeroDivisionError, BY_ZERO)
        is_count = function is operator.add and all(isinstance(t, types.Boolean) for t in given)
        if is_count and any(each.name in self._from_arrays for each in operands):
            are_true = builder.trunc(builder.and_(a, b), llvm.IntType(1))
            call.raise_if(are_true, ValueError, _SUM_OF_BOOLEANS)
        is_python = all(typ == types.int64 or _is_constant_or_boolean(typ) for typ in given)
        is_exact = is_python and id(expression) not in self._wrapping
        if is_exact:
            _check_range(call, function, given)
        if function in _SHIFTS:
            value = _shift(call, function, wide.signed)
        elif function in _ARITHMETIC and not is_exact:  # Numba's overflow would be undefined
            value = getattr(builder, _ARITHMETIC[function])(a, b)
        elif kind.bitwidth < 64:
            value = context.get_function(function, call.signature)(builder, [a, b])
        else:
            return None
        return context.cast(builder, context.cast(builder, value, wide, kind), kind, result)

    @cached_property
    def _wrapping(self) -> set[int]:
        """The ids of the expressions that may wrap around, as in a hash function."""
        names = self._masked() | self._derived(self._is_explicit)
        return {id(each.value) for each in self._assignments if each.target.name in names}

    @cached_property
    def _from_arrays(self) -> set[str]:
        """The variables that are NumPy's scalars in Python."""
        return self._derived(
            lambda value: (
                statements.operation(value) in ("getitem", "static_getitem")
                and isinstance(self._type_of[value.value.name], types.Array)
            )
        )

    def _is_explicit(self, value: Any) -> bool:
        """Detect `np.int64(n)`, or a global that is one and is large enough to be a multiplier."""
        if isinstance(value, ir.Global | ir.FreeVar):
            return isinstance(value.value, np.integer) and abs(int(value.value)) >> 31 > 0
        return self._cast_type(value) == types.int64

    def _cast_type(self, value: Any) -> types.Type | None:
        is_call = statements.operation(value) == "call"
        callee = self._type_of[value.func.name] if is_call else None
        return callee.instance_type if isinstance(callee, types.NumberClass) else None

    def _derived(self, is_source: Callable[[Any], bool]) -> set[str]:
        """Find the variables that operators compute from certain values."""
        found = {each.target.name for each in self._assignments if is_source(each.value)}
        while new := {
            each.target.name
            for each in self._assignments
            if each.target.name not in found
            and any(operand.name in found for operand in _operands(each.value))
        }:
            found |= new
        return found

    def _masked(self) -> set[str]:
        """Find the variables of which only the low bits are used, as in `(h * 31 + c) & 0xFFFF`."""
        found = {each.target.name for each in self._assignments}
        body = [each for block in self._lower.func_ir.blocks.values() for each in block.body]
        while used := found & {v.name for each in body for v in self._used_whole(each, found)}:
            found -= used
        return found

    def _used_whole(self, statement: ir.Stmt, masked: set[str]) -> list[ir.Var]:
        """List the variables whose high bits a statement needs."""
        if not isinstance(statement, ir.Assign):
            return statement.list_vars()
        value, is_masked = statement.value, statement.target.name in masked
        if isinstance(value, ir.Var):
            return [] if is_masked else [value]
        if not isinstance(value, ir.Expr) or isinstance(self._cast_type(value), types.Integer):
            return []
        if value.op in ("binop", "inplace_binop"):
            function = _IMMUTABLE.get(value.fn, value.fn)
            left, right = (
                getattr(self._type_of[v.name], "literal_value", -1) for v in _operands(value)
            )
            if function is operator.and_ and any(0 <= mask < 2**63 for mask in (left, right)):
                return []
            if function is operator.mod and 0 < right < 2**63 and not right & (right - 1):
                return []
            if is_masked and function in (*_MODULAR, operator.lshift):
                return [value.rhs] if function is operator.lshift else []
        return value.list_vars()


def _is_constant_or_boolean(typ: types.Type) -> bool:
    return isinstance(typ, types.Literal | types.Boolean)


def _operands(value: Any) -> list[ir.Var]:
    if statements.operation(value) in ("binop", "inplace_binop"):
        return [value.lhs, value.rhs]
    return [value] if isinstance(value, ir.Var) else []


def _check_range(call: CallSite, function: Any, given: Sequence[types.Type]) -> None:
    """Raise if an operator on Python's integers has a result that is no int64."""
    builder, (a, b) = call.builder, call.args
    is_huge = [getattr(typ, "literal_value", 0) >= 2**63 for typ in given]
    if any(is_huge):
        is_harmless = function in (operator.and_, *_DIVISIONS)
        other = b if is_huge[0] else a
        overflows = builder.icmp_signed("<" if is_harmless else "!=", other, WORD(0))
    elif function in _ARITHMETIC:
        overflows = _overflows(builder, _ARITHMETIC[function], a, b)
    elif function is operator.lshift:
        count = _at_most(builder, b, 63)
        changes = builder.icmp_signed("!=", builder.ashr(builder.shl(a, count), count), a)
        is_lost = builder.and_(
            builder.icmp_signed(">", b, count), builder.icmp_signed("!=", a, WORD(0))
        )
        overflows = builder.and_(
            builder.or_(changes, is_lost), builder.icmp_signed(">=", b, WORD(0))
        )
    elif function is operator.pow:
        overflows = power_overflows(call)
    else:
        return
    call.raise_if(overflows, OverflowError, TOO_LARGE)


def _overflows(builder: llvm.IRBuilder, name: str, a: llvm.Value, b: llvm.Value) -> llvm.Value:
    """Test by a marker, or LLVM would merge the test with the arithmetic before Enzyme sees it."""
    marker = f"probad.overflows.{name}"
    return symbols.call(builder, marker, llvm.IntType(1), [a, b], *PURE, INACTIVE)


def _checked(name: str) -> Any:
    """Make an operator on int64 that raises on overflow, for library code."""

    def operation(_typing_context: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            call = CallSite(context, builder, signature, args)
            call.raise_if(_overflows(builder, name, *args), OverflowError, TOO_LARGE)
            return getattr(builder, name)(*args)

        return types.int64(types.int64, types.int64), generate

    return intrinsic(operation)


checked_add, checked_multiply = _checked("add"), _checked("mul")


@intrinsic
def exact_count(_typing_context: Any, count: Any) -> Any:
    """Return a count that is a float, or raise if it is large enough to have been rounded."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_rounded = builder.fcmp_ordered(">=", args[0], symbols.DOUBLE(2.0**53))
        message = "this count is too large for its remainder to be known"
        CallSite(context, builder, signature, args).raise_if(is_rounded, OverflowError, message)
        return args[0]

    return types.float64(types.float64), generate


def power_overflows(call: CallSite) -> llvm.Value:
    """Compare the base with the largest that the exponent allows."""
    builder, (base, exponent) = call.builder, call.args
    table = llvm.ArrayType(WORD, 64)(_largest_bases())
    limits = call.context.insert_unique_const(builder.module, "largest_bases", table)
    limit = builder.load(builder.gep(limits, [WORD(0), _at_most(builder, exponent, 63)]))
    is_outside = builder.or_(
        builder.icmp_signed(">", base, limit), builder.icmp_signed("<", base, builder.neg(limit))
    )
    return builder.and_(is_outside, builder.icmp_signed(">", exponent, WORD(1)))


@functools.cache
def _largest_bases() -> list[int]:
    estimates = {power: int(2 ** (63 / power)) for power in range(2, 64)}
    return [1, 1, *(base - (base**power >= 2**63) for power, base in estimates.items())]


def _shift(call: CallSite, function: Any, is_signed: bool) -> llvm.Value:
    """Shift by any count. LLVM's result is undefined from 64 on."""
    builder, (a, b) = call.builder, call.args
    call.raise_if(builder.icmp_signed("<", b, WORD(0)), ValueError, "negative shift count")
    count = _at_most(builder, b, 63)
    if function is operator.rshift and is_signed:
        return builder.ashr(a, count)
    shifted = builder.shl(a, count) if function is operator.lshift else builder.lshr(a, count)
    return builder.select(builder.icmp_signed("==", count, b), shifted, WORD(0))


def _at_most(builder: llvm.IRBuilder, count: llvm.Value, limit: int) -> llvm.Value:
    return builder.select(builder.icmp_unsigned("<", count, WORD(limit)), count, WORD(limit))
