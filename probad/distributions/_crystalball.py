"""The Crystal Ball family: exp(−z²/2) above z = −beta, and a power law below, normalised.

Here z = (x − loc)/scale. The power law is exp(−beta²/2) (1 + beta d/m)⁻ᵐ at d = −beta − z, so the
density and its derivative are continuous. Masses are relative to a full normal core's.
"""

import math
from typing import Any

import numpy as np

from probad.distributions._core import FamilyParameter, Floats, Params, Sample, continuous, where
from probad.distributions._core.parameters import HEAVY_TAILED_LOC
from probad.distributions._core.random import open_uniform
from probad.distributions._crystalball_tail import (
    log_crystalball_tail,
    log_excess_mass,
    log_odds_at_join,
)
from probad.distributions._shared.genlog import genlog
from probad.special._core import jitable
from probad.special._elementary import exp, log, log1p, log_expit, softplus
from probad.special._elementary.exprel import exprel
from probad.special._error_function import ndtr, ndtri
from probad.special._gamma import LOG_SQRT_2PI

# The start averages these shapes, weighted by how well they match the data's quantiles.
_START_BETAS = np.geomspace(0.1, 3, 14)[:, None, None]
_START_MS = 1 + np.geomspace(0.1, 12, 12)[:, None]
_START_LEVELS = np.array([0.005, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97])
_START_ANCHORS = [6, -1]


@jitable
def log_density_from_peak(y: float, beta: float, m: float, scale: float, log_peak: float) -> float:
    """Return the log-density at loc + y, given that at loc."""
    if y > -beta * scale:
        z = y / scale
        return log_peak - 0.5 * z * z
    log_decay = genlog(-(y + beta * scale), 1.0 / m, scale / beta)  # m log(1 + beta d/m)
    return (log_peak - 0.5 * beta * beta) - log_decay


def logpdf(x: float, beta: float, m: float, loc: float, scale: float) -> float:
    log_peak = -(softplus(log_excess_mass(beta, m)) + log(scale) + LOG_SQRT_2PI)
    return log_density_from_peak(x - loc, beta, m, scale, log_peak)


@jitable
def standard_quantile(log_below: float, above: float, beta: float, m: float) -> float:
    """Return the z with the given log-cdf and sf."""
    log_gap = log_expit(log_odds_at_join(beta, m)) - log_below
    if log_gap >= 0.0:
        growth = log_gap / (m - 1.0)
        return -beta - (log_gap + growth) * exprel(growth) / beta
    excess_mass = exp(log_excess_mass(beta, m))
    if above > 0.75:
        return ndtri(exp(log_below) * (1.0 + excess_mass) - excess_mass)
    return -ndtri(above * (1.0 + excess_mass))


def masses(beta: Any, m: Any) -> tuple[Floats, Floats, Floats]:
    """Return the normal density at the join, and the masses below and above it."""
    from scipy import special

    height = np.exp(-0.5 * beta**2 - LOG_SQRT_2PI)
    return height, height * m / (beta * (m - 1)), special.ndtr(beta)


@jitable
def integrals(beta: Floats, m: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the integrals of 1, z and z² under the standard normal density with the tail."""
    height = np.exp(-0.5 * beta * beta - LOG_SQRT_2PI)
    tail, core = height * m / (beta * (m - 1)), ndtr(beta)
    d = m / (beta * (m - 2))  # the means of d and d² in the tail
    d_squared = 2 * d * m / (beta * (m - 3))
    first = height - tail * (beta + d)
    second = core - beta * height + tail * (beta * (beta + 2 * d) + d_squared)
    return tail + core, where(m > 2, first, -math.inf), where(m > 3, second, math.inf)


@jitable
def scaled_moments(sums: tuple[Floats, ...], loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """Return the mean and variance, given the integrals of 1, z and z²."""
    mean, square = sums[1] / sums[0], sums[2] / sums[0]
    return loc + scale * mean, scale**2 * where(np.isinf(square), square, square - mean**2)


def moments(beta: Floats, m: Floats, loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    return scaled_moments(integrals(beta, m), loc, scale)


@np.errstate(all="ignore")
def _standard_ppf(q: Floats, beta: Any, m: Any) -> Floats:
    """Return the standard ppf in NumPy, so that draws and starting values need no compilation."""
    from scipy import special

    _, tail, core = masses(beta, m)
    log_gap = np.log(tail / (tail + core) / q)
    below = -beta - m / beta * np.expm1(log_gap / (m - 1))
    return np.where(log_gap > 0, below, -special.ndtri((1 - q) * (tail + core)))


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Match quantiles, since the tail may have no moments."""
    beta, m = np.broadcast_arrays(fixed.get("beta", _START_BETAS), fixed.get("m", _START_MS))
    values = sample.quantiles(_START_LEVELS)
    middle, high = values[_START_ANCHORS]
    span = (high - middle) or sample.spread()

    z = _standard_ppf(_START_LEVELS, beta, m)
    z_middle, z_high = np.split(z[..., _START_ANCHORS], 2, axis=-1)
    # A power law's quantiles are compared by their ratios, and the core's by their differences.
    gaps = np.arcsinh((z - z_middle) / (z_high - z_middle)) - np.arcsinh((values - middle) / span)
    misfit = np.nan_to_num((gaps**2 * _START_LEVELS).sum(-1, keepdims=True), nan=1e9, posinf=1e9)
    weights = (misfit.min() + 1e-4) ** 4 / (misfit + 1e-4) ** 4
    beta, excess = (np.exp((weights * np.log(v)).sum() / weights.sum()) for v in (beta, m - 1))

    z_middle, z_high = np.fmax(_standard_ppf(_START_LEVELS[_START_ANCHORS], beta, 1 + excess), -1e3)
    scale = fixed.get("scale", span / max(z_high - z_middle, 1.0))
    return {"beta": beta, "m": 1 + excess, "loc": high - scale * z_high, "scale": scale}


crystalball = continuous(
    "crystalball",
    FamilyParameter("beta", lower=0.0, limit="the normal family"),
    FamilyParameter("m", lower=1.0),
    loc=HEAVY_TAILED_LOC,
    log_density=logpdf,
    logcdf=lambda x, beta, m, loc, scale: log_crystalball_tail(0.0, x - loc, beta, m, scale),
    logsf=lambda x, beta, m, loc, scale: log_crystalball_tail(1.0, x - loc, beta, m, scale),
    standard_ppf=lambda q, beta, m: standard_quantile(log(q), 1.0 - q, beta, m),
    standard_isf=lambda q, beta, m: standard_quantile(log1p(-q), q, beta, m),
    moments=moments,
    start=start,
    standard_draw=lambda rng, shape, beta, m: _standard_ppf(open_uniform(rng, shape), beta, m),
)
