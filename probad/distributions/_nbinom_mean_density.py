"""The negative binomial log-mass by its mean mu and dispersion α, smooth through α = 0.

No formula divides by α, so that the Poisson limit is a point like any other. With
e = (mu − k)/(1 + α mu), v = −αe and h(v) = (v − log(1 + v))/v², the log-mass is

    −deviance(k, e) − α e² h(v) − factorial_excess(k) − log(1 + αk)/2 + ρ(α/(1 + αk)) − ρ(α),

where ρ(1/w) is what Stirling's form leaves of gammaln(w). A count of 1 or 2, for which a short
series for ρ would not do, is reached from 0 by the ratios of successive masses.
"""

import math
from typing import NamedTuple

from probad.distributions._shared.count_density import deviance, factorial_excess, poisson_score
from probad.special._core.coefficients import (
    DIGAMMA_STIRLING,
    GAMMALN_STIRLING,
    LOG_SERIES_RADIUS,
    STIRLING_FROM,
)
from probad.special._core.elementwise import jitable
from probad.special._core.intrinsics import polynomial, select
from probad.special._core.primitive import Primitive, no_slope
from probad.special._elementary.exponential import LOG_2, log, log1p
from probad.special._elementary.logarithms import log_series
from probad.special._gamma import LOG_SQRT_2PI, log_peak, log_peak_slope, trigamma

_DIGAMMA_STIRLING_SLOPE = tuple(2 * i * c for i, c in enumerate(DIGAMMA_STIRLING))[1:]


@jitable
def _remainder_series(u: float) -> tuple[float, float, float]:
    """ρ and its two derivatives, for u ≤ 1/STIRLING_FROM."""
    return (
        u * polynomial(u * u, GAMMALN_STIRLING),
        polynomial(u * u, DIGAMMA_STIRLING),
        u * polynomial(u * u, _DIGAMMA_STIRLING_SLOPE),
    )


@Primitive
def _stirling_remainder(order: float, u: float) -> float:
    """ρ(u) or a derivative, for any u ≥ 0. As a primitive it can leave the row loop."""
    w, series = 1.0 / u, _remainder_series(u)
    value = 0.5 * log(w) - LOG_SQRT_2PI - log_peak(w)
    slope = w * (w * log_peak_slope(w) - 0.5)
    curvature = w * (w * (w * w * trigamma(w + 1.0) + 0.5 - w) - 2.0 * slope)
    direct = select(order == 0.0, value, select(order == 1.0, slope, curvature))
    near = select(order == 0.0, series[0], select(order == 1.0, series[1], series[2]))
    return select(w < STIRLING_FROM, direct, near)


class _Terms(NamedTuple):
    far_count: float  # k, or 0 in place of 1 and 2
    count_share: float  # 1/(1 + α count)
    mean_share: float  # 1/(1 + α mu)
    e: float
    v: float
    log_ratio: float  # log(1 + v)
    h: float


@jitable
def _terms(k: float, mu: float, alpha: float) -> _Terms:
    count = select(k < STIRLING_FROM, 0.0, k)
    mean_share = 1.0 / (1.0 + alpha * mu)
    e = (mu - count) * mean_share
    v, logarithm = -alpha * e, log1p(alpha * count) - log1p(alpha * mu)
    inverse = 1.0 / v
    h = select(abs(v) < LOG_SERIES_RADIUS, log_series(-v)[1], (1.0 - logarithm * inverse) * inverse)
    return _Terms(count, 1.0 / (1.0 + alpha * count), mean_share, e, v, logarithm, h)


@Primitive
def log_dispersed_mass(k: float, mu: float, alpha: float) -> float:
    """The log-mass of a count with the mean mu and the variance mu + alpha mu²."""
    count, count_share, mean_share, e, v, logarithm, h = _terms(k, mu, alpha)
    drop = deviance(count, e, logarithm + (log(mu) - log(count))) - e * (v * h)
    remainders = _remainder_series(alpha * count_share)[0] - _stirling_remainder(0.0, alpha)
    many = remainders - 0.5 * log1p(alpha * count) - factorial_excess(count)
    few = k * (log(mu) - log1p(alpha * mu)) + select(k == 2.0, log1p(alpha) - LOG_2, 0.0)
    value = select(k == 0.0, 0.0, select(count == 0.0, few, many)) - drop
    return select(mean_share > 0.0, value, math.nan)  # α mu may have overflowed


@Primitive
def dispersion_score(k: float, mu: float, alpha: float) -> float:
    """The slope of the log-mass in alpha."""
    count, t, mean_share, e, _, _, h = _terms(k, mu, alpha)
    remainders = t * t * _remainder_series(alpha * t)[1] - _stirling_remainder(1.0, alpha)
    few = select(k == 2.0, 1.0 / (1.0 + alpha), 0.0) - k * mu * mean_share
    return e * (e * h) + select(count == 0.0, few, remainders - 0.5 * count * t)


@Primitive
def dispersion_curvature(k: float, mu: float, alpha: float) -> float:
    """The slope of `dispersion_score` in alpha."""
    count, t, mean_share, e, v, _, h = _terms(k, mu, alpha)
    near = 2.0 * mean_share * log_series(-v)[2] - t
    h_slope = select(abs(v) < LOG_SERIES_RADIUS, near, (t - 2.0 * mean_share * h) * (1.0 / v))
    odds = mu * mean_share
    _, slope, curvature = _remainder_series(alpha * t)
    remainders = t * t * t * (t * curvature - 2.0 * count * slope) - _stirling_remainder(2.0, alpha)
    many = remainders + 0.5 * (count * t) * (count * t)
    few = k * odds * odds - select(k == 2.0, 1.0 / ((1.0 + alpha) * (1.0 + alpha)), 0.0)
    return select(count == 0.0, few, many) - e * (e * (2.0 * odds * h + e * h_slope))


def _mean_share(mu: float, alpha: float) -> float:
    return 1.0 / (1.0 + alpha * mu)


log_dispersed_mass.differentiate(
    no_slope,
    lambda k, mu, alpha: poisson_score(k, mu) * _mean_share(mu, alpha),
    dispersion_score,
)
dispersion_score.differentiate(
    no_slope,
    lambda k, mu, alpha: (mu - k) * _mean_share(mu, alpha) * _mean_share(mu, alpha),
    dispersion_curvature,
)
