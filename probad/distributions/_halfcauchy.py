"""The half-Cauchy family: 2/(π (1 + z²) scale), with z = (x − loc)/scale ≥ 0."""

import math

from probad.distributions._cauchy import cot_pi, log_angle
from probad.distributions._cauchy import start as cauchy_start
from probad.distributions._core.define import define
from probad.distributions._core.parameters import LOC, SCALE, above_loc
from probad.distributions._core.sample import Floats, Params, Sample
from probad.distributions._t_density import t_fall
from probad.special._core.elementwise import jitable
from probad.special._elementary.exponential import log, log1p
from probad.special._elementary.inverse_trig import atan2
from probad.special._elementary.libm import tan

_RIGHT_ANGLE = math.pi / 2
_LOG_RIGHT_ANGLE = math.log(_RIGHT_ANGLE)


@jitable
def _log_share(opposite: float, adjacent: float) -> float:
    """The two tails are the shares that the two acute angles of a right triangle have in π/2."""
    if opposite < adjacent:
        return log_angle(opposite, adjacent) - _LOG_RIGHT_ANGLE
    return log1p(-atan2(adjacent, opposite) * (1 / _RIGHT_ANGLE))


def logpdf(x: float, loc: float, scale: float) -> float:
    return -t_fall(x - loc, 1.0, scale) - (log(scale) + _LOG_RIGHT_ANGLE)


def logcdf(x: float, loc: float, scale: float) -> float:
    return _log_share(x - loc, scale)


def logsf(x: float, loc: float, scale: float) -> float:
    return _log_share(scale, x - loc)


def ppf(q: float, loc: float, scale: float) -> float:
    return loc + scale * (tan(_RIGHT_ANGLE * q) if q < 0.5 else cot_pi(0.5 * (1.0 - q)))


def isf(q: float, loc: float, scale: float) -> float:
    return loc + scale * cot_pi(0.5 * q)


def moments(loc: Floats, scale: Floats) -> tuple[float, float]:
    return math.inf, math.inf


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """The density only falls, so the best `loc` is the lowest value."""
    return cauchy_start(sample, {"loc": sample.lowest, **fixed})


halfcauchy = define(
    "halfcauchy",
    (LOC, SCALE),
    support=above_loc,
    log_density=logpdf,
    logcdf=logcdf,
    logsf=logsf,
    quantiles=(ppf, isf),
    moments=moments,
    start=start,
    default_fixed={"loc": 0.0},
)
