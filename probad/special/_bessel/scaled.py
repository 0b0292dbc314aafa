"""The modified Bessel functions I₀ and I₁, scaled by exp(−|x|).

For x ≥ 0, the n-th derivative of i0e is −ρₙ times the previous one. These ratios are positive and
satisfy ρₙ = (2n − 1)/(n + x (2 − ρₙ₊₁)), so one approximation gives them all. The textbook
derivative i1e − i0e would cancel for large x. At x = 0, derivatives are taken from the right.
"""

import math

from probad.special._core import Primitive, jitable, multiply_add, polynomial, select
from probad.special._core.normal_coefficients import (
    BESSEL_ASYMPTOTIC_FROM,
    BESSEL_RATIO_DENOMINATOR,
    BESSEL_RATIO_NUMERATOR,
    I0_ASYMPTOTIC,
    I0_SERIES,
)
from probad.special._elementary import exp, log, sqrt

# Past this ρ₄ falls like 1/x, and the polynomials would soon overflow.
_LARGE = 1e14


@Primitive
def i0e(x: float) -> float:
    """Return exp(−|x|) I₀(x), the scaled modified Bessel function of order 0."""
    magnitude = abs(x)
    series = exp(-magnitude) * multiply_add(x * x, polynomial(x * x, I0_SERIES), 1.0)
    asymptotic = polynomial(BESSEL_ASYMPTOTIC_FROM / magnitude, I0_ASYMPTOTIC) / sqrt(magnitude)
    return select(magnitude < BESSEL_ASYMPTOTIC_FROM, series, asymptotic)


@Primitive
def _bessel_rho4(x: float) -> float:
    clamped = select(x > _LARGE, _LARGE, x)
    numerator = polynomial(clamped, BESSEL_RATIO_NUMERATOR) * select(x > _LARGE, _LARGE / x, 1.0)
    return numerator / polynomial(clamped, BESSEL_RATIO_DENOMINATOR)


@jitable
def _recurrence(x: float, n: float, rho_next: float) -> float:
    return (2.0 * n - 1.0) / multiply_add(x, 2.0 - rho_next, n)


@Primitive
def _bessel_rho3(x: float) -> float:
    return _recurrence(x, 3.0, _bessel_rho4(x))


@Primitive
def bessel_rho2(x: float) -> float:
    return _recurrence(x, 2.0, _bessel_rho3(x))


@Primitive
def bessel_rho1(x: float) -> float:
    """Return 1 − I₁(x)/I₀(x)."""
    return _recurrence(x, 1.0, bessel_rho2(x))


@Primitive
def i1e(x: float) -> float:
    """Return exp(−|x|) I₁(x), the scaled modified Bessel function of order 1."""
    magnitude = select(abs(x) > 1e300, 1e300, abs(x))
    odds = magnitude * (2.0 - bessel_rho2(magnitude))
    return math.copysign(i0e(x) * (odds / (1.0 + odds)), x)


@Primitive
def log_i0e(x: float) -> float:
    """Return log(i0e(x)) for x ≥ 0. Its derivatives underflow later than those of i0e."""
    return log(i0e(x))


@Primitive
def right_sign(x: float) -> float:
    """Return the sign of x, which at 0 is that on the right."""
    return select(x < 0.0, -1.0, 1.0)


i0e.differentiate(lambda x: -right_sign(x) * bessel_rho1(right_sign(x) * x) * i0e(x))
i1e.differentiate(
    lambda x: (bessel_rho2(right_sign(x) * x) - 1.0) * bessel_rho1(right_sign(x) * x) * i0e(x)
)
log_i0e.differentiate(lambda x: -bessel_rho1(x))
right_sign.differentiate(lambda x: 0.0)
bessel_rho1.differentiate(lambda x: bessel_rho1(x) * (bessel_rho1(x) - bessel_rho2(x)))
bessel_rho2.differentiate(lambda x: bessel_rho2(x) * (bessel_rho2(x) - _bessel_rho3(x)))
_bessel_rho3.differentiate(lambda x: _bessel_rho3(x) * (_bessel_rho3(x) - _bessel_rho4(x)))
