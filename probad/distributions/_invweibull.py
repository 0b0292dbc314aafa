"""The Fréchet family: c z⁻ᶜ⁻¹ exp(−z⁻ᶜ)/scale, with z = (x − loc)/scale > 0."""

import math
from functools import partial

from probad.distributions._core import FamilyParameter, Floats, continuous, where
from probad.distributions._gumbel_r import start as gumbel_r_start
from probad.distributions._shared.gumbel_tails import gumbel_l_logcdf
from probad.distributions._shared.log_scale_start import start_from_logs
from probad.distributions._weibull_min import moments as weibull_moments
from probad.special._elementary import LOG_LARGEST, exp, log, log1p, log_ratio


def logpdf(x: float, c: float, loc: float, scale: float) -> float:
    log_inverse = log_ratio(scale, x - loc)
    if c * log_inverse > LOG_LARGEST:
        return -math.inf
    return (c + 1.0) * log_inverse - exp(c * log_inverse) + (log(c) - log(scale))


def moments(c: Floats, loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    mean, variance = weibull_moments(-c, loc, scale)
    return where(c > 1, mean, math.inf), where(c > 2, variance, math.inf)


invweibull = continuous(
    "invweibull",
    FamilyParameter("c", lower=0.0),
    above_loc=True,
    log_density=logpdf,
    logcdf=lambda x, c, loc, scale: -exp(c * log_ratio(scale, x - loc)),
    logsf=lambda x, c, loc, scale: gumbel_l_logcdf(c * log_ratio(scale, x - loc)),
    standard_ppf=lambda q, c: exp(-log(-log(q)) / c),
    standard_isf=lambda q, c: exp(-log(-log1p(-q)) / c),
    moments=moments,
    start=partial(start_from_logs, gumbel_r_start),
)
