"""The sine, cosine and tangent of any float, by argument reduction modulo π/2.

The reduced argument is kept as a sum of two floats, so each result is within about 1 ulp. Only a
huge argument takes a branch, which leaves the rest of a loop vectorised.
"""

import math

import numpy as np

from probad.special._core import Primitive, jitable
from probad.special._core.coefficients import COS, HALF_PI_PIECES, SIN, TWO_OVER_PI
from probad.special._core.intrinsics import from_bits, multiply_add, polynomial, select, to_bits
from probad.special._core.primitive import rare_call
from probad.special._elementary.exponential import high_part, nearest_integer

# An angle less a number of quarter turns: that number in the low bits of an integer, then the rest.
Reduced = tuple[int, float, float]

_LARGE = 2.0**20  # below this, a multiple of each piece of π/2 is exact
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_COS_REST = COS[1:]
_HALF_PI_HEAD = round(math.pi * 2**24) / 2**25
_HALF_PI_TAIL = (HALF_PI_PIECES[0] - _HALF_PI_HEAD) + HALF_PI_PIECES[1] + HALF_PI_PIECES[2]

_BITS = 24
_BASE = 1 << _BITS
_PLACES = 7  # fractional digits. Fewer than three cancel, even in the worst case.
_LEADING_ZEROS = 4
_DIGITS = np.array(
    [0] * _LEADING_ZEROS + [int(TWO_OVER_PI[k : k + 6], 16) for k in range(0, len(TWO_OVER_PI), 6)]
)


@jitable
def _exact_sum(a: float, b: float) -> tuple[float, float]:
    """Return a + b and its rounding error, if a is the larger or there is no error."""
    total = a + b
    return total, b - (total - a)


@jitable
def _reduce(x: float) -> Reduced:
    """Reduce 0 ≤ x < _LARGE by the Cody–Waite method."""
    rounded = multiply_add(x, 2 / math.pi, _ROUNDER)
    k, (first, second, third, rest) = _ROUNDER - rounded, HALF_PI_PIECES
    head, error = _exact_sum(multiply_add(k, first, x), k * second)
    head, tail = _exact_sum(head, k * third)
    return to_bits(rounded), head, multiply_add(k, rest, error + tail)


@jitable
def _reduce_large(x: float) -> Reduced:
    """Reduce x by the Payne–Hanek method, which computes only the needed digits of x × 2/π."""
    if not _LARGE <= x < math.inf:
        return 0, math.nan, math.nan
    shift = ((to_bits(x) >> 52) - 1075) // _BITS
    integer = x * from_bits((1023 - _BITS * shift) << 52)  # an integer of up to four digits
    upper = np.floor(integer / _BASE**2)
    halves = int(integer - upper * _BASE**2), int(upper)
    carry, head, tail = 0, 0.0, 0.0
    for place in range(_PLACES, -1, -1):
        first = _LEADING_ZEROS + shift + place - 1
        for k in range(4):
            digit = halves[0] if k < 2 else halves[1]
            carry += (digit >> _BITS if k & 1 else digit % _BASE) * _DIGITS[first + k]
        if place:  # digits of either sign give the distance to the nearest integer
            above = (carry + _BASE // 2) >> _BITS
            head, error = _exact_sum(float(carry - (above << _BITS)), head)
            carry, head, tail = above, head / _BASE, (tail + error) / _BASE
    leading = high_part(head)
    rest = multiply_add((head - leading) + tail, math.pi / 2, leading * _HALF_PI_TAIL)
    head, tail = _exact_sum(leading * _HALF_PI_HEAD, rest)
    return carry, head, tail


@jitable
def _parts(head: float, tail: float) -> tuple[float, float, float, float]:
    """Return the sine of a reduced angle as a sum of two floats, and then its cosine."""
    z = head * head
    leading, error = _exact_sum(1.0, -0.5 * z)
    sine = multiply_add(head * z, polynomial(z, SIN), tail * leading)
    cosine = multiply_add(z * z, polynomial(z, _COS_REST), multiply_add(-head, tail, error))
    return head, sine, leading, cosine


@jitable
def _sine(quadrant: int, head: float, tail: float) -> float:
    parts = _parts(head, tail)
    magnitude = select(quadrant & 1 != 0, parts[2] + parts[3], parts[0] + parts[1])
    return from_bits(to_bits(magnitude) ^ ((quadrant & 2) << 62))


@jitable
def _tangent(quadrant: int, head: float, tail: float) -> float:
    """Divide the two sums, with one exact correction."""
    parts, is_odd = _parts(head, tail), quadrant & 1 != 0
    (a, b), (c, d) = _exact_sum(parts[0], parts[1]), _exact_sum(parts[2], parts[3])
    a, b, c, d = (
        select(is_odd, -c, a),
        select(is_odd, -d, b),
        select(is_odd, a, c),
        select(is_odd, b, d),
    )
    inverse, c_head = 1.0 / c, high_part(c)
    quotient = high_part(a * inverse)
    residual = multiply_add(-quotient, (c - c_head) + d, multiply_add(-quotient, c_head, a) + b)
    return multiply_add(residual, inverse, quotient)


@Primitive
def _sin_of_large(x: float) -> float:
    return _sine(*_reduce_large(x))


@Primitive
def _cos_of_large(x: float) -> float:
    quadrant, head, tail = _reduce_large(x)
    return _sine(quadrant + 1, head, tail)


@Primitive
def _tan_of_large(x: float) -> float:
    return _tangent(*_reduce_large(x))


@Primitive
def sin(x: float) -> float:
    value = _sine(*_reduce(abs(x)))
    return math.copysign(1.0, x) * rare_call(abs(x) >= _LARGE, _sin_of_large, abs(x), value)


@Primitive
def cos(x: float) -> float:
    quadrant, head, tail = _reduce(abs(x))
    return rare_call(abs(x) >= _LARGE, _cos_of_large, abs(x), _sine(quadrant + 1, head, tail))


@Primitive
def tan(x: float) -> float:
    value = _tangent(*_reduce(abs(x)))
    return math.copysign(1.0, x) * rare_call(abs(x) >= _LARGE, _tan_of_large, abs(x), value)


@jitable
def _sine_of_half_turns(x: float, quarter_turns: int) -> float:
    rest = abs(x) - 2.0 * np.floor(0.5 * abs(x))
    quadrant = nearest_integer(2.0 * rest)
    return _sine(
        to_bits(quadrant + _ROUNDER) + quarter_turns, (rest - 0.5 * quadrant) * math.pi, 0.0
    )


@Primitive
def sinpi(x: float) -> float:
    """Return sin(πx), which is exactly 0 at an integer."""
    return math.copysign(1.0, x) * _sine_of_half_turns(x, 0)


@Primitive
def cospi(x: float) -> float:
    """Return cos(πx)."""
    return _sine_of_half_turns(x, 1)


sin.differentiate(lambda x: cos(x))
cos.differentiate(lambda x: -sin(x))
tan.differentiate(lambda x: 1.0 + tan(x) * tan(x))
sinpi.differentiate(lambda x: math.pi * cospi(x))
cospi.differentiate(lambda x: -math.pi * sinpi(x))
