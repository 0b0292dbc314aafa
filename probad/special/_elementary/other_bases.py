"""The functions exp2, log2, log10 and cbrt, without branches. Representable results are exact."""

import math

from probad.special._core import Primitive, jitable
from probad.special._core.coefficients import (
    EXP,
    LOG2_E_HEAD,
    LOG2_E_TAIL,
    LOG10_E_HEAD,
    LOG10_E_TAIL,
)
from probad.special._core.intrinsics import from_bits, multiply_add, polynomial, select, to_bits
from probad.special._elementary.exponential import (
    KEEP_26_BITS,
    LOG_2,
    exp,
    extended_log,
    log,
    power_of_two,
    with_log_limits,
)

_LOG_10 = math.log(10)


@Primitive
def exp2(x: float) -> float:
    x = select(x < -1076.0, -1076.0, select(x > 1025.0, 1025.0, x))
    k, first, second = power_of_two(x, 1.0)
    r = (x - k) * LOG_2
    return (1.0 + multiply_add(r * r, polynomial(r, EXP), r)) * first * second


@jitable
def _log_times(x: float, factor_head: float, factor_tail: float) -> float:
    head, tail = extended_log(x)
    small = multiply_add(head, factor_tail, tail * (factor_head + factor_tail))
    return with_log_limits(x, multiply_add(head, factor_head, small))


@Primitive
def log2(x: float) -> float:
    return _log_times(x, LOG2_E_HEAD, LOG2_E_TAIL)


@Primitive
def log10(x: float) -> float:
    return _log_times(x, LOG10_E_HEAD, LOG10_E_TAIL)


@Primitive
def cbrt(x: float) -> float:
    """Return the cube root, by one Halley step from a 26-bit estimate whose square is exact."""
    size = abs(x)
    guess = from_bits((to_bits(exp(log(size) / 3.0)) + (1 << 26)) & KEEP_26_BITS)
    other = size / (guess * guess)
    root = multiply_add(guess, (other - guess) / (2.0 * guess + other), guess)
    return select((size > 0.0) & (size < math.inf), math.copysign(root, x), x)


cbrt.differentiate(lambda x: (1 / 3) / (cbrt(x) * cbrt(x)))
exp2.differentiate(lambda x: LOG_2 * exp2(x))
log2.differentiate(lambda x: (1 / LOG_2) / x)
log10.differentiate(lambda x: (1 / _LOG_10) / x)
