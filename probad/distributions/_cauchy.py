"""The Cauchy family: 1/(π (1 + z²) scale), with z = (x − loc)/scale."""

import math

from probad.distributions._core import Params, Sample, continuous
from probad.distributions._core.parameters import HEAVY_TAILED_LOC
from probad.special._core import jitable
from probad.special._elementary import LOG_PI, atan2, log, log1p, log_ratio, tan
from probad.special._student.density import t_log_decay

# Below this, an angle rounds to its tangent.
_SMALL_ANGLE = 1e-8


@jitable
def log_angle(opposite: float, adjacent: float) -> float:
    """Return log(atan2(opposite, adjacent)). A small angle's own derivatives would underflow."""
    if opposite < _SMALL_ANGLE * adjacent:
        return log_ratio(opposite, adjacent)
    return log(atan2(opposite, adjacent))


@jitable
def cot_pi(q: float) -> float:
    """Return cot(πq) for 0 < q < 1, from the exact distance to the nearest pole or zero."""
    if 0.25 < q < 0.75:
        return tan(math.pi * (0.5 - q))
    return 1.0 / tan(math.pi * (q if q < 0.5 else q - 1.0))


@jitable
def _log_upper_tail(y: float, scale: float) -> float:
    if y > 0.0:
        return log_angle(scale, y) - LOG_PI
    return log1p(-atan2(scale, -y) * (1 / math.pi))


def logpdf(x: float, loc: float, scale: float) -> float:
    return -t_log_decay(x - loc, 1.0, scale) - (log(scale) + LOG_PI)


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Return the median, and the median distance from `loc`."""
    loc = fixed.get("loc", sample.median())
    return {"loc": loc, "scale": sample.distances_from(loc).median() or sample.spread()}


cauchy = continuous(
    "cauchy",
    loc=HEAVY_TAILED_LOC,
    log_density=logpdf,
    logcdf=lambda x, loc, scale: _log_upper_tail(loc - x, scale),
    logsf=lambda x, loc, scale: _log_upper_tail(x - loc, scale),
    is_symmetric=True,
    standard_ppf=lambda q: -cot_pi(q),
    standard_isf=lambda q: cot_pi(q),
    moments=lambda loc, scale: (math.nan, math.nan),
    start=start,
)
