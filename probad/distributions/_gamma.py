"""The gamma family: zᵃ⁻¹ exp(−z)/(gamma(a) scale), with z = (x − loc)/scale ≥ 0.

`gamma_mean` has the mean mu and the variance mu²/a: loc = 0 and scale = mu/a.
"""

import math

import numpy as np

from probad.distributions._core import (
    FamilyParameter,
    Params,
    Sample,
    continuous,
    general_continuous,
)
from probad.distributions._core.parameters import non_negative
from probad.distributions._shared.gamma_density import log_gamma_density
from probad.special._beta_prime_cdf import log_beta_prime_cdf


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Return approximate roots of the likelihood equations."""
    loc, y = sample.excess_over_loc(fixed)
    mean = y.mean(y.values)
    if "a" in fixed:
        a = fixed["a"]
    elif "scale" in fixed:
        # digamma(a) is near log(a − 1/2) for large a, and near −1/a − γ for small a.
        target = y.mean(y.log_ratios(fixed["scale"]))
        a = np.exp(target) + 0.5 if target > -2.22 else -1 / (target + np.euler_gamma)
    else:
        # log(a) − digamma(a) = gap, and the left side is near (3a + 1)/(a (6a + 1)).
        logs = y.log_ratios(mean)
        gap = y.mean(np.expm1(logs) - logs)
        a = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap) if gap > 0 else 1.0
    return {"a": a, "loc": loc, "scale": mean / a}


def start_by_mean(sample: Sample, fixed: Params) -> dict[str, float]:
    found = start(sample, {"loc": 0.0})
    return {"mu": found["a"] * found["scale"], "a": found["a"]}


gamma = continuous(
    "gamma",
    FamilyParameter("a", lower=0.0, limit="norm"),
    above_loc=True,
    log_density=lambda x, a, loc, scale: log_gamma_density(x - loc, a, scale),
    logcdf=lambda x, a, loc, scale: log_beta_prime_cdf(a, math.inf, x - loc, scale),
    logsf=lambda x, a, loc, scale: log_beta_prime_cdf(math.inf, a, scale, x - loc),
    moments=lambda a, loc, scale: (loc + a * scale, a * scale**2),
    start=start,
    draw=lambda rng, shape, a, loc, scale: loc + rng.gamma(a, scale, shape),
)

gamma_mean = general_continuous(
    "gamma_mean",
    FamilyParameter("mu", lower=0.0),
    FamilyParameter("a", lower=0.0),
    support=non_negative,
    log_density=lambda x, mu, a: log_gamma_density(x, a, mu / a),
    logcdf=lambda x, mu, a: log_beta_prime_cdf(a, math.inf, x, mu / a),
    logsf=lambda x, mu, a: log_beta_prime_cdf(math.inf, a, mu / a, x),
    moments=lambda mu, a: (mu, mu * (mu / a)),
    start=start_by_mean,
    draw=lambda rng, shape, mu, a: rng.gamma(a, mu / a, shape),
)
