"""The beta family: zᵃ⁻¹ (1 − z)ᵇ⁻¹/(B(a, b) scale), with z = (x − loc)/scale from 0 to 1.

`beta_mean` lies between 0 and 1, with the mean mu: a = mu phi and b = (1 − mu) phi.
"""

import numpy as np

from probad.distributions._beta_density import log_beta_density
from probad.distributions._core import Floats, Params, Sample, continuous, general_continuous
from probad.distributions._core.parameters import FamilyParameter, scaled_interval
from probad.distributions._shared.counts import odds_to_p
from probad.special._beta_prime_cdf import log_beta_prime_cdf
from probad.special._core import jitable, stop_gradient
from probad.special._elementary import log


@jitable
def _to_upper_end(x: float, loc: float, scale: float) -> float:
    """Return loc + scale − x, compensated for the sum's rounding. It is 0 at the endpoint."""
    end = loc + scale
    added = end - loc
    rounding = stop_gradient((loc - (end - added)) + (scale - added))
    return (end - x) + (0.0 if x == end else rounding)


def logpdf(x: float, a: float, b: float, loc: float, scale: float) -> float:
    return log_beta_density(x - loc, _to_upper_end(x, loc, scale), a, b) - log(scale)


def logcdf(x: float, a: float, b: float, loc: float, scale: float) -> float:
    return log_beta_prime_cdf(a, b, x - loc, _to_upper_end(x, loc, scale))


def logsf(x: float, a: float, b: float, loc: float, scale: float) -> float:
    return log_beta_prime_cdf(b, a, _to_upper_end(x, loc, scale), x - loc)


def moments(a: Floats, b: Floats, loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    mean = a / (a + b)
    return loc + scale * mean, scale**2 * mean * (b / (a + b)) / (a + b + 1)


def _start_loc_scale(sample: Sample, fixed: Params) -> tuple[float, float]:
    """Return a loc and a scale that leave a margin on each side of the data, unless fixed."""
    lowest, highest, margin = sample.lowest, sample.highest, sample.spread() / 4
    if "scale" in fixed:
        margin = min(margin, (fixed["scale"] - (highest - lowest)) / 2)
    loc = fixed.get("loc", min(lowest - margin, np.nextafter(lowest, -np.inf)))
    end = max(highest + margin, highest + 4 * np.spacing(abs(highest)))
    return loc, fixed.get("scale", end - loc if end > loc else margin)


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Return the shapes that match the mean and the variance, or the mean alone if one is fixed."""
    loc, scale = _start_loc_scale(sample, fixed)
    z = np.clip((sample.values - loc) / scale, 0, 1)
    mean, rest = sample.mean(z) or 0.5, sample.mean(1 - z) or 0.5
    deviation = sample.root_mean_square(z - mean)
    # a + b is E[z (1 − z)]/var(z), which unlike its usual form cannot round to 0 or less.
    total = sample.mean(z * (1 - z)) / deviation / deviation if z[0] < z[-1] else 0.0
    if "a" in fixed or "b" in fixed:
        total = fixed["a"] / mean if "a" in fixed else fixed["b"] / rest
    total = total or 2.0
    # A value at an endpoint has a finite log-density only for a shape of 1.
    a = 1.0 if sample.lowest == loc else total * mean
    b = 1.0 if sample.highest == loc + scale else total * rest
    return {"a": a, "b": b, "loc": loc, "scale": scale}


def start_by_mean(sample: Sample, fixed: Params) -> dict[str, float]:
    found = start(sample, {"loc": 0.0, "scale": 1.0})
    return {"mu": odds_to_p(found["a"] / found["b"]), "phi": found["a"] + found["b"]}


beta = continuous(
    "beta",
    FamilyParameter("a", lower=0.0),
    FamilyParameter("b", lower=0.0),
    support=scaled_interval,
    log_density=logpdf,
    logcdf=logcdf,
    logsf=logsf,
    moments=moments,
    start=start,
    standard_draw=lambda rng, shape, a, b: rng.beta(a, b, shape),
    default_fixed={"loc": 0.0, "scale": 1.0},
)

beta_mean = general_continuous(
    "beta_mean",
    FamilyParameter("mu", 0.0, 1.0),
    FamilyParameter("phi", lower=0.0),
    support=lambda mu, phi: (0.0, 1.0),
    log_density=lambda x, mu, phi: log_beta_density(x, 1.0 - x, mu * phi, (1.0 - mu) * phi),
    logcdf=lambda x, mu, phi: log_beta_prime_cdf(mu * phi, (1.0 - mu) * phi, x, 1.0 - x),
    logsf=lambda x, mu, phi: log_beta_prime_cdf((1.0 - mu) * phi, mu * phi, 1.0 - x, x),
    moments=lambda mu, phi: (mu, mu * (1 - mu) / (1 + phi)),
    start=start_by_mean,
    draw=lambda rng, shape, mu, phi: rng.beta(mu * phi, (1 - mu) * phi, shape),
)
