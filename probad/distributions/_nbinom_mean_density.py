"""The negative binomial log-pmf by its mean mu and dispersion α, smooth through α = 0.

No formula divides by α, so the Poisson limit is a regular point. With e = (mu − k)/(1 + α mu), v =
−αe and h(v) = (v − log(1 + v))/v², the log-pmf is
    −deviance(k, e) − α e² h(v) − factorial_remainder(k) − log(1 + αk)/2 + ρ(α/(1 + αk)) − ρ(α),
where ρ(1/w) is the remainder of Stirling's formula for gammaln(w). A short series for ρ is not
accurate at k = 1 or 2, so those follow from k = 0 by the ratios of successive masses.
"""

import math
from typing import NamedTuple

from probad.distributions._shared.count_density import deviance, factorial_remainder, poisson_score
from probad.special._core import Primitive, jitable, polynomial, select, zero_partial
from probad.special._core.coefficients import (
    DIGAMMA_STIRLING,
    GAMMALN_STIRLING,
    LOG_SERIES_RADIUS,
    STIRLING_FROM,
)
from probad.special._elementary import LOG_2, log, log1p, log_series
from probad.special._gamma import LOG_SQRT_2PI, log_minus_digamma, log_peak, tetragamma, trigamma

_DIGAMMA_STIRLING_DERIVATIVE = tuple(2 * i * c for i, c in enumerate(DIGAMMA_STIRLING))[1:]
_DIGAMMA_STIRLING_SECOND = tuple(
    (2 * i + 1) * c for i, c in enumerate(_DIGAMMA_STIRLING_DERIVATIVE)
)


@jitable
def _remainder_series(u: float) -> tuple[float, float, float]:
    """Return ρ and its two derivatives, for u ≤ 1/STIRLING_FROM."""
    return (
        u * polynomial(u * u, GAMMALN_STIRLING),
        polynomial(u * u, DIGAMMA_STIRLING),
        u * polynomial(u * u, _DIGAMMA_STIRLING_DERIVATIVE),
    )


@Primitive
def _stirling_remainder(order: float, u: float) -> float:
    """Return ρ(u) or a derivative, for any u ≥ 0. As a primitive it is hoisted out of loops."""
    w, series = 1.0 / u, _remainder_series(u)
    value = 0.5 * log(w) - LOG_SQRT_2PI - log_peak(w)
    first = w * (w * log_minus_digamma(w) - 0.5)
    second = w * (w * (w * w * trigamma(w + 1.0) + 0.5 - w) - 2.0 * first)
    direct = select(order == 0.0, value, select(order == 1.0, first, second))
    near = select(order == 0.0, series[0], select(order == 1.0, series[1], series[2]))
    return select(w < STIRLING_FROM, direct, near)


@Primitive
def _stirling_remainder_third(u: float) -> float:
    """Return the third derivative of ρ, for any u ≥ 0."""
    w = 1.0 / u
    lower = _stirling_remainder(1.0, u) + u * _stirling_remainder(2.0, u)
    direct = w * w * (w * (1.0 - w - w * w * w * tetragamma(w + 1.0)) - 6.0 * lower)
    return select(w < STIRLING_FROM, direct, polynomial(u * u, _DIGAMMA_STIRLING_SECOND))


class _Terms(NamedTuple):
    large_count: float  # k, or 0 in place of 1 and 2
    p_at_count: float  # 1/(1 + α count)
    p: float  # 1/(1 + α mu)
    e: float
    v: float
    log_ratio: float  # log(1 + v)
    h: float


@jitable
def _terms(k: float, mu: float, alpha: float) -> _Terms:
    count = select(k < STIRLING_FROM, 0.0, k)
    p = 1.0 / (1.0 + alpha * mu)
    e = (mu - count) * p
    v, logarithm = -alpha * e, log1p(alpha * count) - log1p(alpha * mu)
    inverse = 1.0 / v
    h = select(abs(v) < LOG_SERIES_RADIUS, log_series(-v)[1], (1.0 - logarithm * inverse) * inverse)
    return _Terms(count, 1.0 / (1.0 + alpha * count), p, e, v, logarithm, h)


@Primitive
def log_nbinom_mean_mass(k: float, mu: float, alpha: float) -> float:
    """Return the log-mass of a count with the mean mu and the variance mu + alpha mu²."""
    count, p_at_count, p, e, v, logarithm, h = _terms(k, mu, alpha)
    total_deviance = deviance(count, e, logarithm + (log(mu) - log(count))) - e * (v * h)
    remainders = _remainder_series(alpha * p_at_count)[0] - _stirling_remainder(0.0, alpha)
    large_k = remainders - 0.5 * log1p(alpha * count) - factorial_remainder(count)
    small_k = k * (log(mu) - log1p(alpha * mu)) + select(k == 2.0, log1p(alpha) - LOG_2, 0.0)
    value = select(k == 0.0, 0.0, select(count == 0.0, small_k, large_k)) - total_deviance
    return select(p > 0.0, value, math.nan)  # α mu may have overflowed


@Primitive
def dispersion_score(k: float, mu: float, alpha: float) -> float:
    """Return the derivative of the log-pmf in alpha."""
    count, t, p, e, _, _, h = _terms(k, mu, alpha)
    remainders = t * t * _remainder_series(alpha * t)[1] - _stirling_remainder(1.0, alpha)
    small_k = select(k == 2.0, 1.0 / (1.0 + alpha), 0.0) - k * mu * p
    return e * (e * h) + select(count == 0.0, small_k, remainders - 0.5 * count * t)


@jitable
def _scaled_h_prime(terms: _Terms) -> float:
    """Return p h′(v)."""
    _, t, p, _, v, _, h = terms
    near = 2.0 * p * log_series(-v)[2] - t
    return select(abs(v) < LOG_SERIES_RADIUS, near, (t - 2.0 * p * h) * (1.0 / v))


@Primitive
def dispersion_hessian(k: float, mu: float, alpha: float) -> float:
    """Return the second derivative of the log-pmf in alpha."""
    terms = _terms(k, mu, alpha)
    count, t, p, e, _, _, h = terms
    dh, odds = _scaled_h_prime(terms), mu * p
    _, first, second = _remainder_series(alpha * t)
    remainders = t * t * t * (t * second - 2.0 * count * first) - _stirling_remainder(2.0, alpha)
    large_k = remainders + 0.5 * (count * t) * (count * t)
    small_k = k * odds * odds - select(k == 2.0, 1.0 / ((1.0 + alpha) * (1.0 + alpha)), 0.0)
    return select(count == 0.0, small_k, large_k) - e * (e * (2.0 * odds * h + e * dh))


@Primitive
def dispersion_third(k: float, mu: float, alpha: float) -> float:
    """Return the third derivative of the log-pmf in alpha."""
    terms = _terms(k, mu, alpha)
    count, t, p, e, v, _, h = terms
    dh, odds, u, ct = _scaled_h_prime(terms), mu * p, alpha * t, count * t
    near = 6.0 * p * p * log_series(-v)[3] - (1.0 + 2.0 * v) * t * t
    d2h = select(abs(v) < LOG_SERIES_RADIUS, near, -(t * t + 3.0 * p * dh) * (1.0 / v))  # p² h″(v)
    _, first, second = _remainder_series(u)
    third = polynomial(u * u, _DIGAMMA_STIRLING_SECOND)
    at_count = t * t * (t * t * (t * t * third - 6.0 * ct * second) + 6.0 * ct * ct * first)
    large_k = at_count - _stirling_remainder_third(alpha) - ct * ct * ct
    inverse = select(k == 2.0, 1.0 / (1.0 + alpha), 0.0)
    small_k = 2.0 * (inverse * inverse * inverse - k * odds * odds * odds)
    deviances = e * (e * (6.0 * odds * (odds * h + e * dh) + e * (e * d2h)))
    return select(count == 0.0, small_k, large_k) + deviances


def _success_p(mu: float, alpha: float) -> float:
    return 1.0 / (1.0 + alpha * mu)


def _hessian_dmu(k: float, mu: float, alpha: float) -> float:
    p = _success_p(mu, alpha)
    return 2.0 * ((k - mu) * p) * (mu * p) * p


log_nbinom_mean_mass.differentiate(
    zero_partial,
    lambda k, mu, alpha: poisson_score(k, mu) * _success_p(mu, alpha),
    dispersion_score,
)
dispersion_score.differentiate(
    zero_partial,
    lambda k, mu, alpha: (mu - k) * _success_p(mu, alpha) * _success_p(mu, alpha),
    dispersion_hessian,
)
dispersion_hessian.differentiate(zero_partial, _hessian_dmu, dispersion_third)
