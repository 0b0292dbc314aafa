"""Checks that raise where a 64-bit integer cannot hold Python's result."""

import math
import operator

import numpy as np
from numba import types

from probad.engine.frontend.overloads import CallSite, before_call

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
