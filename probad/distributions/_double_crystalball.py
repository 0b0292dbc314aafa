"""The double-sided Crystal Ball family: exp(−z²/2) from −beta_left to beta_right, normalised.

Here z = (x − loc)/scale, and power laws continue the core on both sides. Each side of the peak is
the left side of a `crystalball`, times that one's total mass over the total mass of this family.
"""

import numpy as np

from probad.distributions._core import FamilyParameter, Floats, Params, Sample, continuous
from probad.distributions._core.parameters import HEAVY_TAILED_LOC
from probad.distributions._crystalball import (
    integrals,
    log_density_from_peak,
    scaled_moments,
    standard_quantile,
)
from probad.distributions._crystalball_tail import log_crystalball_tail, log_excess_mass
from probad.special._core import jitable
from probad.special._elementary import exp, expm1, log, log1mexp, log1p
from probad.special._gamma import LOG_SQRT_2PI

_Side = tuple[float, float]  # beta and m

_START_SHAPES = {"beta_left": 1.2, "m_left": 4.0, "beta_right": 1.2, "m_right": 4.0}
_START_HALF_RANGE = 0.8  # the median distance from the peak at those shapes


@jitable
def _excess(side: _Side) -> float:
    return exp(log_excess_mass(side[0], side[1]))


@jitable
def _log_share(near: _Side, far: _Side) -> float:
    """Return the log of the mass of the near side's `crystalball` over the total."""
    return -log1p(_excess(far) / (1.0 + _excess(near)))


@jitable
def _logpdf(y: float, left: _Side, right: _Side, scale: float) -> float:
    log_peak = -(log1p(_excess(left) + _excess(right)) + log(scale) + LOG_SQRT_2PI)
    beta, m = right if y > 0.0 else left
    return log_density_from_peak(-y if y > 0.0 else y, beta, m, scale, log_peak)


@jitable
def _log_tail(y: float, left: _Side, right: _Side, scale: float, is_upper: bool) -> float:
    near, far = (right, left) if y > 0.0 else (left, right)
    outward = log_crystalball_tail(0.0, -y if y > 0.0 else y, near[0], near[1], scale)
    outward += _log_share(near, far)
    return outward if (y > 0.0) == is_upper else log1mexp(outward)


@jitable
def _ppf(q: float, left: _Side, right: _Side) -> float:
    is_left = q * (1.0 + _excess(left) + _excess(right)) <= 0.5 + _excess(left)
    near, far = (left, right) if is_left else (right, left)
    log_outward = (log(q) if is_left else log1p(-q)) - _log_share(near, far)
    z = standard_quantile(log_outward, -expm1(log_outward), near[0], near[1])
    return z if is_left else -z


def moments(*params: Floats) -> tuple[Floats, Floats]:
    """Add the two one-sided densities, and subtract the normal one."""
    left, right = integrals(params[0], params[1]), integrals(params[2], params[3])
    sums = left[0] + right[0] - 1, left[1] - right[1], left[2] + right[2] - 1
    return scaled_moments(sums, params[4], params[5])


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Put the peak in the shortest interval with a third of the rows, since a tail may be heavy."""
    levels = np.linspace(0.02, 0.65, 22)
    lows, highs = sample.quantiles(levels), sample.quantiles(levels + 1 / 3)
    widths = (highs - lows) / sample.spread()
    weights = ((widths.min() + 1e-300) / (widths + 1e-300)) ** 8
    loc = fixed.get("loc", weights @ (lows / 2 + highs / 2) / weights.sum())
    scale = sample.distances_from(loc).median() / _START_HALF_RANGE or sample.spread()
    return {**_START_SHAPES, "loc": loc, "scale": scale}


double_crystalball = continuous(
    "double_crystalball",
    FamilyParameter("beta_left", lower=0.0),
    FamilyParameter("m_left", lower=1.0),
    FamilyParameter("beta_right", lower=0.0, limit="crystalball"),
    FamilyParameter("m_right", lower=1.0),
    loc=HEAVY_TAILED_LOC,
    log_density=lambda x, *p: _logpdf(x - p[4], p[:2], p[2:4], p[5]),
    logcdf=lambda x, *p: _log_tail(x - p[4], p[:2], p[2:4], p[5], False),
    logsf=lambda x, *p: _log_tail(x - p[4], p[:2], p[2:4], p[5], True),
    standard_ppf=lambda q, *p: _ppf(q, p[:2], p[2:]),
    standard_isf=lambda q, *p: -_ppf(q, p[2:], p[:2]),
    moments=moments,
    start=start,
)
