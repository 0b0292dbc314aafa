"""The beta log-density, log(xᵃ⁻¹ (1 − x)ᵇ⁻¹/B(a, b)), accurate for all shapes and endpoints.

x is given by its distances from both endpoints, in any unit, so neither x nor 1 − x is rounded.
"""

import math

from probad.special._beta import betaln
from probad.special._core import Primitive, jitable, select
from probad.special._core.coefficients import LOG_SERIES_RADIUS, STIRLING_FROM
from probad.special._elementary import log1p, log_ratio, log_series
from probad.special._gamma import log_peak
from probad.special._gamma_differences import digamma_diff


@jitable
def _log_fractions(left: float, right: float) -> tuple[float, float]:
    """Return log(x) and log(1 − x)."""
    small, large = select(left < right, left, right), select(left < right, right, left)
    of_large = -log1p(small / large)
    of_small = log_ratio(small, large) + of_large
    return select(left < right, of_small, of_large), select(left < right, of_large, of_small)


@Primitive
def _log_x(left: float, right: float) -> float:
    return _log_fractions(left, right)[0]


@jitable
def _deviance(a: float, excess: float, logarithm: float) -> float:
    """Return a (r − 1 − log(r)), given log(r), for r = 1 + excess/a."""
    shortfall = excess * (-1.0 / a)
    series = -excess * shortfall * log_series(shortfall)[1]
    return select(abs(shortfall) < LOG_SERIES_RADIUS, series, excess - a * logarithm)


@Primitive
def log_beta_density(left: float, right: float, a: float, b: float) -> float:
    """Return the beta log-density at x = left/(left + right), for positive a and b."""
    log_x, log_y = _log_fractions(left, right)
    powers = select(a == 1.0, 0.0, (a - 1.0) * log_x) + select(b == 1.0, 0.0, (b - 1.0) * log_y)

    # If both shapes are large the terms cancel, so they are taken relative to the mean.
    at_mean, inverse = _log_fractions(a, b), 1.0 / (left + right)
    excess = b * (left * inverse) - a * (right * inverse)
    deviance = _deviance(a, excess, log_x - at_mean[0]) + _deviance(b, -excess, log_y - at_mean[1])
    large = (log_peak(a) + log_peak(b) - log_peak(a + b)) - deviance - (log_x + log_y)
    is_large = (a >= STIRLING_FROM) & (b >= STIRLING_FROM) & (powers > -math.inf)
    return select(is_large, large, powers - betaln(a, b))


@Primitive
def _log_x_dleft(left: float, right: float) -> float:
    """Return the derivative of log(left/(left + right)) in `left`."""
    return right / (left + right) / left


def _log_x_dright(left: float, right: float) -> float:
    return -(1.0 / (left + right))


def _density_dleft(left: float, right: float, a: float, b: float) -> float:
    return (a - 1.0) * _log_x_dleft(left, right) + (b - 1.0) * _log_x_dright(left, right)


_log_x_dleft.differentiate(
    lambda left, right: _log_x_dleft(left, right) * (_log_x_dright(left, right) - 1.0 / left),
    lambda left, right: _log_x_dright(left, right) * _log_x_dright(left, right),
)
_log_x.differentiate(_log_x_dleft, _log_x_dright)
log_beta_density.differentiate(
    lambda left, right, a, b: _density_dleft(left, right, a, b),
    lambda left, right, a, b: _density_dleft(right, left, b, a),
    lambda left, right, a, b: _log_x(left, right) + digamma_diff(a, b),
    lambda left, right, a, b: _log_x(right, left) + digamma_diff(b, a),
)
