"""The log-tails of the inverse Gaussian law, with two derivatives.

With z = y/scale, take the centre c = √z/mu and the radius h = 1/√z of the interval from
a = c − h to b = c + h. The tails are φ(a) D, where φ is the normal density, R is the reciprocal
of its hazard, and D is R(−a) + R(b) below or R(a) − R(b) above. First derivatives have closed
forms in D, so the second need only the slopes of log D.
"""

import math

from probad.distributions._shared.complement import Jet, complement
from probad.special._beta_prime_density import split_product
from probad.special._core.elementwise import jitable
from probad.special._core.intrinsics import select
from probad.special._core.joint_derivatives import differentiate_by_jet, entry_of, position
from probad.special._core.primitive import Primitive
from probad.special._elementary.exponential import exp, log, log1p
from probad.special._elementary.libm import sqrt
from probad.special._gamma import LOG_SQRT_2PI
from probad.special._mills_ratio import excess_steps, normal_excess, normal_hazard

# At this a, each tail holds between 0.3 and 0.7 whatever mu is.
_MIDDLE = -0.5
# On an interval this narrow R(a) − R(b) cancels, and Gauss's rule with three nodes is exact.
_NARROW = 0.004
_NODE = math.sqrt(3 / 5)


@Primitive
def relative_gap(y: float, mu: float, scale: float) -> float:
    """y/(mu scale) − 1. For a tiny mu, a rounded product would lose most of it."""
    head, tail = split_product(mu, scale)
    plain = y / (mu * scale) - 1.0
    return select(abs(plain) < 0.5, ((y - head) - tail) / (mu * scale), plain)


@Primitive
def _over_mean(y: float, mu: float, scale: float) -> float:
    return y / (mu * scale)


_GAP_PARTIALS = (
    lambda y, mu, scale: 1.0 / (mu * scale),
    lambda y, mu, scale: -_over_mean(y, mu, scale) * (1.0 / mu),
    lambda y, mu, scale: -_over_mean(y, mu, scale) * (1.0 / scale),
)
relative_gap.differentiate(*_GAP_PARTIALS)
_over_mean.differentiate(*_GAP_PARTIALS)


@jitable
def _narrow_difference(c: float, h: float, unit: float) -> tuple[float, float]:
    """R(a) − R(b) and its slope in c, in the given unit of R, as integrals of R′ and R″."""
    difference = slope = 0.0
    for i in range(-1, 2):
        x = c + i * _NODE * h
        excess = normal_excess(x)
        following = excess_steps(x)[1] if x > 0.0 else 1.0 / excess - x
        term = select(i == 0, 8 / 9, 5 / 9) * h * excess / (unit * normal_hazard(x))
        difference += term
        slope -= term * following
    return difference, slope


@jitable
def _smaller_tail(a: float, c: float, h: float, sign: float) -> Jet:
    """In log z and log mu. The sign is 1 for the lower tail, and −1 for the upper."""
    hazard = normal_hazard(-sign * a)  # D is measured in units of its reciprocal
    ratio, far_excess = hazard / normal_hazard(c + h), normal_excess(c + h)
    near, far = normal_excess(-sign * a), ratio * far_excess
    total, by_c, by_h = 1.0 + sign * ratio, sign * (near - far), -sign * (near + far)
    if sign < 0.0 and h < _NARROW * (1.0 + c):
        total, by_c = _narrow_difference(c, h, 1.0 / hazard)
    by_c, by_h = c * by_c / total, h * by_h / total
    by_z = sign * hazard * (h / total)
    by_mu = -2.0 * sign * ratio * c * (h / total)
    return (
        log(total / hazard) - 0.5 * a * a - LOG_SQRT_2PI,
        by_z,
        by_mu,
        -0.5 * by_z * (1.0 + by_c - by_h),
        by_z * by_c,
        by_mu * (c * far_excess - 1.0 + by_c),
    )


@jitable
def _jet(is_upper: float, y: float, mu: float, scale: float) -> tuple[float, ...]:
    h = sqrt(scale) / sqrt(y)
    a = relative_gap(y, mu, scale) * h
    jet = _smaller_tail(a, 1.0 / (mu * h), h, select(a > _MIDDLE, -1.0, 1.0))
    if a * a == math.inf:
        jet = -math.inf, 0.0, 0.0, 0.0, 0.0, 0.0
    if (a > _MIDDLE) != (is_upper > 0.0):
        tail = exp(jet[0])
        jet = complement(jet, log1p(-tail), tail / (1.0 - tail))
    value, z, m, zz, zm, mm = jet
    gradient = 0.0, z / y, m / mu, -z / scale
    with_y = (zz - z) / y / y, zm / y / mu, -zz / y / scale
    others = (mm - m) / mu / mu, -zm / mu / scale, (zz + z) / scale / scale
    return (value, *gradient, 0.0, 0.0, 0.0, 0.0, *with_y, *others)


@Primitive
def log_invgauss_tail(is_upper: float, y: float, mu: float, scale: float) -> float:
    """The logsf at y > 0 if `is_upper` is 1, and the logcdf if it is 0."""
    return _invgauss_curvature(-1.0, -1.0, is_upper, y, mu, scale)


@Primitive
def _invgauss_slope(row: float, is_upper: float, y: float, mu: float, scale: float) -> float:
    return _invgauss_curvature(row, -1.0, is_upper, y, mu, scale)


@Primitive
def _invgauss_curvature(
    row: float, column: float, is_upper: float, y: float, mu: float, scale: float
) -> float:
    return entry_of(_jet, position(row, column, 4.0), (is_upper, y, mu, scale))


differentiate_by_jet(log_invgauss_tail, _invgauss_slope, _invgauss_curvature)
