"""Differences of gammaln and of its derivatives.

When b is far smaller than a, f(a + b) − f(a) cancels. Here it is taken term by term: three steps
of the recurrence, and then Stirling's form with divided differences of its polynomial.
"""

import math

from probad.special._core.coefficients import (
    DIGAMMA_STIRLING,
    GAMMALN_STIRLING,
    STIRLING_FROM,
    TRIGAMMA_STIRLING,
)
from probad.special._core.elementwise import jitable
from probad.special._core.intrinsics import multiply_add, select
from probad.special._core.primitive import Primitive
from probad.special._elementary.exponential import log, log1p
from probad.special._gamma import digamma, gammaln, polygamma, trigamma


@jitable
def chord(u: float, v: float, coefficients: tuple[float, ...]) -> tuple[float, float]:
    """P(v²) and (P(u²) − P(v²))/(u − v)."""
    value, slope = 0.0, 0.0
    for i in range(len(coefficients)):
        slope = multiply_add(slope, u * u, value)
        value = multiply_add(value, v * v, coefficients[len(coefficients) - 1 - i])
    return value, slope * (u + v)


@jitable
def inverses(a: float, b: float) -> tuple[float, float, float]:
    """1/a, 1/(a + b) and their difference."""
    u, v = 1.0 / a, 1.0 / (a + b)
    return u, v, b * v * u


@jitable
def gammaln_remainder_diff(w: float, b: float) -> float:
    """Return gammaln_remainder(w) − gammaln_remainder(w + b)."""
    u, v, gap = inverses(w, b)
    value, slope = chord(u, v, GAMMALN_STIRLING)
    return gap * (value + u * slope)


@jitable
def digamma_remainder_diff(w: float, b: float) -> float:
    """Return digamma_remainder(w) − digamma_remainder(w + b)."""
    u, v, gap = inverses(w, b)
    value, slope = chord(u, v, DIGAMMA_STIRLING)
    return gap * (0.5 + (u + v) * value + u * u * slope)


@jitable
def _is_step(a: float, b: float) -> bool:
    """Whether a + b is positive and not far from a. Otherwise a plain difference will do."""
    return (b > -0.5 * a) & (b < 1e3 * a) & (a < math.inf)


@Primitive
def log_rising(a: float, b: float) -> float:
    """gammaln(a + b) − gammaln(a)."""
    w = a + STIRLING_FROM
    leading = (w - 0.5) * log1p(b * (1.0 / w)) + b * (log(w + b) - 1.0)
    stirling = leading - gammaln_remainder_diff(w, b)
    steps = log1p(b / a) + log1p(b / (a + 1.0)) + log1p(b / (a + 2.0))
    return select(_is_step(a, b), stirling - steps, gammaln(a + b) - gammaln(a))


@Primitive
def digamma_step(a: float, b: float) -> float:
    """digamma(a + b) − digamma(a)."""
    w = a + STIRLING_FROM
    step = log1p(b * (1.0 / w)) + digamma_remainder_diff(w, b)
    for k in range(3):
        step += inverses(a + k, b)[2]
    return select(_is_step(a, b), step, digamma(a + b) - digamma(a))


@Primitive
def trigamma_step(a: float, b: float) -> float:
    """trigamma(a + b) − trigamma(a)."""
    u, v, gap = inverses(a + STIRLING_FROM, b)
    value, slope = chord(u, v, TRIGAMMA_STIRLING)
    drop = gap * (1.0 + 0.5 * (u + v) + (u * u + u * v + v * v) * value + u * u * u * slope)
    for k in range(3):
        u, v, gap = inverses(a + k, b)
        drop += gap * (u + v)
    return select(_is_step(a, b), -drop, trigamma(a + b) - trigamma(a))


log_rising.differentiate(lambda a, b: digamma_step(a, b), lambda a, b: digamma(a + b))
digamma_step.differentiate(lambda a, b: trigamma_step(a, b), lambda a, b: trigamma(a + b))
trigamma_step.differentiate(None, lambda a, b: polygamma(2.0, a + b))
