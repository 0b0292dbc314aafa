"""Run-time checks that Numba omits: on integer results, and on writing one array into another.

A 64-bit integer cannot always hold Python's result. And in `a += b`, `a[i] = b` and a ufunc's
`out`, Numba does not check that the shapes match, and reads entries that it has overwritten.
"""

import functools
import math
import operator

import numpy as np
from numba import TypingError, types

from probad._numba import NumpyRulesInplaceArrayOperator, cgutils, get_ufuncs
from probad.engine.frontend import integers
from probad.engine.frontend.overloads import CallSite, before_call
from probad.engine.symbols import WORD

_TOO_LARGE = "this float is too large for a 64-bit integer: np.floor and np.round keep it a float"


@before_call(operator.pow, operator.ipow, pow, np.power)
def _check_exponent(call: CallSite) -> None:
    """Raise for a negative power of an integer, since Numba rounds 2 ** -1 to 0."""
    given = call.signature.args
    if all(isinstance(typ, types.Integer) for typ in given) and given[1].signed:
        exponent = call.args[1]
        is_negative = call.builder.icmp_signed("<", exponent, exponent.type(0))
        message = "an integer to a negative integer power is no integer: write the base as a float"
        call.raise_if(is_negative, ValueError, message)


def _is_on_python_integers(call: CallSite) -> bool:
    given = [types.unliteral(typ) for typ in call.signature.args]
    return hasattr(call.builder, "user_line") and all(typ == types.int64 for typ in given)


@before_call(divmod)
def _check_divisor(call: CallSite) -> None:
    if _is_on_python_integers(call):
        is_zero = call.builder.icmp_signed("==", call.args[1], WORD(0))
        call.raise_if(is_zero, ZeroDivisionError, integers.BY_ZERO)


@before_call(pow)
def _check_power(call: CallSite) -> None:
    if _is_on_python_integers(call):
        call.raise_if(integers.power_overflows(call), OverflowError, integers.TOO_LARGE)


@before_call(int, round, math.floor, math.ceil, math.trunc)
def _check_range(call: CallSite) -> None:
    builder, signature = call.builder, call.signature
    # Only in the user's own code, since the special functions must never raise.
    is_rounding = hasattr(builder, "user_line") and isinstance(signature.return_type, types.Integer)
    if is_rounding and len(call.args) == 1 and isinstance(signature.args[0], types.Float):
        x = call.args[0]
        is_nan = builder.fcmp_unordered("uno", x, x)
        call.raise_if(is_nan, ValueError, "cannot convert float NaN to integer")
        for comparison, limit in ((">=", 2.0**63), ("<", -(2.0**63))):
            is_outside = builder.fcmp_ordered(comparison, x, x.type(limit))
            call.raise_if(is_outside, OverflowError, _TOO_LARGE)


def _before_ufunc(ufunc: np.ufunc, call: CallSite) -> None:
    for target in range(ufunc.nin, len(call.args)):
        for source in range(ufunc.nin):
            _prepare_source(call, source, target)


for _ufunc in get_ufuncs():
    before_call(_ufunc)(functools.partial(_before_ufunc, _ufunc))


@before_call(*NumpyRulesInplaceArrayOperator._op_map)
def _before_operator(call: CallSite) -> None:
    if isinstance(call.signature.args[0], types.Array):
        _prepare_source(call, 1, 0)


@before_call(operator.setitem)
def _before_assignment(call: CallSite) -> None:
    """Copy an overlapping source. Numba's test is right only if every index is a slice."""
    target, index, source = call.signature.args
    if isinstance(target, types.Array) and isinstance(source, types.Array):
        kinds = index if isinstance(index, types.BaseTuple) else [index]
        if not all(isinstance(kind, types.SliceType) for kind in kinds):
            _copy_if_shared(call, 2, 0)


def _prepare_source(call: CallSite, source: int, target: int) -> None:
    if not isinstance(call.signature.args[source], types.Array):
        return
    builder = call.builder
    given, wanted = (cgutils.unpack_tuple(builder, call.array(i).shape) for i in (source, target))
    if len(given) > len(wanted):
        raise TypingError("the result has more axes than the array that it is written into")
    for length, target_length in zip(reversed(given), reversed(wanted), strict=False):
        differs = builder.icmp_signed("!=", length, target_length)
        mismatch = builder.and_(differs, builder.icmp_signed("!=", length, length.type(1)))
        call.raise_if(mismatch, ValueError, "operands could not be broadcast to the output's shape")
    _copy_if_shared(call, source, target)


def _copy_if_shared(call: CallSite, source: int, target: int) -> None:
    builder, typ = call.builder, call.signature.args[source]
    shared = builder.icmp_unsigned("==", call.array(source).meminfo, call.array(target).meminfo)
    slot = cgutils.alloca_once_value(builder, call.args[source])
    with builder.if_then(shared, likely=False):
        copied = typ.copy(layout="F" if typ.layout == "F" else "C")
        copy = call.context.get_function("array.copy", copied(typ))
        builder.store(copy(builder, [call.args[source]]), slot)
    call.args[source] = builder.load(slot)
