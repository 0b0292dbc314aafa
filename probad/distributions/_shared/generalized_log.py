"""h = log(1 + cy/scale)/c and its inverse, which give a tail of extremes its shape c."""

import math

from probad.special._core.coefficients import LOG_SERIES_RADIUS
from probad.special._core.elementwise import jitable
from probad.special._core.intrinsics import select
from probad.special._core.primitive import Primitive
from probad.special._elementary.exponential import expm1
from probad.special._elementary.exprel import exprel
from probad.special._elementary.logarithms import log_ratio, log_series


@Primitive
def _shaped_slope(y: float, c: float, scale: float) -> float:
    return 1.0 / (scale + c * y)


@Primitive
def _shaped_ratio(y: float, c: float, scale: float) -> float:
    return y * _shaped_slope(y, c, scale)


@jitable
def _shaped_integrals(y: float, c: float, scale: float) -> tuple[float, float, float, float]:
    """Iₙ = ∫ tⁿ/(1 + ct)ⁿ⁺¹ dt from 0 to y/scale, for n = 0 to 3.

    With q = y/(scale + cy), they obey c Iₙ = Iₙ₋₁ − qⁿ/n. That cancels for small cq, where
    the series Iₙ = qⁿ⁺¹ Σₖ (cq)ᵏ/(n + 1 + k) takes over.
    """
    q = _shaped_ratio(y, c, scale)
    near = abs(c * y) < LOG_SERIES_RADIUS * (scale + c * y)
    series = log_series(c * q)
    inverse = 1.0 / c
    zeroth = log_ratio(scale + c * y, scale) * inverse
    first = (zeroth - q) * inverse
    second = (first - q * q * (1 / 2)) * inverse
    third = (second - q * q * q * (1 / 3)) * inverse
    return (
        select(near, q * series[0], zeroth),
        select(near, q * q * series[1], first),
        select(near, q * q * q * series[2], second),
        select(near, q * q * q * q * series[3], third),
    )


@Primitive
def shaped_log(y: float, c: float, scale: float) -> float:
    """log(1 + cy/scale)/c for finite y, smooth through c = 0, where it is y/scale.

    The scale is an argument because second derivatives in y/scale underflow in a heavy tail.
    """
    return _shaped_integrals(y, c, scale)[0]


@Primitive
def _shaped_first(y: float, c: float, scale: float) -> float:
    return _shaped_integrals(y, c, scale)[1]


@Primitive
def _shaped_second(y: float, c: float, scale: float) -> float:
    return _shaped_integrals(y, c, scale)[2]


@Primitive
def _shaped_third(y: float, c: float, scale: float) -> float:
    return _shaped_integrals(y, c, scale)[3]


def _differentiate_shaped(integral: Primitive, n: int, following: Primitive | None) -> None:
    """∂Iₙ/∂y = qⁿ/(scale + cy), ∂Iₙ/∂c = −(n + 1) Iₙ₊₁ and ∂Iₙ/∂scale = −qⁿ⁺¹/scale."""

    def times_power(factor: float, y: float, c: float, scale: float) -> float:
        return math.prod([_shaped_ratio(y, c, scale)] * n, start=factor)

    integral.differentiate(
        lambda y, c, scale: times_power(_shaped_slope(y, c, scale), y, c, scale),
        following and (lambda y, c, scale: -(n + 1.0) * following(y, c, scale)),
        lambda y, c, scale: times_power(-_shaped_ratio(y, c, scale) * (1.0 / scale), y, c, scale),
    )


@jitable
def exponent_of(y: float, c: float, scale: float) -> float:
    if -c * y >= scale:  # the edge of the support is rounded, and this is past the true one
        return math.inf if y > 0.0 else -math.inf
    return shaped_log(y, c, scale)


@jitable
def value_of(h: float, c: float, scale: float) -> float:
    # The product is smooth through c = 0, but its slope in h cancels near the edge.
    return scale * (h * exprel(c * h) if c * h > -1.0 else expm1(c * h) / c)


_shaped_slope.differentiate(
    lambda y, c, scale: -(c * _shaped_slope(y, c, scale)) * _shaped_slope(y, c, scale),
    lambda y, c, scale: -_shaped_ratio(y, c, scale) * _shaped_slope(y, c, scale),
    lambda y, c, scale: -_shaped_slope(y, c, scale) * _shaped_slope(y, c, scale),
)
_shaped_ratio.differentiate(
    lambda y, c, scale: (scale * _shaped_slope(y, c, scale)) * _shaped_slope(y, c, scale),
    lambda y, c, scale: -_shaped_ratio(y, c, scale) * _shaped_ratio(y, c, scale),
    lambda y, c, scale: -_shaped_ratio(y, c, scale) * _shaped_slope(y, c, scale),
)
_differentiate_shaped(shaped_log, 0, _shaped_first)
_differentiate_shaped(_shaped_first, 1, _shaped_second)
_differentiate_shaped(_shaped_second, 2, _shaped_third)
_differentiate_shaped(_shaped_third, 3, None)
