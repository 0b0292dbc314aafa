"""The functions exp, expm1, log, log1p and pow, without branches, tables or integer conversions.

Any of those would keep a loop from vectorising on some processor. Each function is within
2 ulp of the true value, with or without a fused multiply-add.
"""

import math
import struct
import sys

from probad.special._core import Primitive, jitable
from probad.special._core.coefficients import (
    EXP,
    EXTENDED_LOG,
    LOG,
    LOG2_HEAD,
    LOG2_TAIL,
    TWO_THIRDS_HEAD,
    TWO_THIRDS_TAIL,
)
from probad.special._core.intrinsics import from_bits, multiply_add, polynomial, select, to_bits


def _bits_of(x: float) -> int:
    return struct.unpack("q", struct.pack("d", x))[0]


LOG_2, LOG_HALF, LOG_PI = math.log(2), math.log(0.5), math.log(math.pi)
SQRT_2 = math.sqrt(2)
LOG_LARGEST = math.log(sys.float_info.max)

_BIAS = 1023
_MANTISSA_MASK = (1 << 52) - 1
_SMALLEST_NORMAL = sys.float_info.min
_LOG2_E = 1 / LOG_2

# Floats from 2⁵² to 2⁵³ are one apart. So adding 2⁵² rounds to an integer, which can then be
# read from the low bits, and the other way round.
_INTEGER_SPACING = 2.0**52
_INTEGER_SPACING_BITS = _bits_of(_INTEGER_SPACING)
_EXPONENT_ROUNDER = 1.5 * _INTEGER_SPACING + 2 * _BIAS

# Adding this to a float's bits carries into the exponent when the mantissa reaches √2.
_SQRT_HALF_BITS = _bits_of(math.sqrt(0.5))
_CARRY_AT_SQRT2 = _bits_of(1.0) - _SQRT_HALF_BITS

_KEEP_15_BITS = -1 << 38
KEEP_26_BITS = -1 << 27

# Below this, expm1(x) and log1p(x) round to x.
_NEGLIGIBLE = 2.0**-54


@jitable
def high_part(x: float) -> float:
    """Truncate x to 26 significant bits, so that the product of two such numbers is exact."""
    return from_bits(to_bits(x) & KEEP_26_BITS)


@jitable
def power_of_two(x: float, scale: float) -> tuple[float, float, float]:
    """Return the integer k nearest to x × scale, and 2ᵏ as two factors.

    A single factor would leave the normal range before exp(x) reaches 0 or inf.
    """
    rounded = multiply_add(x, scale, _EXPONENT_ROUNDER)
    exponents = to_bits(rounded)
    first = (exponents >> 1) << 52
    return rounded - _EXPONENT_ROUNDER, from_bits(first), from_bits((exponents << 52) - first)


@jitable
def _reduce_exp(x: float) -> tuple[float, float, float, float]:
    """Reduce x exactly to head + k LOG2_HEAD, with |head| ≲ log(2)/2. Return head, k and 2ᵏ."""
    x = select(x < -746.0, -746.0, x)
    x = select(x > 710.0, 710.0, x)
    k, first, second = power_of_two(x, _LOG2_E)
    return multiply_add(k, -LOG2_HEAD, x), k, first, second


@Primitive
def exp(x: float) -> float:
    """Return the exponential function."""
    head, k, first, second = _reduce_exp(x)
    r = multiply_add(k, -LOG2_TAIL, head)
    return (1.0 + multiply_add(r * r, polynomial(r, EXP), r)) * first * second


@Primitive
def expm1(x: float) -> float:
    """Return exp(x) − 1, accurate near 0."""
    head, k, first, second = _reduce_exp(x)
    r = multiply_add(k, -LOG2_TAIL, head)
    rest = multiply_add(r * r, polynomial(r, EXP), k * -LOG2_TAIL)
    half = 0.5 * first * second  # 2ᵏ itself may overflow
    halved = multiply_add(half, rest, multiply_add(half, head, half - 0.5))
    return select(abs(x) < _NEGLIGIBLE, x, 2.0 * halved)


@jitable
def reduce_log(x: float) -> tuple[float, float]:
    """Write a positive finite x as m 2ᵏ with √½ ≤ m < √2, and return m and k."""
    subnormal = x < _SMALLEST_NORMAL
    bits = to_bits(select(subnormal, x * 2.0**54, x)) + _CARRY_AT_SQRT2
    exponent = from_bits((bits >> 52) & 0xFFF | _INTEGER_SPACING_BITS)
    offset = select(subnormal, _INTEGER_SPACING + _BIAS + 54, _INTEGER_SPACING + _BIAS)
    return from_bits((bits & _MANTISSA_MASK) + _SQRT_HALF_BITS), exponent - offset


@jitable
def with_log_limits(x: float, ordinary: float) -> float:
    """Return `ordinary` where x is positive and finite, and log(x) elsewhere."""
    return select(x > 0.0, select(x < math.inf, ordinary, x), select(x == 0.0, -math.inf, math.nan))


@jitable
def _log_of_reduced(f: float, k: float) -> float:
    """Return log((1 + f) 2ᵏ). With s = f/(2 + f), the leading term 2s is f − sf, and f is exact."""
    s = f / (2.0 + f)
    z = s * s
    rest = multiply_add(s, multiply_add(z, polynomial(z, LOG), -f), k * LOG2_TAIL)
    return multiply_add(k, LOG2_HEAD, f) + rest


@Primitive
def log(x: float) -> float:
    """Return the natural logarithm."""
    m, k = reduce_log(x)
    return with_log_limits(x, _log_of_reduced(m - 1.0, k))


@Primitive
def log1p(x: float) -> float:
    """Return log(1 + x), accurate near 0."""
    total = 1.0 + x
    exponent = ((to_bits(total) + _CARRY_AT_SQRT2) >> 52) & 0xFFF
    k = from_bits(exponent | _INTEGER_SPACING_BITS) - (_INTEGER_SPACING + _BIAS)
    # f = (1 + x)/2ᵏ − 1 comes from x, not from the rounded total. 4/2ᵏ is normal for every k.
    scale = from_bits((2 * _BIAS + 2 - exponent) << 52)
    f = multiply_add(0.25 * x, scale, multiply_add(0.25, scale, -1.0))
    return select(abs(x) < _NEGLIGIBLE, x, with_log_limits(total, _log_of_reduced(f, k)))


@jitable
def extended_log(x: float) -> tuple[float, float]:
    """Return log(x) to about 64 bits, as a head of 26 bits and a tail.

    The factors of the leading terms are truncated, so that their products are exact.
    """
    m, k = reduce_log(x)
    f = m - 1.0
    inverse = 1.0 / (m + 1.0)
    s_head = from_bits(to_bits(f * inverse) & _KEEP_15_BITS)
    f_head = high_part(f)
    residual = multiply_add(-s_head, f_head, multiply_add(-2.0, s_head, f))
    s_tail = multiply_add(-s_head, f - f_head, residual) * inverse
    s = s_head + s_tail
    z = s * s

    cube_head = s_head * s_head * s_head
    cube_tail = s_tail * multiply_add(s_head, s + s_head, z)
    small = multiply_add(2.0, s_tail, k * LOG2_TAIL)
    small = multiply_add(TWO_THIRDS_TAIL, cube_head, multiply_add(2.0 / 3.0, cube_tail, small))
    small = multiply_add(z * z * s, polynomial(z, EXTENDED_LOG), small)

    leading = multiply_add(TWO_THIRDS_HEAD, cube_head, multiply_add(2.0, s_head, k * LOG2_HEAD))
    head = high_part(leading + small)
    left_over = multiply_add(2.0, s_head, k * LOG2_HEAD - head)
    return with_log_limits(x, head), multiply_add(TWO_THIRDS_HEAD, cube_head, left_over) + small


@jitable
def nearest_integer(x: float) -> float:
    """Round an x ≥ 0, with ties to even."""
    return select(x < _INTEGER_SPACING, (x + _INTEGER_SPACING) - _INTEGER_SPACING, x)


@Primitive
def pow(a: float, b: float) -> float:
    """Return a to the power b, with the special cases of C99."""
    log_head, log_tail = extended_log(abs(a))
    # Any exponent past 2⁷⁰ acts like infinity. Clamping it avoids inf × 0 at |a| = 1.
    bounded = select(abs(b) > 2.0**70, math.copysign(2.0**70, b), b)
    b_head = high_part(bounded)
    tail = multiply_add(bounded - b_head, log_head, bounded * log_tail)
    tail = select(abs(bounded * log_head) > 750.0, 0.0, tail)

    head, k, first, second = _reduce_exp(b_head * log_head)
    tail = multiply_add(k, -LOG2_TAIL, tail)
    r = head + tail
    # Carrying the rounding error of 1 + head makes results such as 10² and x¹ exact.
    leading = 1.0 + head
    rest = multiply_add(r * r, polynomial(r, EXP), tail + ((1.0 - leading) + head))
    magnitude = (leading + rest) * first * second

    is_integer = nearest_integer(abs(b)) == abs(b)
    is_odd = is_integer & (nearest_integer(0.5 * abs(b)) != 0.5 * abs(b))
    result = math.copysign(magnitude, select(is_odd, a, 1.0))
    result = select((a < 0.0) & (a > -math.inf) & ~is_integer, math.nan, result)
    return select((a == 1.0) | (b == 0.0), 1.0, result)


exp.differentiate(lambda x: exp(x))
expm1.differentiate(lambda x: exp(x))
log.differentiate(lambda x: 1.0 / x)
log1p.differentiate(lambda x: 1.0 / (1.0 + x))
# Nothing is divided by a, so with strong zeros these hold at a = 0 too.
pow.differentiate(lambda a, b: b * pow(a, b - 1.0), lambda a, b: pow(a, b) * log(a))
