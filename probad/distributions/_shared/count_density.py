"""The Poisson, binomial and negative binomial log-pmfs, accurate for counts of any size.

For large counts their terms cancel. Stirling's series cancels them analytically, and leaves the
`deviance` of each count from its expectation. Derivatives in a count are zero.
"""

from probad.special._beta_prime_density import LOG_RADIUS, tail_integrand
from probad.special._core import Primitive, jitable, polynomial, select, zero_partial
from probad.special._core.coefficients import LOG, STIRLING_FROM
from probad.special._elementary import LOG_2, exp, expit, log, log1p, log_expit
from probad.special._gamma import (
    LOG_SQRT_2PI,
    digamma_remainder,
    gammaln_remainder,
    log_minus_digamma,
    log_peak,
)
from probad.special._gamma_differences import trigamma_diff


@jitable
def deviance(k: float, excess: float, logarithm: float) -> float:
    """Return m − k − k log(m/k) for m = k + excess. `logarithm` is log(m/k), unused near 0."""
    s = excess / (2.0 * k + excess)
    series = excess * s - k * s * s * s * polynomial(s * s, LOG)
    return select(abs(s) < LOG_RADIUS, series, excess - select(k == 0.0, 0.0, k * logarithm))


@jitable
def factorial_remainder(k: float) -> float:
    """Return log(k!) − (k log(k) − k). Below STIRLING_FROM, k must be an integer."""
    large = 0.5 * log(k) + LOG_SQRT_2PI + gammaln_remainder(k)
    return select(k < STIRLING_FROM, select(k == 2.0, 2.0 - LOG_2, k), large)


@jitable
def _log_poisson(k: float, mu: float, log_mu: float) -> float:
    return 0.0 - (deviance(k, mu - k, log_mu - log(k)) + factorial_remainder(k))


@Primitive
def log_poisson_mass(k: float, mu: float) -> float:
    """Return log(muᵏ exp(−mu)/k!)."""
    return _log_poisson(k, mu, log(mu))


@Primitive
def log_poisson_mass_by_log(k: float, log_mu: float) -> float:
    return _log_poisson(k, exp(log_mu), log_mu)


@Primitive
def poisson_score(k: float, mu: float) -> float:
    """Return k/mu − 1."""
    return select(k == 0.0, -1.0, (k - mu) / mu)


@jitable
def count_residual(a: float, b: float, p: float, q: float) -> float:
    """Return (aq − bp)/(p + q) without cancellation: a minus its expected share of a + b."""
    return tail_integrand(a, b, p, q)[0].rate


@jitable
def pair_deviance(a: float, b: float, excess: float, log_p: float, log_q: float) -> float:
    """Return the deviance of a and b from (a + b) p and (a + b) q. `excess` is (a + b) p − a."""
    log_total = log(a + b)
    first = deviance(a, excess, log_p + (log_total - log(a)))
    return first + deviance(b, -excess, log_q + (log_total - log(b)))


@jitable
def log_binomial_peak(k: float, m: float) -> float:
    """Return the log-pmf of k successes and m failures at p = k/(k + m), its maximum."""
    interior = factorial_remainder(k + m) - factorial_remainder(k) - factorial_remainder(m)
    return select((k == 0.0) | (m == 0.0), 0.0, interior)


@Primitive
def log_binomial_mass(k: float, m: float, p: float) -> float:
    """Return the log-mass of k successes and m failures."""
    excess = -count_residual(k, m, p, 1.0 - p)
    return log_binomial_peak(k, m) - pair_deviance(k, m, excess, log(p), log1p(-p))


@Primitive
def log_binomial_mass_by_logit(k: float, m: float, logit_p: float) -> float:
    excess = -count_residual(k, m, expit(logit_p), expit(-logit_p))
    total_deviance = pair_deviance(k, m, excess, log_expit(logit_p), log_expit(-logit_p))
    return log_binomial_peak(k, m) - total_deviance


@Primitive
def _binomial_score(k: float, m: float, p: float) -> float:
    """Return k/p − m/(1 − p)."""
    q = 1.0 - p
    numerator = select(k == 0.0, -m, select(m == 0.0, k, count_residual(k, m, p, q)))
    return numerator / (select(k == 0.0, 1.0, p) * select(m == 0.0, 1.0, q))


@Primitive
def log_nbinom_mass(k: float, n: float, p: float) -> float:
    """Return the log-mass of k failures before the n-th success, for any real n > 0."""
    log_p, log_q, total = log(p), log1p(-p), n + k
    log_choose = log(n) + select(k == 2.0, log1p(n) - LOG_2, 0.0)
    small_k = n * log_p + select(k == 0.0, 0.0, log_choose + k * log_q)

    peaks = log_peak(n) - (0.5 * log(total) - LOG_SQRT_2PI - gammaln_remainder(total))
    total_deviance = pair_deviance(n, k, -count_residual(n, k, p, 1.0 - p), log_p, log_q)
    return select(k < STIRLING_FROM, small_k, peaks - factorial_remainder(k) - total_deviance)


@Primitive
def _nbinom_size_score(k: float, n: float, p: float) -> float:
    """Return digamma(n + k) − digamma(n) + log(p)."""
    small_k = log(p) + select(k == 0.0, 0.0, 1.0 / n + select(k == 2.0, 1.0 / (n + 1.0), 0.0))
    change = -count_residual(n, k, p, 1.0 - p) / n
    logarithm = select(abs(change) < 0.5, log1p(change), log(p) + (log(n + k) - log(n)))
    large_k = logarithm + (log_minus_digamma(n) - digamma_remainder(n + k))
    return select(k < STIRLING_FROM, small_k, large_k)


log_poisson_mass.differentiate(zero_partial, poisson_score)
log_poisson_mass_by_log.differentiate(zero_partial, lambda k, log_mu: k - exp(log_mu))
poisson_score.differentiate(zero_partial, lambda k, mu: -k * (1.0 / mu) * (1.0 / mu))

log_binomial_mass.differentiate(zero_partial, zero_partial, _binomial_score)
log_binomial_mass_by_logit.differentiate(
    zero_partial, zero_partial, lambda k, m, logit_p: k * expit(-logit_p) - m * expit(logit_p)
)
_binomial_score.differentiate(
    lambda k, m, p: 1.0 / p,
    lambda k, m, p: -1.0 / (1.0 - p),
    lambda k, m, p: -k * (1.0 / p) * (1.0 / p) - m * (1.0 / (1.0 - p)) * (1.0 / (1.0 - p)),
)

log_nbinom_mass.differentiate(
    zero_partial, _nbinom_size_score, lambda k, n, p: _binomial_score(n, k, p)
)
_nbinom_size_score.differentiate(
    zero_partial, lambda k, n, p: trigamma_diff(n, k), lambda k, n, p: 1.0 / p
)
