"""The beta-binomial log-pmf of k successes and m failures, for counts and shapes of any size.

By Bayes' rule it is a binomial pmf times a beta prior over the beta posterior, at any probability
p. At the posterior mean each log-term is its maximum minus a deviance, and nothing large cancels.
"""

from probad.distributions._shared.count_density import (
    count_residual,
    log_binomial_peak,
    pair_deviance,
)
from probad.special._core import Primitive, jitable, select, zero_partial
from probad.special._core.coefficients import STIRLING_FROM
from probad.special._elementary import log, log1p, log_ratio
from probad.special._gamma import log_minus_digamma, log_peak
from probad.special._gamma_differences import (
    digamma_remainder_diff,
    gammaln_remainder_diff,
    log_poch,
    trigamma_diff,
)


@jitable
def _log_peak_diff(a: float, b: float) -> float:
    """Return log_peak(a + b) − log_peak(a), for a ≥ STIRLING_FROM."""
    return 0.5 * log1p(b * (1.0 / a)) + gammaln_remainder_diff(a, b)


@jitable
def _peak_prime_drop(a: float, count: float) -> float:
    """Return log_minus_digamma(a) − log_minus_digamma(a + count)."""
    large = digamma_remainder_diff(a, count)
    return select(a < STIRLING_FROM, log_minus_digamma(a) - log_minus_digamma(a + count), large)


@jitable
def _excess(k: float, m: float, a: float, b: float) -> float:
    """Return (k + m) p − k, which is also a − (a + b) p."""
    return count_residual(a, b, k, m) * ((k + m) / (a + b + (k + m)))


@Primitive
def log_betabinom_mass(k: float, m: float, a: float, b: float) -> float:
    n, excess = k + m, _excess(k, m, a, b)
    log_p, log_q = log_ratio(a + k, a + b + n), log_ratio(b + m, a + b + n)
    deviance = pair_deviance(k, m, excess, log_p, log_q)
    deviance += pair_deviance(a, b, -excess, log_p, log_q)
    prior = log_peak(a) + log_peak(b) - log_peak(a + b)
    posterior = log_peak(a + k) + log_peak(b + m) - log_peak(a + b + n)
    interior = log_binomial_peak(k, m) + (prior - posterior) - deviance

    # If all trials have the likelier outcome, the probability may be near 1 and its log tiny.
    small, large = select(a < b, a, b), select(a < b, b, a)
    by_peaks = _log_peak_diff(large + n, small) - _log_peak_diff(large, small) - deviance
    by_factorials = log_poch(large, small) - log_poch(large + n, small)
    at_end = select(large < STIRLING_FROM, by_factorials, by_peaks)
    return select(n == 0.0, 0.0, select(select(a < b, k, m) == 0.0, at_end, interior))


@Primitive
def betabinom_score(k: float, m: float, a: float, b: float) -> float:
    """Return the derivative of the log-pmf in a. Exchanging the roles gives that in b."""
    n = k + m
    change = -_excess(k, m, a, b) / a
    far = log_ratio(a + k, a + b + n) + (log(a + b) - log(a))
    logarithm = select(abs(change) < 0.5, log1p(change), far)
    return select(n == 0.0, 0.0, logarithm + (_peak_prime_drop(a, k) - _peak_prime_drop(a + b, n)))


log_betabinom_mass.differentiate(
    zero_partial, zero_partial, betabinom_score, lambda k, m, a, b: betabinom_score(m, k, b, a)
)
betabinom_score.differentiate(
    zero_partial,
    zero_partial,
    lambda k, m, a, b: trigamma_diff(a, k) - trigamma_diff(a + b, k + m),
    lambda k, m, a, b: -trigamma_diff(a + b, k + m),
)
