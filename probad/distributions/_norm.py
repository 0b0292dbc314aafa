"""The normal family: exp(−z²/2)/(√(2π) scale), with z = (x − loc)/scale."""

from probad.distributions._core import Params, Sample, continuous
from probad.special._elementary import log
from probad.special._error_function import log_ndtr, ndtri
from probad.special._gamma import LOG_SQRT_2PI


def logpdf(x: float, loc: float, scale: float) -> float:
    z = (x - loc) / scale
    return -0.5 * z * z - (log(scale) + LOG_SQRT_2PI)


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Return the mean, and the root mean square distance from `loc`."""
    loc = fixed.get("loc", sample.mean(sample.values))
    if "loc" not in fixed or sample.lowest == sample.highest == loc:
        return {"loc": loc, "scale": sample.spread()}
    return {"loc": loc, "scale": sample.root_mean_square(sample.values - loc)}


norm = continuous(
    "norm",
    log_density=logpdf,
    logcdf=lambda x, loc, scale: log_ndtr((x - loc) / scale),
    logsf=lambda x, loc, scale: log_ndtr((loc - x) / scale),
    is_symmetric=True,
    standard_ppf=lambda q: ndtri(q),
    standard_isf=lambda q: -ndtri(q),
    moments=lambda loc, scale: (loc, scale**2),
    start=start,
    draw=lambda rng, shape, loc, scale: rng.normal(loc, scale, shape),
)
