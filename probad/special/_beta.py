"""The logarithm of the beta function."""

import math

from probad.special._core import Primitive, select
from probad.special._core.coefficients import STIRLING_FROM
from probad.special._elementary import log, log1p, log_ratio, nearest_integer
from probad.special._gamma import gammaln, log_peak
from probad.special._gamma_differences import digamma_diff, log_poch


@Primitive
def betaln(a: float, b: float) -> float:
    """Return log |gamma(a) gamma(b)/gamma(a + b)|, the logarithm of the beta function."""
    small, large = select(a < b, a, b), select(a < b, b, a)
    total = a + b
    # At a pole of gamma(small) that cancels one of gamma(a + b), the limit is B(1 − a − b, large).
    if (small < 0.0) & (nearest_integer(-small) == -small):
        if not (0.0 < large <= -small and nearest_integer(large) == large):
            return math.inf + abs(large)
        small, total = 1.0 - total, 1.0 - small
        small, large = min(small, large), max(small, large)

    entropy = total * log1p(small / large) + small * log_ratio(large, small)
    peaks = log_peak(total) - log_peak(large) - log_peak(small)
    by_poch = gammaln(small) - log_poch(large, small)
    result = select(small < STIRLING_FROM, by_poch, peaks - entropy)
    result = select((a == 1.0) | (b == 1.0), 0.0 - log(abs(a * b)), result)  # exactly 0 at (1, 1)
    at_infinity = select(small > 0.0, -math.inf, math.inf)
    result = select((large == math.inf) & (small < math.inf), at_infinity, result)
    return select(small == 0.0, math.inf + abs(large), result)


betaln.differentiate(lambda a, b: -digamma_diff(a, b), lambda a, b: -digamma_diff(b, a))
