"""The sine and cosine of any float, by argument reduction modulo π/2."""

import math

import numpy as np

from probad.special._core import jitable
from probad.special._core.coefficients import COS, HALF_PI_PIECES, SIN, TWO_OVER_PI
from probad.special._core.intrinsics import from_bits, multiply_add, polynomial, select, to_bits
from probad.special._elementary.exponential import nearest_integer

_LARGE = 2.0**20  # below this, a multiple of each piece of π/2 is exact

_BITS = 24
_BASE = 1 << _BITS
_PLACES = 7  # fractional digits. Fewer than three cancel, even in the worst case.
_LEADING_ZEROS = 4
_DIGITS = np.array(
    [0] * _LEADING_ZEROS + [int(TWO_OVER_PI[k : k + 6], 16) for k in range(0, len(TWO_OVER_PI), 6)]
)


@jitable
def sine_and_cosine(x: float) -> tuple[float, float]:
    if not math.isfinite(x):
        return math.nan, math.nan
    quadrant, r = _reduce(abs(x)) if abs(x) < _LARGE else _reduce_large(abs(x))
    z = r * r
    sine = multiply_add(r * z, polynomial(z, SIN), r)
    cosine = multiply_add(z, polynomial(z, COS), 1.0)
    if quadrant & 1:
        sine, cosine = cosine, -sine
    sign = select(quadrant & 2 != 0, -1.0, 1.0)
    return math.copysign(1.0, x) * sign * sine, sign * cosine


@jitable
def _reduce(x: float) -> tuple[int, float]:
    k = nearest_integer(x * (2 / math.pi))
    first, second, third, rest = HALF_PI_PIECES
    return int(k), x - k * first - k * second - k * third - k * rest


@jitable
def _reduce_large(x: float) -> tuple[int, float]:
    """Reduce x by the Payne–Hanek method, which computes only the needed digits of x × 2/π."""
    shift = ((to_bits(x) >> 52) - 1075) // _BITS
    integer = x * from_bits((1023 - _BITS * shift) << 52)  # an integer of up to four digits
    upper = np.floor(integer / _BASE**2)
    halves = int(integer - upper * _BASE**2), int(upper)
    carry, frac, cofrac = 0, 0.0, 0.0
    for place in range(_PLACES, -1, -1):
        first = _LEADING_ZEROS + shift + place - 1
        for k in range(4):
            digit = halves[0] if k < 2 else halves[1]
            carry += (digit >> _BITS if k & 1 else digit % _BASE) * _DIGITS[first + k]
        if place:
            frac = (frac + carry % _BASE) / _BASE
            cofrac = (cofrac + (_BASE - 1 - carry % _BASE)) / _BASE
            carry >>= _BITS
    return (carry, frac * (math.pi / 2)) if frac < 0.5 else (carry + 1, -cofrac * (math.pi / 2))
