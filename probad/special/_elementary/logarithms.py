"""Logarithms of ratios and products that stay accurate where the naive expression does not."""

import math

from probad.special._core import Primitive, jitable, multiply_add, polynomial, select
from probad.special._core.coefficients import LOG, LOG2_HEAD, LOG2_TAIL, LOG_SERIES
from probad.special._elementary.exponential import SQRT_2, log, reduce_log, with_log_limits


@Primitive
def xlogy(x: float, y: float) -> float:
    """Return x log(y), which is 0 at x = 0 even for y = 0."""
    return select((x == 0.0) & (y == y), 0.0, x * log(y))


@Primitive
def log_ratio(x: float, y: float) -> float:
    """Return log(x/y) for x, y ≥ 0, without forming a ratio that could overflow or be rounded."""
    x_mantissa, x_exponent = reduce_log(x)
    y_mantissa, y_exponent = reduce_log(y)
    above, below = x_mantissa > SQRT_2 * y_mantissa, x_mantissa < 0.5 * SQRT_2 * y_mantissa
    y_mantissa *= select(above, 2.0, select(below, 0.5, 1.0))
    k = x_exponent - y_exponent + select(above, 1.0, select(below, -1.0, 0.0))

    s = (x_mantissa - y_mantissa) / (x_mantissa + y_mantissa)
    rest = multiply_add(s, multiply_add(s * s, polynomial(s * s, LOG), 2.0), k * LOG2_TAIL)
    return with_log_limits(x, multiply_add(k, LOG2_HEAD, rest)) - with_log_limits(y, 0.0)


@Primitive
def rel_entr(x: float, y: float) -> float:
    """Return x log(x/y), which is 0 at x = 0 ≤ y, and inf if either is negative."""
    value = select(x == 0.0, select(y == y, 0.0, y), x * log_ratio(x, y))
    return select(((x < 0.0) | (y < 0.0)) & (x == x) & (y == y), math.inf, value)


@jitable
def log_series(v: float) -> tuple[float, float, float, float]:
    """Return Σₖ vᵏ/(n + k) for n = 1 to 4 and |v| ≤ LOG_SERIES_RADIUS, from −log(1 − v)."""
    fourth = polynomial(v, LOG_SERIES)
    third = multiply_add(v, fourth, 1 / 3)
    second = multiply_add(v, third, 1 / 2)
    return multiply_add(v, second, 1.0), second, third, fourth


xlogy.differentiate(lambda x, y: log(y), lambda x, y: x * (1.0 / y))
rel_entr.differentiate(lambda x, y: log_ratio(x, y) + 1.0, lambda x, y: -x * (1.0 / y))
log_ratio.differentiate(lambda x, y: 1.0 / x, lambda x, y: -1.0 / y)
