"""The chi-squared family: zᵏ⁻¹ exp(−z/2)/(2ᵏ gamma(k) scale), with z = (x − loc)/scale ≥ 0.

k is df/2. It is the gamma family with the shape k and twice the scale.
"""

import math

from probad.distributions._core import FamilyParameter, Params, Sample, continuous
from probad.distributions._gamma import start as gamma_start
from probad.distributions._shared.gamma_density import log_gamma_density
from probad.special._beta_prime_cdf import log_beta_prime_cdf


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    as_gamma = {"df": ("a", 0.5), "loc": ("loc", 1.0), "scale": ("scale", 2.0)}
    known = {name: factor * fixed[own] for own, (name, factor) in as_gamma.items() if own in fixed}
    found = gamma_start(sample, known)
    return {own: found[name] / factor for own, (name, factor) in as_gamma.items()}


chi2 = continuous(
    "chi2",
    FamilyParameter("df", lower=0.0),
    above_loc=True,
    log_density=lambda x, df, loc, scale: log_gamma_density(x - loc, 0.5 * df, 2.0 * scale),
    logcdf=lambda x, df, loc, scale: log_beta_prime_cdf(0.5 * df, math.inf, x - loc, 2.0 * scale),
    logsf=lambda x, df, loc, scale: log_beta_prime_cdf(math.inf, 0.5 * df, 2.0 * scale, x - loc),
    moments=lambda df, loc, scale: (loc + df * scale, 2 * df * scale**2),
    start=start,
    standard_draw=lambda rng, shape, df: rng.chisquare(df, shape),
)
