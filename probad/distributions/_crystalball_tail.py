"""The log-tails of the Crystal Ball law, with two derivatives.

Masses are measured against that of a whole normal core, so the total is 1 plus the surplus.
Left to the chain rule, a tail is code enough to make a censored fit take minutes to compile.
"""

from probad.distributions._shared.complement import complement_curvature
from probad.special._core.coefficients import LOG_SERIES_RADIUS
from probad.special._core.elementwise import jitable
from probad.special._core.joint_derivatives import differentiate_by_jet, entry_of, position
from probad.special._core.primitive import Primitive
from probad.special._elementary.exponential import exp, expm1, log, log1p
from probad.special._elementary.logarithms import log_series
from probad.special._elementary.logistic import expit, log1mexp, log_expit, logaddexp, softplus
from probad.special._error_function import log_ndtr
from probad.special._gamma import LOG_SQRT_2PI
from probad.special._mills_ratio import normal_excess, normal_hazard

# A value, its gradient in z, beta and m, and the Hessian's upper triangle.
_Jet = tuple[float, float, float, float, float, float, float, float, float, float]


@jitable
def log_surplus(beta: float, m: float) -> float:
    """The mass that the power law has beyond that of the normal tail that it replaces."""
    parts = 1.0 / (m - 1.0) + normal_excess(beta) / normal_hazard(beta)
    return log(parts / beta) - 0.5 * beta * beta - LOG_SQRT_2PI


@jitable
def log_odds_at_join(beta: float, m: float) -> float:
    """Of the power law's mass against the core's."""
    log_mass = log1p(1.0 / (m - 1.0)) - log(beta) - 0.5 * beta * beta - LOG_SQRT_2PI
    return log_mass - log_ndtr(beta)


@jitable
def _in_core(z: float, beta: float, m: float, is_upper: bool) -> _Jet:
    surplus = log_surplus(beta, m)
    log_total = softplus(surplus)
    above = log_ndtr(-z) - log_total
    if is_upper:
        value, log_mass, factor, both = above, log_total, -1.0, 1.0
        by_z = -normal_hazard(z)
        by_z_z, cross = by_z * normal_excess(z), 0.0
    else:
        log_mass = logaddexp(log_ndtr(z), surplus)
        value = log1mexp(above) if above < -0.5 else log_mass - log_total
        factor, both = exp(above), 1.0 + exp(value)
        by_z = exp(-0.5 * z * z - LOG_SQRT_2PI - log_mass)
        by_z_z, cross = -by_z * (z + by_z), -by_z

    # The surplus's derivatives, over the mass that it is part of.
    k, height = 1.0 / (m - 1.0), exp(-0.5 * beta * beta - LOG_SQRT_2PI - log_mass) / beta
    by_b, by_m = -height * (k * beta + (1.0 + k) / beta), -height * k * k
    by_b_b = height * (k * beta * beta + (1.0 + k) * (1.0 + 2.0 / (beta * beta)))
    return (
        value,
        by_z,
        factor * by_b,
        factor * by_m,
        by_z_z,
        cross * by_b,
        cross * by_m,
        factor * (by_b_b - both * by_b * by_b),
        -factor * by_m * (beta + 1.0 / beta + both * by_b),
        -factor * by_m * (2.0 * k + both * by_m),
    )


@jitable
def _below_join(d: float, unit: float, beta: float, m: float) -> _Jet:
    """The logcdf at the join, less (m − 1) log(1 + beta d/m). z is in the given unit."""
    odds, power, hazard = log_odds_at_join(beta, m), m - 1.0, normal_hazard(-beta)
    core, tail = expit(-odds), expit(odds)
    odds_b, odds_m = -(beta + 1.0 / beta + hazard), -1.0 / (power * m)
    odds_b_b = 1.0 / (beta * beta) - 1.0 + hazard * (hazard + beta)

    v = beta * d
    inverse, growth = 1.0 / (m + v), log1p(v / m)
    t, with_m = v * inverse, (1.0 + v) * inverse
    lead = t * t * log_series(t)[1] if t < LOG_SERIES_RADIUS else growth - t
    growth_z, growth_b = -beta * (unit * inverse), (d - beta) * inverse
    return (
        log_expit(odds) - power * growth,
        -power * growth_z,
        core * odds_b - power * growth_b,
        core * odds_m - (lead + t / m),
        power * growth_z * growth_z,
        power * (unit * inverse) * ((beta * beta + m) * inverse),
        -growth_z * with_m,
        core * (odds_b_b - tail * odds_b * odds_b) + power * (growth_b * growth_b + 2.0 * inverse),
        -core * tail * odds_b * odds_m - growth_b * with_m,
        -core * odds_m * (1.0 / power + 1.0 / m + tail * odds_m) + t / m * (t + inverse + 1.0 / m),
    )


@jitable
def _jet(is_upper: float, y: float, beta: float, m: float, scale: float) -> tuple[float, ...]:
    at, unit = y / scale, 1.0
    if at > -beta:
        value, z, b, n, zz, zb, zn, bb, bn, nn = _in_core(at, beta, m, is_upper > 0.0)
    else:
        unit = max(-at, 1.0)  # in which no slope underflows before the tail does
        value, z, b, n, zz, zb, zn, bb, bn, nn = _below_join(-beta - at, unit, beta, m)
        if is_upper > 0.0:
            value, odds = log1mexp(value), exp(value) / -expm1(value)
            zz, zb = complement_curvature(odds, z, z, zz), complement_curvature(odds, z, b, zb)
            zn, bb = complement_curvature(odds, z, n, zn), complement_curvature(odds, b, b, bb)
            bn, nn = complement_curvature(odds, b, n, bn), complement_curvature(odds, n, n, nn)
            z, b, n = -odds * z, -odds * b, -odds * n
    length, stretch = unit * scale, -at / unit / scale
    gradient = 0.0, z / length, b, n, z * stretch
    with_y = zz / length / length, zb / length, zn / length, (zz * stretch - z / scale) / length
    others = bb, bn, zb * stretch, nn, zn * stretch, stretch * (zz * stretch - 2.0 * z / scale)
    return (value, *gradient, 0.0, 0.0, 0.0, 0.0, 0.0, *with_y, *others)


@Primitive
def log_crystalball_tail(is_upper: float, y: float, beta: float, m: float, scale: float) -> float:
    """The logsf at y if `is_upper` is 1, and the logcdf if it is 0."""
    return _crystalball_curvature(-1.0, -1.0, is_upper, y, beta, m, scale)


@Primitive
def _crystalball_slope(
    row: float, is_upper: float, y: float, beta: float, m: float, scale: float
) -> float:
    return _crystalball_curvature(row, -1.0, is_upper, y, beta, m, scale)


@Primitive
def _crystalball_curvature(
    row: float, column: float, is_upper: float, y: float, beta: float, m: float, scale: float
) -> float:
    return entry_of(_jet, position(row, column, 5.0), (is_upper, y, beta, m, scale))


differentiate_by_jet(log_crystalball_tail, _crystalball_slope, _crystalball_curvature)
