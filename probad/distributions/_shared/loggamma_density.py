"""The standardised log of a gamma variate G of shape a = 1/q²: w = log(G/a)/q, for any real q.

Its density is exp(−δ(a) − (exp(qw) − 1 − qw)/q²)/√(2π), where δ is the remainder of Stirling's
formula. That is smooth through q = 0, where w is standard normal.
"""

import math

import numpy as np

from probad.distributions._core import Floats, Shape
from probad.special._core import Primitive, jitable, polynomial, select, zero_partial
from probad.special._core.coefficients import (
    DIGAMMA_STIRLING,
    GAMMALN_STIRLING,
    STIRLING_FROM,
    TETRAGAMMA_STIRLING,
    TRIGAMMA_STIRLING,
)
from probad.special._elementary import exp, expm1, log
from probad.special._gamma import LOG_SQRT_2PI, digamma, gammaln, tetragamma, trigamma

_SERIES_RADIUS = 1.0
# The n-th derivative of h(t) = (eᵗ − 1 − t)/t² is Σₖ tᵏ/(k! (n + k + 1) (n + k + 2)).
_H0, _H1, _H2, _H3 = (
    tuple(1 / (math.factorial(k) * (n + k + 1) * (n + k + 2)) for k in range(19)) for n in range(4)
)
# The third derivative of δ(1/q²), over q³, in powers of q⁴.
_STIRLING_THIRD = tuple(8 * k * (4 * k + 1) * c for k, c in enumerate(DIGAMMA_STIRLING))[1:]
_THIRD_CANCELS_FROM = 12.0
# Below this |q|, a gamma variate's rounding error exceeds its difference from a normal one.
_NORMAL_BELOW = 1e-7


@jitable
def _is_large_shape(q: float) -> bool:
    return q * q < 1.0 / STIRLING_FROM


@jitable
def _scaled_digamma_remainder(q: float) -> float:
    """Return −a² δ′(a)."""
    v, a = q * q, 1.0 / (q * q)
    direct = a * (a * (log(a) - digamma(a)) - 0.5)
    return select(_is_large_shape(q), polynomial(v * v, DIGAMMA_STIRLING), direct)


@Primitive
def stirling_by_q(q: float) -> float:
    """Return δ(1/q²), which is near q²/12."""
    v, a = q * q, 1.0 / (q * q)
    direct = gammaln(a) - (a - 0.5) * log(a) + a - LOG_SQRT_2PI
    return select(_is_large_shape(q), v * polynomial(v * v, GAMMALN_STIRLING), direct)


@Primitive
def stirling_by_q_d1(q: float) -> float:
    return 2.0 * q * _scaled_digamma_remainder(q)


@Primitive
def stirling_by_q_d2(q: float) -> float:
    v, a = q * q, 1.0 / (q * q)
    direct = a * (a * (a * trigamma(a) - 1.0) - 0.5)
    scaled = select(_is_large_shape(q), polynomial(v * v, TRIGAMMA_STIRLING), direct)  # a³ δ″(a)
    return 4.0 * scaled - 6.0 * _scaled_digamma_remainder(q)


@Primitive
def stirling_by_q_d3(q: float) -> float:
    v, a = q * q, 1.0 / (q * q)
    direct = a * (1.0 - a - a * a * a * tetragamma(a + 1.0))
    scaled = select(_is_large_shape(q), polynomial(v * v, TETRAGAMMA_STIRLING), direct)  # −a⁴ δ‴(a)
    total = (8.0 * scaled - 9.0 * stirling_by_q_d2(q) - 30.0 * _scaled_digamma_remainder(q)) / q
    return select(a > _THIRD_CANCELS_FROM, q * v * polynomial(v * v, _STIRLING_THIRD), total)


@jitable
def exp_remainders(t: float) -> tuple[float, float, float, float]:
    """Return h(t) = (eᵗ − 1 − t)/t², and its first three derivatives."""
    inverse, is_near = 1.0 / t, abs(t) < _SERIES_RADIUS
    zeroth = (expm1(t) * inverse - 1.0) * inverse
    first = (expm1(t) * inverse - 2.0 * zeroth) * inverse
    second = ((exp(t) - 2.0 * zeroth) * inverse - 4.0 * first) * inverse
    third = ((exp(t) - 6.0 * first) * inverse - 6.0 * second) * inverse
    return (
        select(is_near, polynomial(t, _H0), zeroth),
        select(is_near, polynomial(t, _H1), first),
        select(is_near, polynomial(t, _H2), second),
        select(is_near, polynomial(t, _H3), third),
    )


@Primitive
def _exp_remainder(n: float, t: float) -> float:
    """Return the n-th derivative of h, or NaN beyond the third."""
    zeroth, first, second, third = exp_remainders(t)
    higher = select(n == 2.0, second, select(n == 3.0, third, math.nan))
    return select(n == 0.0, zeroth, select(n == 1.0, first, higher))


@jitable
def log_loggamma_density(w: float, q: float) -> float:
    """Return the log-density at a finite w."""
    log_peak, t = -(stirling_by_q(q) + LOG_SQRT_2PI), q * w
    if abs(t) < _SERIES_RADIUS:
        return log_peak - w * (w * _exp_remainder(0.0, t))
    return log_peak - (expm1(t) - t) / q / q


def draw_loggamma(rng: np.random.Generator, shape: Shape, q: Floats) -> Floats:
    """Draw w. G comes from a variate of shape a + 1, as it may underflow for a small a."""
    is_normal = np.abs(q) < _NORMAL_BELOW
    q = np.where(is_normal, 1.0, q)
    a = q**-2.0
    logs = np.log(rng.standard_gamma(a + 1, shape) / a) - rng.standard_exponential(shape) / a
    return np.where(is_normal, rng.standard_normal(shape), logs / q)


stirling_by_q.differentiate(lambda q: stirling_by_q_d1(q))
stirling_by_q_d1.differentiate(lambda q: stirling_by_q_d2(q))
stirling_by_q_d2.differentiate(lambda q: stirling_by_q_d3(q))
_exp_remainder.differentiate(zero_partial, lambda n, t: _exp_remainder(n + 1.0, t))
