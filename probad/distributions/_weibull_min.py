"""The Weibull family: c zᶜ⁻¹ exp(−zᶜ)/scale, with z = (x − loc)/scale ≥ 0."""

import math
from functools import partial

import numpy as np

from probad.distributions._core import FamilyParameter, Floats, continuous
from probad.distributions._gumbel_l import start as gumbel_l_start
from probad.distributions._shared.gumbel_tails import gumbel_l_logcdf
from probad.distributions._shared.log_scale_start import start_from_logs
from probad.special._core import jitable
from probad.special._elementary import LOG_LARGEST, exp, log, log1p, log_ratio, xlogy
from probad.special._gamma import gammaln


def logpdf(x: float, c: float, loc: float, scale: float) -> float:
    y = x - loc
    if y == 0.0:  # finite only for c = 1, where the last term gives the derivative in loc
        return xlogy(c - 1.0, 0.0) - log(scale) - y / scale
    log_z = log_ratio(y, scale)
    if c * log_z > LOG_LARGEST:
        return -math.inf
    return (c - 1.0) * log_z - exp(c * log_z) + (log(c) - log(scale))


@jitable
def moments(c: Floats, loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    first, second = gammaln(1 + 1 / c), gammaln(1 + 2 / c)
    return loc + scale * np.exp(first), -(scale**2) * np.exp(second) * np.expm1(2 * first - second)


weibull_min = continuous(
    "weibull_min",
    FamilyParameter("c", lower=0.0),
    above_loc=True,
    log_density=logpdf,
    logcdf=lambda x, c, loc, scale: gumbel_l_logcdf(c * log_ratio(x - loc, scale)),
    logsf=lambda x, c, loc, scale: -exp(c * log_ratio(x - loc, scale)),
    standard_ppf=lambda q, c: exp(log(-log1p(-q)) / c),
    standard_isf=lambda q, c: exp(log(-log(q)) / c),
    moments=moments,
    start=partial(start_from_logs, gumbel_l_start),
    standard_draw=lambda rng, shape, c: rng.weibull(c, shape),
)
