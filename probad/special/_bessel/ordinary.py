"""The Bessel function of the first kind, J, of any real order.

A small argument has the power series, and a large one Hankel's expansion. Otherwise J is found at
two orders between 0 and 2, and carried to the order wanted in the stable direction.
"""

import math

import numpy as np

from probad.special._core import Primitive, jitable, select
from probad.special._core.elementwise import Elementwise
from probad.special._elementary import cos, pow, sin, sqrt
from probad.special._elementary.trig import cospi, sinpi
from probad.special._gamma import gamma

_SERIES_UP_TO = 2.0
_HANKEL_FROM = 25.0
_TERMS = 32  # of either expansion
_HIGHEST_ORDER = 1e6  # of a recurrence, which takes a step for each


@jitable
def gamma_of_next(v: float) -> float:
    """Return gamma(v + 1), without the error of rounding that sum."""
    return v * gamma(v) if abs(v) > 0.5 else gamma(v + 1.0)


@jitable
def _series(v: float, x: float) -> float:
    total = 1.0
    for k in range(_TERMS, 0, -1):
        total = 1.0 - total * (0.25 * x * x / (k * (k + v)))
    return pow(0.5 * x, v) / gamma_of_next(v) * total


@jitable
def _hankel(v: float, x: float) -> float:
    """Return J for x above both _HANKEL_FROM and v²/2. The phase is reduced term by term."""
    p, q, term = 1.0, 0.0, 1.0
    for k in range(1, _TERMS, 2):
        term *= (v - k + 0.5) * ((v + k - 0.5) / x) / (2.0 * k)
        q += term
        term *= (k + 0.5 - v) * ((v + k + 0.5) / x) / (2.0 * k + 2.0)
        p += term
        if abs(term) < 1e-18:
            break
    a, b = cospi(0.5 * v) - sinpi(0.5 * v), cospi(0.5 * v) + sinpi(0.5 * v)
    return ((p * a + q * b) * cos(x) + (p * b - q * a) * sin(x)) / sqrt(x) / math.sqrt(math.pi)


@jitable
def _miller(v: float, x: float) -> tuple[float, float]:
    """Return J at the orders v and v + 1, for 0 ≤ v < 1, by the backward recurrence."""
    even, odd, total = 1.0, 0.0, 0.0
    for k in range(int(0.75 * x) + 13, 0, -1):
        total = (v + 2.0 * k) * even + total * ((v + k) / (k + 1.0))  # Neumann's sum for (x/2)ᵛ
        odd = 2.0 * (v + 2.0 * k) / x * even - odd
        even = 2.0 * (v + (2.0 * k - 1.0)) / x * odd - even
    unit = pow(0.5 * x, v) / (gamma(v + 1.0) * (even + total))
    return unit * even, unit * odd


@jitable
def _by_recurrence(v: float, x: float) -> float:
    steps = np.floor(v)
    first = v - steps
    if x > _HANKEL_FROM:
        value, above = _hankel(first, x), _hankel(first + 1.0, x)
    else:
        value, above = _miller(first, x)
    for k in range(0, int(steps), -1):
        value, above = 2.0 * (first + k) / x * value - above, value
        if abs(value) == math.inf:
            return math.copysign(math.inf, sinpi(-v))
    rising = int(min(steps, np.floor(x - first)))
    for k in range(1, rising + 1):
        value, above = above, 2.0 * (first + k) / x * above - value
    if rising < steps:  # past an order of x, only the ratios of successive orders are stable
        ratio = 0.0
        for k in range(int(steps + 15.0 + 9.0 * pow(x, 1 / 3)), rising, -1):
            ratio = 1.0 / (2.0 * (first + k) / x - ratio)
            value *= select(k <= steps, ratio, 1.0)
    return value


@Primitive
def jv(v: float, x: float) -> float:
    """Return the Bessel function of the first kind, of order v. It has no derivative in v."""
    sign = 1.0
    if np.floor(v) == v:
        sign, v, x = select((v < 0.0) != (x < 0.0), cospi(v), 1.0), abs(v), abs(x)
    if not (abs(v) < math.inf and 0.0 <= x < math.inf):
        return math.nan
    if x <= _SERIES_UP_TO:
        return sign * _series(v, x)
    if x > max(_HANKEL_FROM, 0.5 * v * v):
        return sign * _hankel(v, x)
    if abs(v) > _HIGHEST_ORDER:
        return select(x < 0.9 * v, 0.0, math.nan)
    return sign * _by_recurrence(v, x)


jv.differentiate(None, lambda v, x: 0.5 * (jv(v - 1.0, x) - jv(v + 1.0, x)))


@Elementwise
def j0(x: float) -> float:
    """Return the Bessel function of the first kind, of order 0."""
    return jv(0.0, x)


@Elementwise
def j1(x: float) -> float:
    """Return the Bessel function of the first kind, of order 1."""
    return jv(1.0, x)
