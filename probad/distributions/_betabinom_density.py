"""The beta-binomial log-mass of k successes and m failures, for counts and shapes of any size.

By Bayes' rule it is a binomial mass times a beta prior over the beta posterior, at any chance p.
At the posterior's mean, each of the three is a peak less a deviance, and nothing large cancels.
"""

from probad.distributions._shared.count_density import log_binomial_peak, split_deviance, surplus
from probad.special._core.coefficients import STIRLING_FROM
from probad.special._core.elementwise import jitable
from probad.special._core.intrinsics import select
from probad.special._core.primitive import Primitive, no_slope
from probad.special._elementary.exponential import log, log1p
from probad.special._elementary.logarithms import log_ratio
from probad.special._gamma import log_peak, log_peak_slope
from probad.special._gamma_differences import (
    digamma_remainder_diff,
    gammaln_remainder_diff,
    log_rising,
    trigamma_step,
)


@jitable
def _peak_step(a: float, b: float) -> float:
    """log_peak(a + b) − log_peak(a), for a ≥ STIRLING_FROM."""
    return 0.5 * log1p(b * (1.0 / a)) + gammaln_remainder_diff(a, b)


@jitable
def _peak_slope_drop(a: float, count: float) -> float:
    """log_peak_slope(a) − log_peak_slope(a + count)."""
    large = digamma_remainder_diff(a, count)
    return select(a < STIRLING_FROM, log_peak_slope(a) - log_peak_slope(a + count), large)


@jitable
def _excess(k: float, m: float, a: float, b: float) -> float:
    """(k + m) p − k, which is also a − (a + b) p."""
    return surplus(a, b, k, m) * ((k + m) / (a + b + (k + m)))


@Primitive
def log_betabinom_mass(k: float, m: float, a: float, b: float) -> float:
    n, excess = k + m, _excess(k, m, a, b)
    log_p, log_q = log_ratio(a + k, a + b + n), log_ratio(b + m, a + b + n)
    drop = split_deviance(k, m, excess, log_p, log_q) + split_deviance(a, b, -excess, log_p, log_q)
    prior = log_peak(a) + log_peak(b) - log_peak(a + b)
    posterior = log_peak(a + k) + log_peak(b + m) - log_peak(a + b + n)
    inside = log_binomial_peak(k, m) + (prior - posterior) - drop

    # All trials may go the way of the larger shape with a chance near 1, and a tiny logarithm.
    small, large = select(a < b, a, b), select(a < b, b, a)
    by_peaks = _peak_step(large + n, small) - _peak_step(large, small) - drop
    by_factorials = log_rising(large, small) - log_rising(large + n, small)
    at_end = select(large < STIRLING_FROM, by_factorials, by_peaks)
    return select(n == 0.0, 0.0, select(select(a < b, k, m) == 0.0, at_end, inside))


@Primitive
def betabinom_score(k: float, m: float, a: float, b: float) -> float:
    """The slope in a. That in b is the same with the roles exchanged."""
    n = k + m
    change = -_excess(k, m, a, b) / a
    far = log_ratio(a + k, a + b + n) + (log(a + b) - log(a))
    logarithm = select(abs(change) < 0.5, log1p(change), far)
    return select(n == 0.0, 0.0, logarithm + (_peak_slope_drop(a, k) - _peak_slope_drop(a + b, n)))


log_betabinom_mass.differentiate(
    no_slope, no_slope, betabinom_score, lambda k, m, a, b: betabinom_score(m, k, b, a)
)
betabinom_score.differentiate(
    no_slope,
    no_slope,
    lambda k, m, a, b: trigamma_step(a, k) - trigamma_step(a + b, k + m),
    lambda k, m, a, b: -trigamma_step(a + b, k + m),
)
