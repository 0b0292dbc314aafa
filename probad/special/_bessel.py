"""The modified Bessel functions I₀ and I₁, scaled by exp(−|x|).

For x ≥ 0, the n-th derivative of i0e is −ρₙ times the one before. These ratios are positive, and
ρₙ = (2n − 1)/(n + x (2 − ρₙ₊₁)), so one fit gives them all. The textbook slope i1e − i0e would
cancel for large x. Where exp(−|x|) has its kink, derivatives are taken from the right.
"""

import math

from probad.special._core.elementwise import jitable
from probad.special._core.intrinsics import multiply_add, polynomial, select
from probad.special._core.normal_coefficients import (
    BESSEL_ASYMPTOTIC_FROM,
    BESSEL_RATIO_DENOMINATOR,
    BESSEL_RATIO_NUMERATOR,
    I0_ASYMPTOTIC,
    I0_SERIES,
)
from probad.special._core.primitive import Primitive
from probad.special._elementary.exponential import exp, log
from probad.special._elementary.libm import sqrt

# Past this ρ₄ falls like 1/x, and the polynomials would soon overflow.
_FAR = 1e14


@Primitive
def i0e(x: float) -> float:
    """exp(−|x|) I₀(x)."""
    size = abs(x)
    series = exp(-size) * multiply_add(x * x, polynomial(x * x, I0_SERIES), 1.0)
    asymptotic = polynomial(BESSEL_ASYMPTOTIC_FROM / size, I0_ASYMPTOTIC) / sqrt(size)
    return select(size < BESSEL_ASYMPTOTIC_FROM, series, asymptotic)


@Primitive
def _fourth_ratio(x: float) -> float:
    near = select(x > _FAR, _FAR, x)
    top = polynomial(near, BESSEL_RATIO_NUMERATOR) * select(x > _FAR, _FAR / x, 1.0)
    return top / polynomial(near, BESSEL_RATIO_DENOMINATOR)


@jitable
def _step_down(x: float, n: float, following: float) -> float:
    return (2.0 * n - 1.0) / multiply_add(x, 2.0 - following, n)


@Primitive
def _third_ratio(x: float) -> float:
    return _step_down(x, 3.0, _fourth_ratio(x))


@Primitive
def second_ratio(x: float) -> float:
    return _step_down(x, 2.0, _third_ratio(x))


@Primitive
def first_ratio(x: float) -> float:
    """1 − I₁(x)/I₀(x)."""
    return _step_down(x, 1.0, second_ratio(x))


@Primitive
def i1e(x: float) -> float:
    """exp(−|x|) I₁(x)."""
    size = select(abs(x) > 1e300, 1e300, abs(x))
    odds = size * (2.0 - second_ratio(size))
    return math.copysign(i0e(x) * (odds / (1.0 + odds)), x)


@Primitive
def log_i0e(x: float) -> float:
    """log(i0e(x)) for x ≥ 0. Its derivatives outlast those of i0e, which underflow sooner."""
    return log(i0e(x))


@Primitive
def _side(x: float) -> float:
    return select(x < 0.0, -1.0, 1.0)


i0e.differentiate(lambda x: -_side(x) * first_ratio(_side(x) * x) * i0e(x))
i1e.differentiate(lambda x: (second_ratio(_side(x) * x) - 1.0) * first_ratio(_side(x) * x) * i0e(x))
log_i0e.differentiate(lambda x: -first_ratio(x))
_side.differentiate(lambda x: 0.0)
first_ratio.differentiate(lambda x: first_ratio(x) * (first_ratio(x) - second_ratio(x)))
second_ratio.differentiate(lambda x: second_ratio(x) * (second_ratio(x) - _third_ratio(x)))
_third_ratio.differentiate(lambda x: _third_ratio(x) * (_third_ratio(x) - _fourth_ratio(x)))
