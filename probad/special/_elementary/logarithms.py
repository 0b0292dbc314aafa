"""Logarithms of ratios and products that stay right where the plain expression does not."""

import math

from probad.special._core.coefficients import (
    LOG,
    LOG2_HEAD,
    LOG2_TAIL,
    LOG_SERIES,
    LOG_SERIES_RADIUS,
)
from probad.special._core.elementwise import jitable
from probad.special._core.intrinsics import multiply_add, polynomial, select
from probad.special._core.primitive import Primitive
from probad.special._elementary.exponential import log, reduce_log, with_log_limits

_SQRT_2 = math.sqrt(2)


@Primitive
def xlogy(x: float, y: float) -> float:
    """x log(y), which is 0 at x = 0 even for y = 0."""
    return select((x == 0.0) & (y == y), 0.0, x * log(y))


@Primitive
def log_ratio(x: float, y: float) -> float:
    """log(x/y) for x, y ≥ 0. The ratio is never formed, so it cannot round, overflow or vanish."""
    top, top_exponent = reduce_log(x)
    bottom, bottom_exponent = reduce_log(y)
    above, below = top > _SQRT_2 * bottom, top < 0.5 * _SQRT_2 * bottom
    bottom *= select(above, 2.0, select(below, 0.5, 1.0))
    k = top_exponent - bottom_exponent + select(above, 1.0, select(below, -1.0, 0.0))

    s = (top - bottom) / (top + bottom)
    rest = multiply_add(s, multiply_add(s * s, polynomial(s * s, LOG), 2.0), k * LOG2_TAIL)
    return with_log_limits(x, multiply_add(k, LOG2_HEAD, rest)) - with_log_limits(y, 0.0)


@jitable
def log_series(v: float) -> tuple[float, float, float, float]:
    """Σₖ vᵏ/(n + k) for n = 1 to 4 and |v| ≤ LOG_SERIES_RADIUS: the tails of −log(1 − v)."""
    fourth = polynomial(v, LOG_SERIES)
    third = multiply_add(v, fourth, 1 / 3)
    second = multiply_add(v, third, 1 / 2)
    return multiply_add(v, second, 1.0), second, third, fourth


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


xlogy.differentiate(lambda x, y: log(y), lambda x, y: x * (1.0 / y))
log_ratio.differentiate(lambda x, y: 1.0 / x, lambda x, y: -1.0 / y)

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
