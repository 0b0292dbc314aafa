"""The density of log(Gₐ/Gᵦ), for independent gamma variates, at log(num/den).

That is xᵃ yᵇ/B(a, b), with x = num/(num + den) and y = 1 − x. An infinite shape stands for a
variate that is always 1, which leaves zᵃ exp(−z)/gamma(a) at z = num/den, or its reflection. For
large shapes the terms cancel, so each is computed relative to its value at the mode.
"""

import math

from probad.special._core import jitable, polynomial, select
from probad.special._core.coefficients import LOG
from probad.special._elementary import high_part, log, log1p, log_ratio
from probad.special._gamma import log_minus_digamma, log_peak
from probad.special._tail_quadrature import TailIntegrand

LOG_RADIUS = 0.17  # of the polynomial LOG


@jitable
def split_product(u: float, v: float) -> tuple[float, float]:
    """Return u × v as an exact head, and a tail that is 2⁻²⁵ of it at most."""
    u_head, v_head = high_part(u), high_part(v)
    return u_head * v_head, (u - u_head) * v + u_head * (v - v_head)


@jitable
def tail_integrand(a: float, b: float, num: float, den: float) -> tuple[TailIntegrand, float]:
    """Return the integrand of the tail below num/den, and the total that scales them to x and y.

    If num and den add up to 1, the larger is taken to be exactly 1 minus the smaller.
    """
    has_a, has_b = a < math.inf, b < math.inf
    total = select(has_b, num, 0.0) + select(has_a, den, 0.0)
    x, y = num / total, den / total
    a, b = select(has_a, a, 1.0), select(has_b, b, 1.0)
    alpha, beta = a * y, b * x

    first, second = split_product(a, den), split_product(b, num)
    rounding = select(num < den, a * ((1.0 - den) - num), -b * ((1.0 - num) - den))
    rest = first[1] - second[1] + select(has_a & has_b & (total == 1.0), rounding, 0.0)
    rate = ((first[0] - second[0]) + rest) / total
    in_range = abs(rate - (alpha - beta)) < 1e-15 * (alpha + beta)
    rate = select(in_range, rate, alpha - beta)
    return TailIntegrand(select(has_b, x, 0.0), select(has_a, y, 0.0), alpha, beta, rate), total


@jitable
def _from_mode(a: float, n: float, part: float, total: float, excess: float) -> tuple[float, float]:
    """Return log(r) and a (r − 1 − log(r)), where r = (part/total)/(a/n) = 1 + excess/a."""
    change = excess / a
    at_mode = total * (a / n)
    if -0.5 < change < math.inf:
        logarithm = log1p(change)
    elif 1e-300 < at_mode < math.inf:
        logarithm = log_ratio(part, at_mode)
    else:
        logarithm = log_ratio(part, total) + (log(n) - log(a))
    s = change / (2.0 + change)
    series = excess * s - a * s * s * s * polynomial(s * s, LOG)
    return logarithm, select(abs(s) < LOG_RADIUS, series, excess - a * logarithm)


@jitable
def log_density(
    a: float, b: float, num: float, den: float, total: float, rate: float
) -> tuple[float, float, float]:
    """Return the log-density and its derivatives in a and b, given `tail_integrand`'s results."""
    n, value, common = 1.0, 0.0, 0.0
    if a < math.inf and b < math.inf:
        n = a + b
        value, common = -log_peak(n), log_minus_digamma(n)
    d_a = d_b = 0.0
    if a < math.inf:
        logarithm, deviance = _from_mode(a, n, num, total, -rate)
        value += log_peak(a) - deviance
        d_a = logarithm + (log_minus_digamma(a) - common)
    if b < math.inf:
        logarithm, deviance = _from_mode(b, n, den, total, rate)
        value += log_peak(b) - deviance
        d_b = logarithm + (log_minus_digamma(b) - common)
    return value, d_a, d_b
