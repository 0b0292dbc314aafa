"""The generalised logarithm log(1 + cy/scale)/c of extreme-value theory, and its inverse."""

import math

from probad.special._core import Primitive, jitable, select
from probad.special._core.coefficients import LOG_SERIES_RADIUS
from probad.special._elementary import expm1, log_ratio, log_series
from probad.special._elementary.exprel import exprel


@Primitive
def _genlog_dy(y: float, c: float, scale: float) -> float:
    return 1.0 / (scale + c * y)


@Primitive
def _genlog_q(y: float, c: float, scale: float) -> float:
    return y * _genlog_dy(y, c, scale)


@jitable
def _integrals(y: float, c: float, scale: float) -> tuple[float, float, float, float]:
    """Return Iₙ = ∫ tⁿ/(1 + ct)ⁿ⁺¹ dt from 0 to y/scale, for n = 0 to 3.

    With q = y/(scale + cy), they obey c Iₙ = Iₙ₋₁ − qⁿ/n. That cancels for small cq, where
    the series Iₙ = qⁿ⁺¹ Σₖ (cq)ᵏ/(n + 1 + k) takes over.
    """
    q = _genlog_q(y, c, scale)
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
def genlog(y: float, c: float, scale: float) -> float:
    """Return log(1 + cy/scale)/c for finite y, smooth through c = 0, where it is y/scale.

    The scale is an argument because second derivatives in y/scale underflow in a heavy tail.
    """
    return _integrals(y, c, scale)[0]


@Primitive
def _genlog_i1(y: float, c: float, scale: float) -> float:
    return _integrals(y, c, scale)[1]


@Primitive
def _genlog_i2(y: float, c: float, scale: float) -> float:
    return _integrals(y, c, scale)[2]


@Primitive
def _genlog_i3(y: float, c: float, scale: float) -> float:
    return _integrals(y, c, scale)[3]


def _differentiate_integral(integral: Primitive, n: int, following: Primitive | None) -> None:
    """Set the rules ∂Iₙ/∂y = qⁿ/(scale + cy), ∂Iₙ/∂c = −(n + 1) Iₙ₊₁, ∂Iₙ/∂scale = −qⁿ⁺¹/scale."""

    def times_power(factor: float, y: float, c: float, scale: float) -> float:
        return math.prod([_genlog_q(y, c, scale)] * n, start=factor)

    integral.differentiate(
        lambda y, c, scale: times_power(_genlog_dy(y, c, scale), y, c, scale),
        following and (lambda y, c, scale: -(n + 1.0) * following(y, c, scale)),
        lambda y, c, scale: times_power(-_genlog_q(y, c, scale) * (1.0 / scale), y, c, scale),
    )


@jitable
def reduced_variate(y: float, c: float, scale: float) -> float:
    """Return `genlog`, or ±inf at and beyond the endpoint of the support."""
    if -c * y >= scale:  # beyond the exact endpoint of the support, but within the rounded one
        return math.inf if y > 0.0 else -math.inf
    return genlog(y, c, scale)


@jitable
def genexp(h: float, c: float) -> float:
    """Return (exp(ch) − 1)/c, the inverse of `genlog` for a scale of 1."""
    # The product is smooth through c = 0, but its derivative in h cancels near the endpoint.
    return h * exprel(c * h) if c * h > -1.0 else expm1(c * h) / c


_genlog_dy.differentiate(
    lambda y, c, scale: -(c * _genlog_dy(y, c, scale)) * _genlog_dy(y, c, scale),
    lambda y, c, scale: -_genlog_q(y, c, scale) * _genlog_dy(y, c, scale),
    lambda y, c, scale: -_genlog_dy(y, c, scale) * _genlog_dy(y, c, scale),
)
_genlog_q.differentiate(
    lambda y, c, scale: (scale * _genlog_dy(y, c, scale)) * _genlog_dy(y, c, scale),
    lambda y, c, scale: -_genlog_q(y, c, scale) * _genlog_q(y, c, scale),
    lambda y, c, scale: -_genlog_q(y, c, scale) * _genlog_dy(y, c, scale),
)
_differentiate_integral(genlog, 0, _genlog_i1)
_differentiate_integral(_genlog_i1, 1, _genlog_i2)
_differentiate_integral(_genlog_i2, 2, _genlog_i3)
_differentiate_integral(_genlog_i3, 3, None)
