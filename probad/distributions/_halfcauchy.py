"""The half-Cauchy family: 2/(π (1 + z²) scale), with z = (x − loc)/scale ≥ 0."""

import math

from probad.distributions._cauchy import cot_pi, log_angle
from probad.distributions._cauchy import start as cauchy_start
from probad.distributions._core import Params, Sample, continuous
from probad.special._core import jitable
from probad.special._elementary import atan2, log, log1p, tan
from probad.special._student.density import t_log_decay

_HALF_PI = math.pi / 2
_LOG_HALF_PI = math.log(_HALF_PI)


@jitable
def _log_angle_fraction(opposite: float, adjacent: float) -> float:
    """Return log(atan2(opposite, adjacent)/(π/2)), which gives both tails."""
    if opposite < adjacent:
        return log_angle(opposite, adjacent) - _LOG_HALF_PI
    return log1p(-atan2(adjacent, opposite) * (1 / _HALF_PI))


def logpdf(x: float, loc: float, scale: float) -> float:
    return -t_log_decay(x - loc, 1.0, scale) - (log(scale) + _LOG_HALF_PI)


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Start `loc` at its MLE, the lowest value, since the density is decreasing."""
    return cauchy_start(sample, {"loc": sample.lowest, **fixed})


halfcauchy = continuous(
    "halfcauchy",
    above_loc=True,
    log_density=logpdf,
    logcdf=lambda x, loc, scale: _log_angle_fraction(x - loc, scale),
    logsf=lambda x, loc, scale: _log_angle_fraction(scale, x - loc),
    standard_ppf=lambda q: tan(_HALF_PI * q) if q < 0.5 else cot_pi(0.5 * (1.0 - q)),
    standard_isf=lambda q: cot_pi(0.5 * q),
    moments=lambda loc, scale: (math.inf, math.inf),
    start=start,
)
