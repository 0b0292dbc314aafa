"""The log-cdf and log-sf of the Crystal Ball distribution, with two derivatives.

Masses are relative to that of a full normal core, so the total is 1 plus the excess mass. With
automatic derivatives, a tail is so much code that a censored fit takes minutes to compile.
"""

from probad.distributions._shared.complement import complement_hessian
from probad.special._core import jitable
from probad.special._core.coefficients import LOG_SERIES_RADIUS
from probad.special._core.joint import Derivatives, joint_primitive
from probad.special._elementary import exp, expm1, log, log1p, log_series
from probad.special._elementary.logistic import expit, log1mexp, log_expit, logaddexp, softplus
from probad.special._error_function import log_ndtr
from probad.special._gamma import LOG_SQRT_2PI
from probad.special._mills_ratio import normal_hazard, normal_mean_excess


@jitable
def log_excess_mass(beta: float, m: float) -> float:
    """Return the log of the power law's mass minus that of the normal tail that it replaces."""
    parts = 1.0 / (m - 1.0) + normal_mean_excess(beta) / normal_hazard(beta)
    return log(parts / beta) - 0.5 * beta * beta - LOG_SQRT_2PI


@jitable
def log_odds_at_join(beta: float, m: float) -> float:
    """Return the log-odds of the power-law part against the normal core."""
    log_mass = log1p(1.0 / (m - 1.0)) - log(beta) - 0.5 * beta * beta - LOG_SQRT_2PI
    return log_mass - log_ndtr(beta)


@jitable
def _in_core(z: float, beta: float, m: float, is_upper: bool) -> Derivatives:
    """Return a log-tail above the join, with derivatives in z, beta and m."""
    log_excess = log_excess_mass(beta, m)
    log_total = softplus(log_excess)
    above = log_ndtr(-z) - log_total
    if is_upper:
        value, log_mass, factor, both = above, log_total, -1.0, 1.0
        d_z = -normal_hazard(z)
        d_zz, cross = d_z * normal_mean_excess(z), 0.0
    else:
        log_mass = logaddexp(log_ndtr(z), log_excess)
        value = log1mexp(above) if above < -0.5 else log_mass - log_total
        factor, both = exp(above), 1.0 + exp(value)
        d_z = exp(-0.5 * z * z - LOG_SQRT_2PI - log_mass)
        d_zz, cross = -d_z * (z + d_z), -d_z

    # The derivatives of the excess mass, divided by the mass that includes it.
    k, height = 1.0 / (m - 1.0), exp(-0.5 * beta * beta - LOG_SQRT_2PI - log_mass) / beta
    d_b, d_m = -height * (k * beta + (1.0 + k) / beta), -height * k * k
    d_bb = height * (k * beta * beta + (1.0 + k) * (1.0 + 2.0 / (beta * beta)))
    return (
        value,
        d_z,
        factor * d_b,
        factor * d_m,
        d_zz,
        cross * d_b,
        cross * d_m,
        factor * (d_bb - both * d_b * d_b),
        -factor * d_m * (beta + 1.0 / beta + both * d_b),
        -factor * d_m * (2.0 * k + both * d_m),
    )


@jitable
def _below_join(d: float, unit: float, beta: float, m: float) -> Derivatives:
    """Return the log-cdf at a distance d below the join, with derivatives in z/unit, beta and m."""
    odds, power, hazard = log_odds_at_join(beta, m), m - 1.0, normal_hazard(-beta)
    core, tail = expit(-odds), expit(odds)
    odds_b, odds_m = -(beta + 1.0 / beta + hazard), -1.0 / (power * m)
    odds_bb = 1.0 / (beta * beta) - 1.0 + hazard * (hazard + beta)

    v = beta * d
    inverse, log1p_v = 1.0 / (m + v), log1p(v / m)
    t, cross_m = v * inverse, (1.0 + v) * inverse
    series = t * t * log_series(t)[1] if t < LOG_SERIES_RADIUS else log1p_v - t
    log1p_dz, log1p_db = -beta * (unit * inverse), (d - beta) * inverse
    return (
        log_expit(odds) - power * log1p_v,
        -power * log1p_dz,
        core * odds_b - power * log1p_db,
        core * odds_m - (series + t / m),
        power * log1p_dz * log1p_dz,
        power * (unit * inverse) * ((beta * beta + m) * inverse),
        -log1p_dz * cross_m,
        core * (odds_bb - tail * odds_b * odds_b) + power * (log1p_db * log1p_db + 2.0 * inverse),
        -core * tail * odds_b * odds_m - log1p_db * cross_m,
        -core * odds_m * (1.0 / power + 1.0 / m + tail * odds_m) + t / m * (t + inverse + 1.0 / m),
    )


@joint_primitive("crystalball_tail")
def log_crystalball_tail(
    is_upper: float, y: float, beta: float, m: float, scale: float
) -> Derivatives:
    """Return the logsf at y if `is_upper` is 1, and the logcdf if it is 0."""
    at, unit = y / scale, 1.0
    if at > -beta:
        value, z, b, n, zz, zb, zn, bb, bn, nn = _in_core(at, beta, m, is_upper > 0.0)
    else:
        unit = max(-at, 1.0)  # in this unit no derivative underflows before the tail does
        value, z, b, n, zz, zb, zn, bb, bn, nn = _below_join(-beta - at, unit, beta, m)
        if is_upper > 0.0:
            value, odds = log1mexp(value), exp(value) / -expm1(value)
            zz, zb = complement_hessian(odds, z, z, zz), complement_hessian(odds, z, b, zb)
            zn, bb = complement_hessian(odds, z, n, zn), complement_hessian(odds, b, b, bb)
            bn, nn = complement_hessian(odds, b, n, bn), complement_hessian(odds, n, n, nn)
            z, b, n = -odds * z, -odds * b, -odds * n
    length, dz_ds = unit * scale, -at / unit / scale
    gradient = 0.0, z / length, b, n, z * dz_ds
    row_y = zz / length / length, zb / length, zn / length, (zz * dz_ds - z / scale) / length
    others = bb, bn, zb * dz_ds, nn, zn * dz_ds, dz_ds * (zz * dz_ds - 2.0 * z / scale)
    return (value, *gradient, 0.0, 0.0, 0.0, 0.0, 0.0, *row_y, *others)
