"""Differences of gammaln and of its derivatives, without cancellation.

When b is far smaller than a, f(a + b) − f(a) cancels. Here it is taken term by term: three steps of
the recurrence, and then Stirling's series with divided differences of its polynomial.
"""

import math

from probad.special._core import Primitive, jitable, multiply_add, select
from probad.special._core.coefficients import (
    DIGAMMA_STIRLING,
    GAMMALN_STIRLING,
    STIRLING_FROM,
    TETRAGAMMA_STIRLING,
    TRIGAMMA_STIRLING,
)
from probad.special._elementary import log, log1p
from probad.special._gamma import digamma, gammaln, polygamma, tetragamma, trigamma


@jitable
def _divided_difference(u: float, v: float, coefficients: tuple[float, ...]) -> tuple[float, float]:
    """Return P(v²) and (P(u²) − P(v²))/(u − v)."""
    value, divided = 0.0, 0.0
    for i in range(len(coefficients)):
        divided = multiply_add(divided, u * u, value)
        value = multiply_add(value, v * v, coefficients[len(coefficients) - 1 - i])
    return value, divided * (u + v)


@jitable
def _reciprocals(a: float, b: float) -> tuple[float, float, float]:
    """Return 1/a, 1/(a + b) and their difference."""
    u, v = 1.0 / a, 1.0 / (a + b)
    return u, v, b * v * u


@jitable
def gammaln_remainder_diff(w: float, b: float) -> float:
    """Return gammaln_remainder(w) − gammaln_remainder(w + b)."""
    u, v, gap = _reciprocals(w, b)
    value, divided = _divided_difference(u, v, GAMMALN_STIRLING)
    return gap * (value + u * divided)


@jitable
def digamma_remainder_diff(w: float, b: float) -> float:
    """Return digamma_remainder(w) − digamma_remainder(w + b)."""
    u, v, gap = _reciprocals(w, b)
    value, divided = _divided_difference(u, v, DIGAMMA_STIRLING)
    return gap * (0.5 + (u + v) * value + u * u * divided)


@jitable
def _may_cancel(a: float, b: float) -> bool:
    """Return whether a + b is positive and near a. Otherwise the naive difference is accurate."""
    return (b > -0.5 * a) & (b < 1e3 * a) & (a < math.inf)


@Primitive
def log_poch(a: float, b: float) -> float:
    """Return gammaln(a + b) − gammaln(a), the logarithm of the Pochhammer symbol."""
    w = a + STIRLING_FROM
    leading = (w - 0.5) * log1p(b * (1.0 / w)) + b * (log(w + b) - 1.0)
    stirling = leading - gammaln_remainder_diff(w, b)
    recurrence = log1p(b / a) + log1p(b / (a + 1.0)) + log1p(b / (a + 2.0))
    return select(_may_cancel(a, b), stirling - recurrence, gammaln(a + b) - gammaln(a))


@Primitive
def digamma_diff(a: float, b: float) -> float:
    """Return digamma(a + b) − digamma(a)."""
    w = a + STIRLING_FROM
    difference = log1p(b * (1.0 / w)) + digamma_remainder_diff(w, b)
    for k in range(3):
        difference += _reciprocals(a + k, b)[2]
    return select(_may_cancel(a, b), difference, digamma(a + b) - digamma(a))


@Primitive
def trigamma_diff(a: float, b: float) -> float:
    """Return trigamma(a + b) − trigamma(a)."""
    u, v, gap = _reciprocals(a + STIRLING_FROM, b)
    value, divided = _divided_difference(u, v, TRIGAMMA_STIRLING)
    decrease = gap * (1.0 + 0.5 * (u + v) + (u * u + u * v + v * v) * value + u * u * u * divided)
    for k in range(3):
        u, v, gap = _reciprocals(a + k, b)
        decrease += gap * (u + v)
    return select(_may_cancel(a, b), -decrease, trigamma(a + b) - trigamma(a))


@Primitive
def tetragamma_diff(a: float, b: float) -> float:
    """Return tetragamma(a + b) − tetragamma(a)."""
    u, v, gap = _reciprocals(a + STIRLING_FROM, b)
    value, divided = _divided_difference(u, v, TETRAGAMMA_STIRLING)
    series = (u + v) * (u * u + v * v) * value + u * u * u * u * divided
    increase = gap * ((u + v) + (u * u + u * v + v * v) + series)
    for k in range(3):
        u, v, gap = _reciprocals(a + k, b)
        increase += 2.0 * gap * (u * u + u * v + v * v)
    return select(_may_cancel(a, b), increase, tetragamma(a + b) - tetragamma(a))


log_poch.differentiate(lambda a, b: digamma_diff(a, b), lambda a, b: digamma(a + b))
digamma_diff.differentiate(lambda a, b: trigamma_diff(a, b), lambda a, b: trigamma(a + b))
trigamma_diff.differentiate(lambda a, b: tetragamma_diff(a, b), lambda a, b: tetragamma(a + b))
tetragamma_diff.differentiate(None, lambda a, b: polygamma(3.0, a + b))
