"""The density of the log of Gₐ/Gᵦ, a ratio of gamma variates, at top/bottom.

That is xᵃ yᵇ/B(a, b), with x = top/(top + bottom) and y = 1 − x. An infinite shape stands for a
variate that is always 1, which leaves zᵃ exp(−z)/gamma(a) at z = top/bottom, or its mirror image.

For large shapes its terms are far larger than their sum, so each is measured from the peak.
"""

import math

from probad.special._core.coefficients import LOG
from probad.special._core.elementwise import jitable
from probad.special._core.intrinsics import polynomial, select
from probad.special._elementary.exponential import high_part, log, log1p
from probad.special._elementary.logarithms import log_ratio
from probad.special._gamma import log_peak, log_peak_slope
from probad.special._tail_quadrature import Tail

LOG_RADIUS = 0.17  # of the polynomial LOG


@jitable
def split_product(u: float, v: float) -> tuple[float, float]:
    """u × v as an exact head, and a tail that is 2⁻²⁵ of it at most."""
    u_head, v_head = high_part(u), high_part(v)
    return u_head * v_head, (u - u_head) * v + u_head * (v - v_head)


@jitable
def locate(a: float, b: float, top: float, bottom: float) -> tuple[Tail, float]:
    """The lower tail that ends at top/bottom, and the total that turns top and bottom into x and y.

    If they add up to 1, the larger is taken to be exactly 1 less the smaller.
    """
    has_a, has_b = a < math.inf, b < math.inf
    total = select(has_b, top, 0.0) + select(has_a, bottom, 0.0)
    x, y = top / total, bottom / total
    a, b = select(has_a, a, 1.0), select(has_b, b, 1.0)
    alpha, beta = a * y, b * x

    first, second = split_product(a, bottom), split_product(b, top)
    rounding = select(top < bottom, a * ((1.0 - bottom) - top), -b * ((1.0 - top) - bottom))
    rest = first[1] - second[1] + select(has_a & has_b & (total == 1.0), rounding, 0.0)
    slope = ((first[0] - second[0]) + rest) / total
    in_range = abs(slope - (alpha - beta)) < 1e-15 * (alpha + beta)
    slope = select(in_range, slope, alpha - beta)
    return Tail(select(has_b, x, 0.0), select(has_a, y, 0.0), alpha, beta, slope), total


@jitable
def _from_peak(a: float, n: float, part: float, total: float, excess: float) -> tuple[float, float]:
    """log(r) and a (r − 1 − log(r)), where r = (part/total)/(a/n) = 1 + excess/a."""
    change = excess / a
    at_peak = total * (a / n)
    if -0.5 < change < math.inf:
        logarithm = log1p(change)
    elif 1e-300 < at_peak < math.inf:
        logarithm = log_ratio(part, at_peak)
    else:
        logarithm = log_ratio(part, total) + (log(n) - log(a))
    s = change / (2.0 + change)
    series = excess * s - a * s * s * s * polynomial(s * s, LOG)
    return logarithm, select(abs(s) < LOG_RADIUS, series, excess - a * logarithm)


@jitable
def log_density(
    a: float, b: float, top: float, bottom: float, total: float, slope: float
) -> tuple[float, float, float]:
    """The log-density and its slopes in a and b. `total` and `slope` come from `locate`."""
    n, value, common = 1.0, 0.0, 0.0
    if a < math.inf and b < math.inf:
        n = a + b
        value, common = -log_peak(n), log_peak_slope(n)
    in_a = in_b = 0.0
    if a < math.inf:
        logarithm, drop = _from_peak(a, n, top, total, -slope)
        value += log_peak(a) - drop
        in_a = logarithm + (log_peak_slope(a) - common)
    if b < math.inf:
        logarithm, drop = _from_peak(b, n, bottom, total, slope)
        value += log_peak(b) - drop
        in_b = logarithm + (log_peak_slope(b) - common)
    return value, in_a, in_b
