"""The ordered logit family: k = 0, 1, ..., len(cuts), with P(y ≤ k) = expit(cuts[k] − eta)."""

import math
from typing import Any

import numpy as np

from probad.distributions._core import Floats, Shape, VectorFamily
from probad.distributions._core.gufunc import Function, GUFunc
from probad.special._core import jitable
from probad.special._elementary import exp, expit, log, log1mexp, log_expit

# A cumulative probability within this relative distance of q counts as equal to it.
_TIE = 1e-14


@jitable
def _is_valid(eta: float, cuts: Floats) -> bool:
    is_valid, previous = eta == eta, -math.inf
    for j in range(len(cuts)):
        is_valid &= (previous <= cuts[j]) & (abs(cuts[j]) < math.inf)
        previous = cuts[j] + 0.0
    return is_valid


@jitable
def _log_between(first: int, last: int, eta: float, cuts: Floats) -> float:
    """Return log P(first ≤ y ≤ last), as expit(b) − expit(a) = expit(b) expit(−a) (1 − eᵃ⁻ᵇ)."""
    total = 0.0
    if first > 0:
        total += log_expit(eta - cuts[first - 1])
    if last < len(cuts):
        total += log_expit(cuts[last] - eta)
        if first > 0:
            total += log1mexp(cuts[first - 1] - cuts[last])
    return total


@jitable
def _log_mass(lower: float, upper: float, eta: float, cuts: Floats) -> float:
    if lower != lower or upper != upper or not _is_valid(eta, cuts):
        return math.nan
    first, last = max(np.ceil(lower + 0.0), 0.0), min(np.floor(upper + 0.0), len(cuts) + 0.0)
    return _log_between(int(first), int(last), eta, cuts) if first <= last else -math.inf


def _quantile(q: float, is_upper: float, eta: float, cuts: Floats) -> float:
    """Return the least k with cdf(k) ≥ q, or with sf(k) ≤ q."""
    if not (0.0 <= q <= 1.0 and _is_valid(eta, cuts)):
        return math.nan
    if q == 0.0 or q == 1.0:
        return -1.0 if q == is_upper else float(len(cuts))  # as in SciPy
    target, count = log(q), 0.0
    slack = _TIE * (1.0 - target)
    for j in range(len(cuts)):
        tail = log_expit(eta - cuts[j] if is_upper else cuts[j] - eta)
        count += tail > target + slack if is_upper else tail < target - slack
    return count


@jitable
def _mean(eta: float, cuts: Floats) -> float:
    total = 0.0
    for j in range(len(cuts)):
        total += expit(eta - cuts[j])
    return total if _is_valid(eta, cuts) else math.nan


def _variance(eta: float, cuts: Floats) -> float:
    """Sum the covariances of the indicators of y > j, all of which are positive."""
    total = below = 0.0
    for j in range(len(cuts)):
        cdf = expit(cuts[j] - eta)
        total += expit(eta - cuts[j]) * (cdf + 2.0 * below)
        below += cdf
    return total if _is_valid(eta, cuts) else math.nan


_NAME, _AXES = "ordered_logit", {"eta": 0, "cuts": 1}
_log_pmfs = GUFunc(_NAME, lambda k, eta, cuts: _log_mass(k, k, eta, cuts), k=0, **_AXES)
_log_masses = GUFunc(_NAME, _log_mass, lower=0, upper=0, **_AXES)
_masses = GUFunc(
    _NAME,
    lambda lower, upper, eta, cuts: exp(_log_mass(lower, upper, eta, cuts)),
    lower=0,
    upper=0,
    **_AXES,
)
_quantiles = GUFunc(_NAME, _quantile, q=0, is_upper=0, **_AXES)
_means, _variances = GUFunc(_NAME, _mean, **_AXES), GUFunc(_NAME, _variance, **_AXES)

_METHODS: dict[str, Function] = {
    "logpmf": lambda k, eta, cuts: _log_pmfs(k, eta, cuts),
    "pmf": lambda k, eta, cuts: _masses(k, k, eta, cuts),
    "cdf": lambda k, eta, cuts: _masses(-math.inf, k, eta, cuts),
    "logcdf": lambda k, eta, cuts: _log_masses(-math.inf, k, eta, cuts),
    "sf": lambda k, eta, cuts: _masses(np.floor(k) + 1.0, math.inf, eta, cuts),
    "logsf": lambda k, eta, cuts: _log_masses(np.floor(k) + 1.0, math.inf, eta, cuts),
    "log_mass": lambda lower, upper, eta, cuts: _log_masses(lower, upper, eta, cuts),
    "ppf": lambda q, eta, cuts: _quantiles(q, 0.0, eta, cuts),
    "isf": lambda q, eta, cuts: _quantiles(q, 1.0, eta, cuts),
    "mean": lambda eta, cuts: _means(eta, cuts),
    "var": lambda eta, cuts: _variances(eta, cuts),
    "std": lambda eta, cuts: np.sqrt(_variances(eta, cuts)),
    "support": lambda eta, cuts: (
        _quantiles(0.0, 0.0, eta, cuts) + 1.0,
        _quantiles(1.0, 0.0, eta, cuts),
    ),
}


def draw(rng: np.random.Generator, shape: Shape, eta: Floats, cuts: Floats) -> Any:
    return (np.expand_dims(eta + rng.logistic(size=shape), -1) > cuts).sum(axis=-1)


ordered_logit = VectorFamily(
    _NAME,
    {name: jitable(method) for name, method in _METHODS.items()},
    _log_pmfs,
    draw=draw,
    likelihood="""
    @pb.likelihood(slope=pb.real(), cuts=pb.ordered(3))
    def row(k, x, slope, cuts):
        return d.ordered_logit.logpmf(k, slope * x, cuts)""",
)
