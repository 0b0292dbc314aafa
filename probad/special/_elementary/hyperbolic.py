"""The hyperbolic functions and their inverses, without branches."""

import math

from probad.special._core import Primitive, multiply_add, select
from probad.special._elementary.exponential import LOG_2, exp, expm1, log1p
from probad.special._elementary.inverse_trig import _atanh_prime, hypot
from probad.special._elementary.square_root import sqrt

_NEAR_OVERFLOW = 700.0  # exp overflows before sinh and cosh do
_LARGE = 2.0**28  # above this, 1 + x² rounds to x²


@Primitive
def sinh(x: float) -> float:
    is_large = abs(x) > _NEAR_OVERFLOW
    em1 = expm1(select(is_large, 0.5, 1.0) * abs(x))
    return math.copysign(select(is_large, 0.5 * em1 * em1, 0.5 * (em1 + em1 / (em1 + 1.0))), x)


@Primitive
def cosh(x: float) -> float:
    is_large = abs(x) > _NEAR_OVERFLOW
    power = exp(select(is_large, 0.5, 1.0) * abs(x))
    return select(is_large, 0.5 * power * power, 0.5 * power + 0.5 / power)


@Primitive
def tanh(x: float) -> float:
    em1 = expm1(-2.0 * abs(x))
    return math.copysign(em1 / (em1 + 2.0), x)


@Primitive
def asinh(x: float) -> float:
    magnitude, square = abs(x), x * x
    is_large = magnitude > _LARGE
    argument_m1 = magnitude + select(is_large, -1.0, square / (1.0 + sqrt(1.0 + square)))
    return math.copysign(log1p(argument_m1) + select(is_large, LOG_2, 0.0), x)


@Primitive
def acosh(x: float) -> float:
    t, is_large = x - 1.0, x > _LARGE
    argument_m1 = t + select(is_large, 0.0, sqrt(multiply_add(t, t, 2.0 * t)))
    return select(x < 1.0, math.nan, log1p(argument_m1) + select(is_large, LOG_2, 0.0))


@Primitive
def atanh(x: float) -> float:
    double = 2.0 * abs(x)
    return math.copysign(0.5 * log1p(double + double * abs(x) / (1.0 - abs(x))), x)


@Primitive
def _tanh_prime(x: float) -> float:
    decay = exp(-2.0 * abs(x))
    return 4.0 * decay / ((1.0 + decay) * (1.0 + decay))


sinh.differentiate(lambda x: cosh(x))
cosh.differentiate(lambda x: sinh(x))
tanh.differentiate(lambda x: _tanh_prime(x))
_tanh_prime.differentiate(lambda x: -2.0 * tanh(x) * _tanh_prime(x))
asinh.differentiate(lambda x: 1.0 / hypot(x, 1.0))
acosh.differentiate(lambda x: 1.0 / (sqrt(x - 1.0) * sqrt(x + 1.0)))
atanh.differentiate(lambda x: _atanh_prime(x))
