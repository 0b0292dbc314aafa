"""Functions of an angle that vectorise, unlike the C library's."""

import math

from probad.special._core.elementwise import jitable
from probad.special._core.intrinsics import polynomial, select
from probad.special._core.primitive import Primitive
from probad.special._elementary.exponential import nearest_integer

# What the float π lacks.
PI_REST = 1.2246467991473532e-16

# A turn in three parts. Up to 2²⁶ turns, multiples of the first two are exact.
_TURN_HEAD = math.ldexp(round(math.ldexp(math.tau, 23)), -23)
_TURN_MIDDLE = math.tau - _TURN_HEAD
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(11))


@Primitive
def wrapped(x: float) -> float:
    """The same direction in [−π, π]. Far out, it is as accurate as the spacing of x allows."""
    turns = math.copysign(nearest_integer(abs(x) * (1 / math.tau)), x)
    angle = ((x - turns * _TURN_HEAD) - turns * _TURN_MIDDLE) - turns * (2.0 * PI_REST)
    return select(abs(angle) > math.pi, math.copysign(math.pi, angle), angle)


@jitable
def sine_and_versine(x: float) -> tuple[float, float]:
    """Return sin(x) and 1 − cos(x) for |x| ≤ π, by the half-angle formulas."""
    half, rest = 0.5 * x, 0.5 * ((math.pi - abs(x)) + PI_REST)
    sine, cosine = half * polynomial(half * half, _SINE), rest * polynomial(rest * rest, _SINE)
    return 2.0 * sine * cosine, 2.0 * sine * sine


@Primitive
def versine(x: float) -> float:
    """1 − cos(x), accurate near its zeros."""
    return sine_and_versine(wrapped(x))[1]


@Primitive
def _versine_slope(x: float) -> float:
    return sine_and_versine(wrapped(x))[0]


wrapped.differentiate(lambda x: 1.0)
versine.differentiate(lambda x: _versine_slope(x))
_versine_slope.differentiate(lambda x: 1.0 - versine(x))
