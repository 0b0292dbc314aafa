"""The inverse circular functions and hypot, without branches.

Where differentiating the textbook slope again would cancel or overflow, the slope is a
primitive with a rule of its own.
"""

import math

from probad.special._core.coefficients import ATAN, QUARTER_PI_HEAD, QUARTER_PI_TAIL
from probad.special._core.elementwise import jitable
from probad.special._core.intrinsics import multiply_add, polynomial, select
from probad.special._core.primitive import Primitive
from probad.special._elementary.libm import sqrt


@jitable
def _angle(y: float, x: float) -> float:
    """A whole number of eighths of a turn, and an angle whose tangent is at most 1/2."""
    is_steep = abs(y) > abs(x)
    short, long = select(is_steep, abs(x), abs(y)), select(is_steep, abs(y), abs(x))
    is_diagonal = 2.0 * short > long
    scale = select(long > 1.0, 0.5, 1.0)  # or the sum could overflow
    rise = select(is_diagonal, scale * (short - long), short)
    t = rise / select(is_diagonal, scale * short + scale * long, long)
    t = select(short == long, 0.0, t)
    eighths = select(is_diagonal | (short == math.inf), 1.0, 0.0)
    is_left = math.copysign(1.0, x) < 0.0
    eighths = select(is_steep, 2.0 - eighths, eighths)
    eighths = select(is_left, 4.0 - eighths, eighths)
    t = select(is_steep != is_left, -t, t)
    z = t * t
    small = multiply_add(t * z, polynomial(z, ATAN), eighths * QUARTER_PI_TAIL)
    return math.copysign(multiply_add(eighths, QUARTER_PI_HEAD, t + small), y)


@Primitive
def atan2(y: float, x: float) -> float:
    return _angle(y, x)


@Primitive
def atan(x: float) -> float:
    return _angle(x, 1.0)


@Primitive
def asin(x: float) -> float:
    return _angle(x, sqrt((1.0 - x) * (1.0 + x)))


@Primitive
def acos(x: float) -> float:
    return _angle(sqrt((1.0 - x) * (1.0 + x)), x)


@Primitive
def hypot(x: float, y: float) -> float:
    size = abs(x) + abs(y)
    scale = select(size > 2.0**500, 2.0**-600, select(size < 2.0**-450, 2.0**600, 1.0))
    a, b = scale * x, scale * y
    length = sqrt(multiply_add(a, a, b * b)) / scale
    return select((abs(x) == math.inf) | (abs(y) == math.inf), math.inf, length)


@Primitive
def _atan_slope(x: float) -> float:
    return 1.0 / (1.0 + x * x)


@Primitive
def _atanh_slope(x: float) -> float:
    return 1.0 / ((1.0 - x) * (1.0 + x))


@Primitive
def _hypot_slope(x: float, y: float) -> float:
    """x/hypot(x, y). It is 0 at the origin, so that a row of zeros contributes nothing."""
    return 0.0 if x == 0.0 else x / hypot(x, y)


@Primitive
def _atan2_slope(x: float, y: float) -> float:
    """x/(x² + y²), without squaring."""
    length = hypot(x, y)
    return x / length / length


asin.differentiate(lambda x: sqrt(_atanh_slope(x)))
acos.differentiate(lambda x: -sqrt(_atanh_slope(x)))
atan.differentiate(lambda x: _atan_slope(x))
_atan_slope.differentiate(lambda x: -2.0 * (x * _atan_slope(x)) * _atan_slope(x))
_atanh_slope.differentiate(lambda x: 2.0 * x * _atanh_slope(x) * _atanh_slope(x))

hypot.differentiate(lambda x, y: _hypot_slope(x, y), lambda x, y: _hypot_slope(y, x))
_hypot_slope.differentiate(
    lambda x, y: _hypot_slope(y, x) * (_hypot_slope(y, x) * (1.0 / hypot(x, y))),
    lambda x, y: -_hypot_slope(x, y) * (_hypot_slope(y, x) * (1.0 / hypot(x, y))),
)
atan2.differentiate(lambda y, x: _atan2_slope(x, y), lambda y, x: -_atan2_slope(y, x))
_atan2_slope.differentiate(
    lambda x, y: (
        (_atan2_slope(y, x) - _atan2_slope(x, y)) * (_atan2_slope(y, x) + _atan2_slope(x, y))
    ),
    lambda x, y: -2.0 * _atan2_slope(x, y) * _atan2_slope(y, x),
)
