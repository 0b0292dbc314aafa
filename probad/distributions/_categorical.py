"""The categorical family: k = 0, 1, ... with probability p[k]."""

import math
from typing import Any

import numpy as np

from probad.distributions._core import Floats, Shape, VectorFamily, open_uniform
from probad.distributions._core.gufunc import Function, GUFunc
from probad.distributions._shared.simplex import is_on_simplex
from probad.special._core import jitable
from probad.special._elementary import log, log1p

# A cumulative probability within this relative distance of q counts as equal to it.
_TIE = 1e-14


@jitable
def _mass(k: float, p: Floats) -> float:
    at = k + 0.0
    if at != at or not is_on_simplex(p):
        return math.nan
    return p[int(at)] + 0.0 if 0.0 <= at < len(p) and np.floor(at) == at else 0.0


@jitable
def _split(lower: float, upper: float, p: Floats) -> tuple[float, float]:
    """Return the probabilities inside and outside an interval. The smaller is the more accurate."""
    if lower != lower or upper != upper or not is_on_simplex(p):
        return math.nan, math.nan
    inside = outside = 0.0
    for j in range(len(p)):
        if lower <= j <= upper:
            inside += p[j]
        else:
            outside += p[j]
    return inside, outside


def _probability(lower: float, upper: float, p: Floats) -> float:
    inside, outside = _split(lower, upper, p)
    return 1.0 - outside if outside < inside else inside


def _log_probability(lower: float, upper: float, p: Floats) -> float:
    inside, outside = _split(lower, upper, p)
    return log1p(0.0 - outside) if outside < inside else log(inside)


def _quantile(q: float, is_upper: float, p: Floats) -> float:
    """Return the least k with cdf(k) ≥ q, or with sf(k) ≤ q."""
    if not (0.0 <= q <= 1.0 and is_on_simplex(p)):
        return math.nan
    if q == 0.0 or q == 1.0:
        return -1.0 if q == is_upper else len(p) - 1.0  # as in SciPy
    total, last = 0.0, 0
    for step in range(len(p)):
        k = len(p) - 1 - step if is_upper else step
        total, last = total + p[k], k if p[k] > 0.0 else last
        if total > q * (1.0 + _TIE) if is_upper else total >= q * (1.0 - _TIE):
            break
    return float(last)


def _moment(centre: float, power: float, p: Floats) -> float:
    total = 0.0
    for k in range(len(p)):
        total += p[k] * (k - centre) * (k - centre if power == 2 else 1.0)
    return total if is_on_simplex(p) else math.nan


_masses = GUFunc("categorical", _mass, k=0, p=1)
_log_masses = GUFunc("categorical", lambda k, p: log(_mass(k, p)), k=0, p=1)
_probabilities = GUFunc("categorical", _probability, lower=0, upper=0, p=1)
_log_probabilities = GUFunc("categorical", _log_probability, lower=0, upper=0, p=1)
_quantiles = GUFunc("categorical", _quantile, q=0, is_upper=0, p=1)
_moments = GUFunc("categorical", _moment, centre=0, power=0, p=1)

_METHODS: dict[str, Function] = {
    "logpmf": lambda k, p: _log_masses(k, p),
    "pmf": lambda k, p: _masses(k, p),
    "cdf": lambda k, p: _probabilities(-math.inf, k, p),
    "logcdf": lambda k, p: _log_probabilities(-math.inf, k, p),
    "sf": lambda k, p: _probabilities(np.floor(k) + 1.0, math.inf, p),
    "logsf": lambda k, p: _log_probabilities(np.floor(k) + 1.0, math.inf, p),
    "log_mass": lambda lower, upper, p: _log_probabilities(lower, upper, p),
    "ppf": lambda q, p: _quantiles(q, 0.0, p),
    "isf": lambda q, p: _quantiles(q, 1.0, p),
    "mean": lambda p: _moments(0.0, 1.0, p),
    "var": lambda p: _moments(_moments(0.0, 1.0, p), 2.0, p),
    "std": lambda p: np.sqrt(_moments(_moments(0.0, 1.0, p), 2.0, p)),
    "support": lambda p: (_quantiles(0.0, 0.0, p) + 1.0, _quantiles(1.0, 0.0, p)),
}


def draw(rng: np.random.Generator, shape: Shape, p: Floats) -> Any:
    return _quantiles(open_uniform(rng, shape), 0.0, p)


categorical = VectorFamily(
    "categorical",
    {name: jitable(method) for name, method in _METHODS.items()},
    _log_masses,
    draw=draw,
    likelihood="""
    @pb.likelihood(p=pb.simplex(3))
    def row(k, p):
        return d.categorical.logpmf(k, p)""",
)
