"""Trigonometric functions for the von Mises density. Unlike the C library's, they vectorise."""

import math

from probad.special._core import Primitive, jitable, polynomial, select
from probad.special._elementary import nearest_integer

# π minus its nearest float.
PI_TAIL = 1.2246467991473532e-16

# 2π in three parts, for Cody–Waite reduction. Up to 2²⁶, multiples of the first two are exact.
_TAU_HEAD = math.ldexp(round(math.ldexp(math.tau, 23)), -23)
_TAU_MIDDLE = math.tau - _TAU_HEAD
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(11))


@Primitive
def wrapped(x: float) -> float:
    """Reduce x modulo 2π to [−π, π]. For large x it is as accurate as the spacing of x allows."""
    wraps = math.copysign(nearest_integer(abs(x) * (1 / math.tau)), x)
    angle = ((x - wraps * _TAU_HEAD) - wraps * _TAU_MIDDLE) - wraps * (2.0 * PI_TAIL)
    return select(abs(angle) > math.pi, math.copysign(math.pi, angle), angle)


@jitable
def sine_and_versine(x: float) -> tuple[float, float]:
    """Return sin(x) and 1 − cos(x) for |x| ≤ π, by the half-angle formulas."""
    half, rest = 0.5 * x, 0.5 * ((math.pi - abs(x)) + PI_TAIL)
    sine, cosine = half * polynomial(half * half, _SINE), rest * polynomial(rest * rest, _SINE)
    return 2.0 * sine * cosine, 2.0 * sine * sine


@Primitive
def versine(x: float) -> float:
    """Return 1 − cos(x), accurate near its zeros."""
    return sine_and_versine(wrapped(x))[1]


@Primitive
def _versine_prime(x: float) -> float:
    return sine_and_versine(wrapped(x))[0]


wrapped.differentiate(lambda x: 1.0)
versine.differentiate(lambda x: _versine_prime(x))
_versine_prime.differentiate(lambda x: 1.0 - versine(x))
