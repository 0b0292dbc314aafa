"""The Poisson, binomial and negative binomial log-masses, right for counts of any size.

For large counts the terms of each are far larger than their sum. Stirling's form lets them cancel
on paper, and leaves a `deviance` for each count from its expectation. A count has no slope.
"""

from probad.special._beta_prime_density import LOG_RADIUS, locate
from probad.special._core.coefficients import LOG, STIRLING_FROM
from probad.special._core.elementwise import jitable
from probad.special._core.intrinsics import polynomial, select
from probad.special._core.primitive import Primitive, no_slope
from probad.special._elementary.exponential import LOG_2, exp, log, log1p
from probad.special._elementary.logistic import expit, log_expit
from probad.special._gamma import (
    LOG_SQRT_2PI,
    digamma_remainder,
    gammaln_remainder,
    log_peak,
    log_peak_slope,
)
from probad.special._gamma_differences import trigamma_step


@jitable
def deviance(k: float, excess: float, logarithm: float) -> float:
    """m − k − k log(m/k) for m = k + excess. `logarithm` is log(m/k), needed only far from 0."""
    s = excess / (2.0 * k + excess)
    series = excess * s - k * s * s * s * polynomial(s * s, LOG)
    return select(abs(s) < LOG_RADIUS, series, excess - select(k == 0.0, 0.0, k * logarithm))


@jitable
def factorial_excess(k: float) -> float:
    """log(k!) − (k log(k) − k), for a k that is whole if it is below STIRLING_FROM."""
    large = 0.5 * log(k) + LOG_SQRT_2PI + gammaln_remainder(k)
    return select(k < STIRLING_FROM, select(k == 2.0, 2.0 - LOG_2, k), large)


@jitable
def _log_poisson(k: float, mu: float, log_mu: float) -> float:
    return 0.0 - (deviance(k, mu - k, log_mu - log(k)) + factorial_excess(k))


@Primitive
def log_poisson_mass(k: float, mu: float) -> float:
    """log(muᵏ exp(−mu)/k!)."""
    return _log_poisson(k, mu, log(mu))


@Primitive
def log_poisson_mass_by_log(k: float, log_mu: float) -> float:
    return _log_poisson(k, exp(log_mu), log_mu)


@Primitive
def poisson_score(k: float, mu: float) -> float:
    """k/mu − 1."""
    return select(k == 0.0, -1.0, (k - mu) / mu)


@jitable
def surplus(a: float, b: float, p: float, q: float) -> float:
    """(aq − bp)/(p + q) without cancellation: how far a is above its share of a + b."""
    return locate(a, b, p, q)[0].slope


@jitable
def split_deviance(a: float, b: float, excess: float, log_p: float, log_q: float) -> float:
    """That of a and b from the shares p and q of their sum. `excess` is (a + b) p − a."""
    log_total = log(a + b)
    first = deviance(a, excess, log_p + (log_total - log(a)))
    return first + deviance(b, -excess, log_q + (log_total - log(b)))


@jitable
def log_binomial_peak(k: float, m: float) -> float:
    """The log-mass of k successes and m failures at the chance k/(k + m)."""
    inside = factorial_excess(k + m) - factorial_excess(k) - factorial_excess(m)
    return select((k == 0.0) | (m == 0.0), 0.0, inside)


@Primitive
def log_binomial_mass(k: float, m: float, p: float) -> float:
    """The log-mass of k successes and m failures."""
    excess = -surplus(k, m, p, 1.0 - p)
    return log_binomial_peak(k, m) - split_deviance(k, m, excess, log(p), log1p(-p))


@Primitive
def log_binomial_mass_by_logit(k: float, m: float, logit_p: float) -> float:
    excess = -surplus(k, m, expit(logit_p), expit(-logit_p))
    drop = split_deviance(k, m, excess, log_expit(logit_p), log_expit(-logit_p))
    return log_binomial_peak(k, m) - drop


@Primitive
def _binomial_score(k: float, m: float, p: float) -> float:
    """k/p − m/(1 − p)."""
    q = 1.0 - p
    top = select(k == 0.0, -m, select(m == 0.0, k, surplus(k, m, p, q)))
    return top / (select(k == 0.0, 1.0, p) * select(m == 0.0, 1.0, q))


@Primitive
def log_nbinom_mass(k: float, n: float, p: float) -> float:
    """The log-mass of k failures before the n-th success, for any real n > 0."""
    log_p, log_q, total = log(p), log1p(-p), n + k
    ways = log(n) + select(k == 2.0, log1p(n) - LOG_2, 0.0)
    few = n * log_p + select(k == 0.0, 0.0, ways + k * log_q)

    peaks = log_peak(n) - (0.5 * log(total) - LOG_SQRT_2PI - gammaln_remainder(total))
    drop = split_deviance(n, k, -surplus(n, k, p, 1.0 - p), log_p, log_q)
    return select(k < STIRLING_FROM, few, peaks - factorial_excess(k) - drop)


@Primitive
def _nbinom_size_score(k: float, n: float, p: float) -> float:
    """digamma(n + k) − digamma(n) + log(p)."""
    few = log(p) + select(k == 0.0, 0.0, 1.0 / n + select(k == 2.0, 1.0 / (n + 1.0), 0.0))
    change = -surplus(n, k, p, 1.0 - p) / n
    logarithm = select(abs(change) < 0.5, log1p(change), log(p) + (log(n + k) - log(n)))
    many = logarithm + (log_peak_slope(n) - digamma_remainder(n + k))
    return select(k < STIRLING_FROM, few, many)


log_poisson_mass.differentiate(no_slope, poisson_score)
log_poisson_mass_by_log.differentiate(no_slope, lambda k, log_mu: k - exp(log_mu))
poisson_score.differentiate(no_slope, lambda k, mu: -k * (1.0 / mu) * (1.0 / mu))

log_binomial_mass.differentiate(no_slope, no_slope, _binomial_score)
log_binomial_mass_by_logit.differentiate(
    no_slope, no_slope, lambda k, m, logit_p: k * expit(-logit_p) - m * expit(logit_p)
)
_binomial_score.differentiate(
    lambda k, m, p: 1.0 / p,
    lambda k, m, p: -1.0 / (1.0 - p),
    lambda k, m, p: -k * (1.0 / p) * (1.0 / p) - m * (1.0 / (1.0 - p)) * (1.0 / (1.0 - p)),
)

log_nbinom_mass.differentiate(
    no_slope, _nbinom_size_score, lambda k, n, p: _binomial_score(n, k, p)
)
_nbinom_size_score.differentiate(
    no_slope, lambda k, n, p: trigamma_step(n, k), lambda k, n, p: 1.0 / p
)
