"""The error function and the normal distribution function, with their inverses. All branch-free."""

import math

from probad.special._core import Primitive, jitable, multiply_add, polynomial, select
from probad.special._core.normal_coefficients import (
    CENTRAL_QUANTILE_DENOMINATOR,
    CENTRAL_QUANTILE_NUMERATOR,
    ERF,
    ERF_SERIES_RADIUS,
    QUANTILE_CENTRE,
    QUANTILE_TAIL_FROM,
    TAIL_QUANTILE_DENOMINATOR,
    TAIL_QUANTILE_NUMERATOR,
)
from probad.special._elementary import SQRT_2, exp, log, sqrt
from probad.special._mills_ratio import (
    DENSITY_AT_ZERO,
    exp_of_square,
    normal_density,
    normal_hazard,
    normal_mean_excess,
    scaled_tail,
    smaller_tail,
)

_TWO_OVER_SQRT_PI = 2 / math.sqrt(math.pi)


@jitable
def _erfcx_of_abs(x: float) -> float:
    return 2.0 * scaled_tail(SQRT_2 * abs(x))


@jitable
def _erfc_of_abs(x: float) -> float:
    return exp_of_square(x, -1.0) * _erfcx_of_abs(x)


@Primitive
def erf(x: float) -> float:
    """Return the error function."""
    series = multiply_add(x, polynomial(x * x, ERF), x)
    return select(abs(x) < ERF_SERIES_RADIUS, series, math.copysign(1.0 - _erfc_of_abs(x), x))


@Primitive
def erfc(x: float) -> float:
    """Return the complementary error function 1 − erf(x), accurately for large x."""
    tail = _erfc_of_abs(x)
    return select(x < 0.0, 2.0 - tail, tail)


@Primitive
def _erf_prime(x: float) -> float:
    return _TWO_OVER_SQRT_PI * exp_of_square(x, -1.0)


@Primitive
def erfcx(x: float) -> float:
    """Return the scaled complementary error function exp(x²) erfc(x), which does not underflow."""
    scaled = select(x > 1e308, 0.5 * _TWO_OVER_SQRT_PI / x, _erfcx_of_abs(x))  # √2 x overflows
    return select(x < 0.0, 2.0 * exp_of_square(x, 1.0) - scaled, scaled)


@Primitive
def ndtr(x: float) -> float:
    """Return the distribution function of the standard normal."""
    tail = smaller_tail(x)
    return select(x < 0.0, tail, 1.0 - tail)


@Primitive
def log_ndtr(x: float) -> float:
    """Return log(ndtr(x)), accurate in both tails."""
    tail = smaller_tail(x)
    rounded = 1.0 - tail
    # Both signs share one logarithm. For x > 0, the rounding error of 1 − tail is added back.
    logarithm = log(select(x < 0.0, scaled_tail(abs(x)), rounded))
    return logarithm + select(x < 0.0, -0.5 * x * x, (1.0 - rounded) - tail)


@jitable
def _quantile(y: float, tail: float) -> float:
    """Return erfinv(y). The caller also gives (1 − |y|)/2, which it may know more accurately."""
    inner = (QUANTILE_CENTRE - y) * (QUANTILE_CENTRE + y)
    r = sqrt(-log(tail))
    outer = r - QUANTILE_TAIL_FROM
    central = inner >= 0.0
    num = select(
        central,
        polynomial(inner, CENTRAL_QUANTILE_NUMERATOR),
        polynomial(outer, TAIL_QUANTILE_NUMERATOR),
    )
    den = select(
        central,
        polynomial(inner, CENTRAL_QUANTILE_DENOMINATOR),
        polynomial(outer, TAIL_QUANTILE_DENOMINATOR),
    )
    return select(central, y, math.copysign(r, y)) * select(tail == 0.0, 1.0, num / den)


@Primitive
def erfinv(y: float) -> float:
    """Return the inverse error function."""
    return _quantile(y, 0.5 * (1.0 - abs(y)))


@Primitive
def ndtri(p: float) -> float:
    """Return the quantile of the standard normal, the inverse of `ndtr`."""
    return SQRT_2 * _quantile(2.0 * p - 1.0, select(p < 0.5, p, 1.0 - p))


erf.differentiate(lambda x: _erf_prime(x))
erfc.differentiate(lambda x: -_erf_prime(x))
_erf_prime.differentiate(lambda x: -2.0 * x * _erf_prime(x))
erfcx.differentiate(lambda x: -SQRT_2 * normal_mean_excess(SQRT_2 * x) * erfcx(x))
ndtr.differentiate(lambda x: normal_density(x))
log_ndtr.differentiate(lambda x: normal_hazard(-x))
erfinv.differentiate(lambda y: (1 / _TWO_OVER_SQRT_PI) * exp(erfinv(y) * erfinv(y)))
ndtri.differentiate(lambda p: (1 / DENSITY_AT_ZERO) * exp(0.5 * ndtri(p) * ndtri(p)))
