"""The gamma log-density, log(yᵃ⁻¹ exp(−y/scale)/(gamma(a) scaleᵃ)), accurate for every shape.

For a large shape its terms cancel. Stirling's series cancels them analytically, if y is taken
relative to the mean a × scale and not to the scale.
"""

from probad.special._core import Primitive, jitable, multiply_add, select
from probad.special._core.coefficients import LOG_SERIES_RADIUS, STIRLING_FROM
from probad.special._elementary import log, log_ratio, log_series
from probad.special._gamma import (
    LOG_SQRT_2PI,
    digamma,
    digamma_remainder,
    gammaln,
    gammaln_remainder,
    trigamma,
)


@jitable
def _relative_position(y: float, a: float, scale: float) -> tuple[float, float]:
    """Return log(y/unit) and 1 − y/unit. The unit is the mean for a large shape, else the scale."""
    multiple = select(a < STIRLING_FROM, 1.0, a)
    unit = multiple * scale
    return log_ratio(y, unit), multiply_add(multiple, scale, -y) / unit


@Primitive
def log_gamma_density(y: float, a: float, scale: float) -> float:
    """Return the gamma log-density at a finite y ≥ 0, for positive a and scale."""
    logarithm, shortfall = _relative_position(y, a, scale)
    power = select(a == 1.0, 0.0, (a - 1.0) * logarithm)
    small = power - y / scale - gammaln(a)

    near_mean = -a * shortfall * shortfall * log_series(shortfall)[1] - logarithm
    large = select(abs(shortfall) < LOG_SERIES_RADIUS, near_mean, power + a * shortfall)
    large -= 0.5 * log(a) + LOG_SQRT_2PI + gammaln_remainder(a)
    return select(a < STIRLING_FROM, small, large) - log(scale)


@Primitive
def _gamma_shape_score(y: float, a: float, scale: float) -> float:
    """Return log(y/scale) − digamma(a)."""
    logarithm = _relative_position(y, a, scale)[0]
    return logarithm + select(a < STIRLING_FROM, -digamma(a), digamma_remainder(a))


@Primitive
def _gamma_density_dy(y: float, a: float, scale: float) -> float:
    """Return (a − 1)/y − 1/scale, whose terms cancel near the mode."""
    return select(a == 1.0, -1.0 / scale, ((a - 1.0) - y / scale) / y)


log_gamma_density.differentiate(
    lambda y, a, scale: _gamma_density_dy(y, a, scale),
    lambda y, a, scale: _gamma_shape_score(y, a, scale),
    lambda y, a, scale: (y / scale - a) / scale,
)
_gamma_density_dy.differentiate(
    lambda y, a, scale: (1.0 - a) * (1.0 / y) * (1.0 / y),
    lambda y, a, scale: 1.0 / y,
    lambda y, a, scale: (1.0 / scale) * (1.0 / scale),
)
_gamma_shape_score.differentiate(
    lambda y, a, scale: 1.0 / y,
    lambda y, a, scale: -trigamma(a),
    lambda y, a, scale: -1.0 / scale,
)
