"""The generalised extreme value family: t¹⁻ᶜ exp(−t)/scale, with t = (1 − cz)^(1/c).

Here z = (x − loc)/scale, and t = exp(−z) at c = 0. The sign of c is SciPy's, the opposite of the
ξ in most books: c > 0 bounds x above, and c < 0 gives a heavy upper tail.
"""

import math
from typing import Any

import numpy as np

from probad.distributions._core import FamilyParameter, Floats, Params, Sample, continuous, where
from probad.distributions._shared.genlog import genexp, genlog, reduced_variate
from probad.distributions._shared.gumbel_tails import gumbel_l_logcdf
from probad.special._elementary import LOG_LARGEST, exp, log, log1p, xlogy
from probad.special._elementary.exprel import exprel
from probad.special._gamma import gammaln

# Starting values avoid c ≥ 1, where the likelihood is unbounded, and the support's endpoints.
_START_SHAPES = (-2.0, 0.5)
_LARGEST_START_T = 30.0
_LARGEST_START_CZ = 0.95

_SERIES_BELOW = 0.1
# ζ(k)/k for k = 2 to 25. The Euler–Maclaurin formula gives the terms of ζ from the 1000th on.
_K = np.arange(2.0, 26.0)
_ZETA_TAILS = 1e3**-_K * (1e3 / (_K - 1) + 0.5 + _K / 12e3 - _K * (_K + 1) * (_K + 2) / 720e9)
_SERIES = ((np.arange(999.0, 0.0, -1.0) ** -_K[:, None]).sum(axis=1) + _ZETA_TAILS) / _K


def support(c: float, loc: float, scale: float) -> tuple[float, float]:
    endpoint = loc + scale / c
    return endpoint if c < 0.0 else -math.inf, endpoint if c > 0.0 else math.inf


def logpdf(x: float, c: float, loc: float, scale: float) -> float:
    y = x - loc
    if c * y >= scale:  # finite only for c = 1, where the last two terms give the derivatives
        return -math.inf if c < 0.0 else xlogy(1.0 - c, 0.0) - log(scale) + (y / scale - 1.0)
    log_t = genlog(-y, c, scale)
    if log_t > LOG_LARGEST:
        return -math.inf
    return (1.0 - c) * log_t - exp(log_t) - log(scale)


def moments(c: Floats, loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """Return the mean and variance. Near c = 0, use log gamma(1 + c) = −γc + Σ ζ(k)(−c)ᵏ/k."""
    first, second = 0.0, 0.0
    for index in range(len(_SERIES) - 1, -1, -1):
        first = _SERIES[index] - c * first
        second = _SERIES[index] * (2.0 ** (index + 2) - 2) - c * second
    is_near = abs(c) < _SERIES_BELOW
    far = where(is_near, 1.0, c)
    k1 = where(is_near, c * first - np.euler_gamma, gammaln(1 + far) / far)
    k2 = where(is_near, second, (gammaln(1 + 2 * far) - 2 * far * k1) / far**2)
    mean = loc - scale * k1 * exprel(c * k1)
    variance = scale**2 * np.exp(2 * c * k1) * k2 * exprel(c * c * k2)
    return where(c > -1, mean, math.inf), where(c > -0.5, variance, math.inf)


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Match three quantiles, since a heavy tail has no moments."""
    # Each t is a quarter of the one before, so the two gaps between the quantiles differ by 4ᶜ.
    t = math.log(2) * np.array([4, 1, 1 / 4])
    low, middle, high = sample.quantiles(np.exp(-t))
    c = np.log((middle - low) / (high - middle)) / np.log(4) if low < middle < high else 0.0
    c = fixed.get("c", np.clip(sample.shrinkage() * c, *_START_SHAPES))

    z_low, z_middle, z_high = _standard_value(t, c)
    scale = fixed.get("scale", (high - low) / (z_high - z_low) or sample.spread())
    loc = fixed.get("loc", middle - scale * z_middle)
    return _cover(sample, fixed, c, loc, scale)


def _standard_value(t: Any, c: float) -> Any:
    """Return the z at which the cdf is exp(−t)."""
    return -np.expm1(c * np.log(t)) / c if c else -np.log(t)


def _cover(sample: Sample, fixed: Params, c: float, loc: float, scale: float) -> dict[str, float]:
    """Move a free parameter until the extreme rows are well inside the support."""
    z_lowest = _standard_value(_LARGEST_START_T, c)
    if c < 0:
        z_lowest = max(z_lowest, _LARGEST_START_CZ / c)
    z_highest = _LARGEST_START_CZ / c if c > 0 else math.inf
    needed = max((sample.lowest - loc) / z_lowest, (sample.highest - loc) / z_highest)
    if "scale" not in fixed:
        scale = max(scale, needed)
    elif "loc" not in fixed:
        loc = max(min(loc, sample.lowest - scale * z_lowest), sample.highest - scale * z_highest)
    elif "c" not in fixed and needed > scale:
        # With c > 0 the lower tail is long, and the upper endpoint can go past the highest row.
        c = min(_START_SHAPES[1], _LARGEST_START_CZ * scale / max(sample.highest - loc, scale))
    return {"c": c, "loc": loc, "scale": scale}


genextreme = continuous(
    "genextreme",
    FamilyParameter("c"),
    support=support,
    log_density=logpdf,
    logcdf=lambda x, c, loc, scale: -exp(reduced_variate(loc - x, c, scale)),
    logsf=lambda x, c, loc, scale: gumbel_l_logcdf(reduced_variate(loc - x, c, scale)),
    standard_ppf=lambda q, c: -genexp(log(-log(q)), c),
    standard_isf=lambda q, c: -genexp(log(-log1p(-q)), c),
    moments=moments,
    start=start,
)
