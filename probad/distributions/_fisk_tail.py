"""log(1 + (x/y)ᶜ), from which the log-logistic density and both its tails follow."""

from probad.special._core.primitive import Primitive
from probad.special._elementary.logarithms import log_ratio
from probad.special._elementary.logistic import expit, softplus


@Primitive
def log1p_power(x: float, y: float, c: float) -> float:
    """For x, y > 0. Through the logarithm, its curvature in a small x would cancel near c = 1."""
    return softplus(c * log_ratio(x, y))


@Primitive
def _power_rate(x: float, y: float, c: float) -> float:
    """Its slope in x, divided by c."""
    return expit(c * log_ratio(x, y)) / x


log1p_power.differentiate(
    lambda x, y, c: c * _power_rate(x, y, c),
    lambda x, y, c: -c * expit(c * log_ratio(x, y)) * (1.0 / y),
    lambda x, y, c: log_ratio(x, y) * expit(c * log_ratio(x, y)),
)
_power_rate.differentiate(
    lambda x, y, c: _power_rate(x, y, c) * ((c - 1.0) * (1.0 / x) - c * _power_rate(x, y, c)),
    lambda x, y, c: -c * _power_rate(x, y, c) * _power_rate(y, x, c),
    lambda x, y, c: log_ratio(x, y) * _power_rate(x, y, c) * expit(-c * log_ratio(x, y)),
)
