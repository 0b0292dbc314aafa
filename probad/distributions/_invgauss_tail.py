"""The log-cdf and log-sf of the inverse Gaussian distribution, with two derivatives.

With z = y/scale, take the centre c = √z/mu and the radius h = 1/√z of the interval from a = c − h
to b = c + h. The tails are φ(a) D, where φ is the normal density, R is Mills' ratio, and D is R(−a)
+ R(b) below or R(a) − R(b) above. First derivatives have closed forms in D, so the second need only
the first derivatives of log D.
"""

import math

from probad.distributions._shared.complement import complement
from probad.special._beta_prime_density import split_product
from probad.special._core import Primitive, jitable, select
from probad.special._core.joint import Derivatives, joint_primitive
from probad.special._elementary import exp, log, log1p, sqrt
from probad.special._gamma import LOG_SQRT_2PI
from probad.special._mills_ratio import cf_tails, normal_hazard, normal_mean_excess

# At this a, each tail holds between 0.3 and 0.7 whatever mu is.
_MIDDLE = -0.5
# On an interval this narrow R(a) − R(b) cancels, and a three-point Gauss rule is accurate.
_NARROW = 0.004
_NODE = math.sqrt(3 / 5)


@Primitive
def relative_gap(y: float, mu: float, scale: float) -> float:
    """Return y/(mu scale) − 1. For a tiny mu, a rounded product would lose most of it."""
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
    """Return R(a) − R(b) and its derivative in c, divided by `unit`, as integrals of R′ and R″."""
    difference = d_difference = 0.0
    for i in range(-1, 2):
        x = c + i * _NODE * h
        excess = normal_mean_excess(x)
        t2 = cf_tails(x)[1] if x > 0.0 else 1.0 / excess - x
        term = select(i == 0, 8 / 9, 5 / 9) * h * excess / (unit * normal_hazard(x))
        difference += term
        d_difference -= term * t2
    return difference, d_difference


@jitable
def _smaller_tail(a: float, c: float, h: float, sign: float) -> Derivatives:
    """Return a log-tail and its derivatives in log z and log mu: sign 1 is lower, and −1 upper."""
    hazard = normal_hazard(-sign * a)  # D is measured in units of its reciprocal
    ratio, far_excess = hazard / normal_hazard(c + h), normal_mean_excess(c + h)
    near, far = normal_mean_excess(-sign * a), ratio * far_excess
    total, d_c, d_h = 1.0 + sign * ratio, sign * (near - far), -sign * (near + far)
    if sign < 0.0 and h < _NARROW * (1.0 + c):
        total, d_c = _narrow_difference(c, h, 1.0 / hazard)
    d_c, d_h = c * d_c / total, h * d_h / total
    d_z = sign * hazard * (h / total)
    d_mu = -2.0 * sign * ratio * c * (h / total)
    return (
        log(total / hazard) - 0.5 * a * a - LOG_SQRT_2PI,
        d_z,
        d_mu,
        -0.5 * d_z * (1.0 + d_c - d_h),
        d_z * d_c,
        d_mu * (c * far_excess - 1.0 + d_c),
    )


@joint_primitive("invgauss_tail")
def log_invgauss_tail(is_upper: float, y: float, mu: float, scale: float) -> Derivatives:
    """Return the logsf at y > 0 if `is_upper` is 1, and the logcdf if it is 0."""
    h = sqrt(scale) / sqrt(y)
    a = relative_gap(y, mu, scale) * h
    derivs = _smaller_tail(a, 1.0 / (mu * h), h, select(a > _MIDDLE, -1.0, 1.0))
    if a * a == math.inf:
        derivs = -math.inf, 0.0, 0.0, 0.0, 0.0, 0.0
    if (a > _MIDDLE) != (is_upper > 0.0):
        tail = exp(derivs[0])
        derivs = complement(derivs, log1p(-tail), tail / (1.0 - tail))
    value, z, m, zz, zm, mm = derivs
    gradient = 0.0, z / y, m / mu, -z / scale
    row_y = (zz - z) / y / y, zm / y / mu, -zz / y / scale
    other_rows = (mm - m) / mu / mu, -zm / mu / scale, (zz + z) / scale / scale
    return (value, *gradient, 0.0, 0.0, 0.0, 0.0, *row_y, *other_rows)
