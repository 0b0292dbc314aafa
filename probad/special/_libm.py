"""Rules for the functions that the C library evaluates.

Where differentiating the textbook slope again would cancel or overflow, the slope is a
primitive with a rule of its own.
"""

import math
from functools import partial

import numpy as np

from probad.special._exponential import exp
from probad.special._primitive import Primitive

_from_libm = partial(Primitive, libm=True)

_LOG_2 = math.log(2)
_LOG_10 = math.log(10)


@_from_libm
def sqrt(x: float) -> float:
    return math.sqrt(x)


@_from_libm
def cbrt(x: float) -> float:
    return np.cbrt(x)


@_from_libm
def exp2(x: float) -> float:
    return np.exp2(x)


@_from_libm
def log2(x: float) -> float:
    return math.log2(x)


@_from_libm
def log10(x: float) -> float:
    return math.log10(x)


@_from_libm
def sin(x: float) -> float:
    return math.sin(x)


@_from_libm
def cos(x: float) -> float:
    return math.cos(x)


@_from_libm
def tan(x: float) -> float:
    return math.tan(x)


@_from_libm
def asin(x: float) -> float:
    return math.asin(x)


@_from_libm
def acos(x: float) -> float:
    return math.acos(x)


@_from_libm
def atan(x: float) -> float:
    return math.atan(x)


@_from_libm
def atan2(y: float, x: float) -> float:
    return math.atan2(y, x)


@_from_libm
def sinh(x: float) -> float:
    return math.sinh(x)


@_from_libm
def cosh(x: float) -> float:
    return math.cosh(x)


@_from_libm
def tanh(x: float) -> float:
    return math.tanh(x)


@_from_libm
def asinh(x: float) -> float:
    return math.asinh(x)


@_from_libm
def acosh(x: float) -> float:
    return math.acosh(x)


@_from_libm
def atanh(x: float) -> float:
    return math.atanh(x)


@_from_libm
def hypot(x: float, y: float) -> float:
    return math.hypot(x, y)


@Primitive
def _atan_slope(x: float) -> float:
    return 1.0 / (1.0 + x * x)


@Primitive
def _atanh_slope(x: float) -> float:
    return 1.0 / ((1.0 - x) * (1.0 + x))


@Primitive
def _tanh_slope(x: float) -> float:
    decay = exp(-2.0 * abs(x))
    return 4.0 * decay / ((1.0 + decay) * (1.0 + decay))


@Primitive
def _hypot_slope(x: float, y: float) -> float:
    """x/hypot(x, y). It is 0 at the origin, so that a row of zeros contributes nothing."""
    return 0.0 if x == 0.0 else x / hypot(x, y)


@Primitive
def _atan2_slope(x: float, y: float) -> float:
    """x/(x² + y²), without squaring."""
    length = hypot(x, y)
    return x / length / length


sqrt.differentiate(lambda x: 0.5 / sqrt(x))
cbrt.differentiate(lambda x: (1 / 3) / (cbrt(x) * cbrt(x)))
exp2.differentiate(lambda x: _LOG_2 * exp2(x))
log2.differentiate(lambda x: (1 / _LOG_2) / x)
log10.differentiate(lambda x: (1 / _LOG_10) / x)

sin.differentiate(lambda x: cos(x))
cos.differentiate(lambda x: -sin(x))
tan.differentiate(lambda x: 1.0 + tan(x) * tan(x))
asin.differentiate(lambda x: sqrt(_atanh_slope(x)))
acos.differentiate(lambda x: -sqrt(_atanh_slope(x)))
atan.differentiate(lambda x: _atan_slope(x))
_atan_slope.differentiate(lambda x: -2.0 * (x * _atan_slope(x)) * _atan_slope(x))

sinh.differentiate(lambda x: cosh(x))
cosh.differentiate(lambda x: sinh(x))
tanh.differentiate(lambda x: _tanh_slope(x))
_tanh_slope.differentiate(lambda x: -2.0 * tanh(x) * _tanh_slope(x))
asinh.differentiate(lambda x: 1.0 / hypot(x, 1.0))
acosh.differentiate(lambda x: 1.0 / (sqrt(x - 1.0) * sqrt(x + 1.0)))
atanh.differentiate(lambda x: _atanh_slope(x))
_atanh_slope.differentiate(lambda x: 2.0 * x * _atanh_slope(x) * _atanh_slope(x))

hypot.differentiate(lambda x, y: _hypot_slope(x, y), lambda x, y: _hypot_slope(y, x))
_hypot_slope.differentiate(
    lambda x, y: _hypot_slope(y, x) * (_hypot_slope(y, x) * (1.0 / hypot(x, y))),
    lambda x, y: -_hypot_slope(x, y) * (_hypot_slope(y, x) * (1.0 / hypot(x, y))),
)
atan2.differentiate(lambda y, x: _atan2_slope(x, y), lambda y, x: -_atan2_slope(y, x))
_atan2_slope.differentiate(
    lambda x, y: (
        (_atan2_slope(y, x) - _atan2_slope(x, y)) * (_atan2_slope(y, x) + _atan2_slope(x, y))
    ),
    lambda x, y: -2.0 * _atan2_slope(x, y) * _atan2_slope(y, x),
)
