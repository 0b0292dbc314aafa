"""The logarithm of xᵃ⁻¹ (1 − x)ᵇ⁻¹/B(a, b), right for all shapes and at both ends.

x comes as its distances from the two ends, in any unit, so that neither x nor 1 − x is rounded.
"""

import math

from probad.special._beta import betaln
from probad.special._core.coefficients import LOG_SERIES_RADIUS, STIRLING_FROM
from probad.special._core.elementwise import jitable
from probad.special._core.intrinsics import select
from probad.special._core.primitive import Primitive
from probad.special._elementary.exponential import log1p
from probad.special._elementary.logarithms import log_ratio, log_series
from probad.special._gamma import log_peak
from probad.special._gamma_differences import digamma_step


@jitable
def _log_shares(left: float, right: float) -> tuple[float, float]:
    """log(x) and log(1 − x)."""
    small, large = select(left < right, left, right), select(left < right, right, left)
    of_large = -log1p(small / large)
    of_small = log_ratio(small, large) + of_large
    return select(left < right, of_small, of_large), select(left < right, of_large, of_small)


@Primitive
def _log_left_share(left: float, right: float) -> float:
    return _log_shares(left, right)[0]


@Primitive
def _log_right_share(left: float, right: float) -> float:
    return _log_shares(left, right)[1]


@jitable
def _drop(a: float, excess: float, logarithm: float) -> float:
    """a (r − 1 − log(r)), given log(r), for r = 1 + excess/a."""
    shortfall = excess * (-1.0 / a)
    series = -excess * shortfall * log_series(shortfall)[1]
    return select(abs(shortfall) < LOG_SERIES_RADIUS, series, excess - a * logarithm)


@Primitive
def log_beta_density(left: float, right: float, a: float, b: float) -> float:
    """The beta log-density at x = left/(left + right), for positive a and b."""
    log_x, log_y = _log_shares(left, right)
    powers = select(a == 1.0, 0.0, (a - 1.0) * log_x) + select(b == 1.0, 0.0, (b - 1.0) * log_y)

    # If both shapes are large, the terms are far larger than their sum. Measure from the mean.
    at_mean, inverse = _log_shares(a, b), 1.0 / (left + right)
    excess = b * (left * inverse) - a * (right * inverse)
    drop = _drop(a, excess, log_x - at_mean[0]) + _drop(b, -excess, log_y - at_mean[1])
    large = (log_peak(a) + log_peak(b) - log_peak(a + b)) - drop - (log_x + log_y)
    is_large = (a >= STIRLING_FROM) & (b >= STIRLING_FROM) & (powers > -math.inf)
    return select(is_large, large, powers - betaln(a, b))


@Primitive
def _log_share_slope(part: float, rest: float) -> float:
    """The slope of log(part/(part + rest)) in the part."""
    return rest / (part + rest) / part


def _other_slope(left: float, right: float) -> float:
    return -(1.0 / (left + right))


def _slope(part: float, rest: float, own: float, other: float) -> float:
    return (own - 1.0) * _log_share_slope(part, rest) + (other - 1.0) * _other_slope(part, rest)


_log_share_slope.differentiate(
    lambda part, rest: _log_share_slope(part, rest) * (_other_slope(part, rest) - 1.0 / part),
    lambda part, rest: _other_slope(part, rest) * _other_slope(part, rest),
)
_log_left_share.differentiate(_log_share_slope, _other_slope)
_log_right_share.differentiate(_other_slope, lambda left, right: _log_share_slope(right, left))
log_beta_density.differentiate(
    lambda left, right, a, b: _slope(left, right, a, b),
    lambda left, right, a, b: _slope(right, left, b, a),
    lambda left, right, a, b: _log_left_share(left, right) + digamma_step(a, b),
    lambda left, right, a, b: _log_right_share(left, right) + digamma_step(b, a),
)
