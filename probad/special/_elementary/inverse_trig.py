"""The inverse trigonometric functions and hypot, without branches.

Where differentiating the textbook derivative again would cancel or overflow, that derivative is a
primitive with its own rule.
"""

import functools
import math

from probad.special._core import Primitive, jitable, multiply_add, polynomial, select
from probad.special._core.coefficients import ATAN, QUARTER_PI_HEAD, QUARTER_PI_TAIL
from probad.special._elementary.square_root import sqrt


@jitable
def _atan2(y: float, x: float) -> float:
    """Return atan2(y, x), as a multiple of π/4 plus an angle whose tangent is at most 1/2."""
    is_steep = abs(y) > abs(x)
    smaller, larger = select(is_steep, abs(x), abs(y)), select(is_steep, abs(y), abs(x))
    is_diagonal = 2.0 * smaller > larger
    scale = select(larger > 1.0, 0.5, 1.0)  # or the sum could overflow
    numerator = select(is_diagonal, scale * (smaller - larger), smaller)
    t = numerator / select(is_diagonal, scale * smaller + scale * larger, larger)
    t = select(smaller == larger, 0.0, t)
    octants = select(is_diagonal | (smaller == math.inf), 1.0, 0.0)
    is_left = math.copysign(1.0, x) < 0.0
    octants = select(is_steep, 2.0 - octants, octants)
    octants = select(is_left, 4.0 - octants, octants)
    t = select(is_steep != is_left, -t, t)
    z = t * t
    small = multiply_add(t * z, polynomial(z, ATAN), octants * QUARTER_PI_TAIL)
    return math.copysign(multiply_add(octants, QUARTER_PI_HEAD, t + small), y)


@Primitive
def atan2(y: float, x: float) -> float:
    return _atan2(y, x)


@Primitive
def atan(x: float) -> float:
    return _atan2(x, 1.0)


@Primitive
def asin(x: float) -> float:
    return _atan2(x, sqrt((1.0 - x) * (1.0 + x)))


@Primitive
def acos(x: float) -> float:
    return _atan2(sqrt((1.0 - x) * (1.0 + x)), x)


@Primitive
def hypot(x: float, y: float) -> float:
    size = abs(x) + abs(y)
    scale = select(size > 2.0**500, 2.0**-600, select(size < 2.0**-450, 2.0**600, 1.0))
    a, b = scale * x, scale * y
    length = sqrt(multiply_add(a, a, b * b)) / scale
    return select((abs(x) == math.inf) | (abs(y) == math.inf), math.inf, length)


@Primitive
def _atan_prime(x: float) -> float:
    return 1.0 / (1.0 + x * x)


@Primitive
def _atanh_prime(x: float) -> float:
    return 1.0 / ((1.0 - x) * (1.0 + x))


@Primitive
def _hypot_dx(x: float, y: float) -> float:
    """Return x/hypot(x, y), or 0 at the origin, so that a row of zeros contributes nothing."""
    return 0.0 if x == 0.0 else x / hypot(x, y)


@functools.partial(Primitive, is_flat=True)
def _at_origin(x: float, y: float) -> float:
    """Return 1 at the origin, where the curvature of hypot is unbounded, and 0 elsewhere."""
    return select((x == 0.0) & (y == 0.0), 1.0, 0.0)


@Primitive
def _atan2_dy(x: float, y: float) -> float:
    """Return x/(x² + y²), without squaring."""
    length = hypot(x, y)
    return x / length / length


asin.differentiate(lambda x: sqrt(_atanh_prime(x)))
acos.differentiate(lambda x: -sqrt(_atanh_prime(x)))
atan.differentiate(lambda x: _atan_prime(x))
_atan_prime.differentiate(lambda x: -2.0 * (x * _atan_prime(x)) * _atan_prime(x))
_atanh_prime.differentiate(lambda x: 2.0 * x * _atanh_prime(x) * _atanh_prime(x))

hypot.differentiate(lambda x, y: _hypot_dx(x, y), lambda x, y: _hypot_dx(y, x))
_hypot_dx.differentiate(
    lambda x, y: (
        (_hypot_dx(y, x) + _at_origin(x, y))
        * ((_hypot_dx(y, x) + _at_origin(x, y)) * (1.0 / hypot(x, y)))
    ),
    lambda x, y: -_hypot_dx(x, y) * (_hypot_dx(y, x) * (1.0 / hypot(x, y))),
)
atan2.differentiate(lambda y, x: _atan2_dy(x, y), lambda y, x: -_atan2_dy(y, x))
_atan2_dy.differentiate(
    lambda x, y: (_atan2_dy(y, x) - _atan2_dy(x, y)) * (_atan2_dy(y, x) + _atan2_dy(x, y)),
    lambda x, y: -2.0 * _atan2_dy(x, y) * _atan2_dy(y, x),
)
