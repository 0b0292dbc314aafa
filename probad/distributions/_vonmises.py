"""The von Mises family: exp(kappa cos z)/(2π I₀(kappa) scale), with z = (x − loc)/scale.

x is an angle, so the density is periodic and `log_mass` is the probability of an arc. Tails,
quantiles, moments and draws need a branch cut, and refer to the principal period |z| ≤ π.
"""

import math
from dataclasses import replace

import numpy as np

from probad._caching import cached_property
from probad.distributions._core import Floats, Params, Sample
from probad.distributions._core.define import of_tuple, scaled_draw
from probad.distributions._core.family import Definition, Family
from probad.distributions._core.formulas import Formulas, Values, checked, extend_density, validity
from probad.distributions._core.parameters import LOC, SCALE, FamilyParameter
from probad.distributions._core.quantiles import in_standard_units, numerical_quantile
from probad.distributions._shared.gauss_legendre import NODES, WEIGHTS
from probad.distributions._vonmises_mass import log_arc_probability
from probad.distributions._vonmises_trig import PI_TAIL, versine, wrapped
from probad.special._bessel.scaled import log_i0e
from probad.special._core import select, stop_gradient
from probad.special._core.elementwise import Inlined, jitable
from probad.special._elementary import LOG_HALF, exp, expm1, log

_LOG_2PI = math.log(math.tau)
# A width within float32's rounding error of 2π counts as the full circle.
_WIDEST = math.tau * (1 + 1e-7)
_NEAR_CUT = 3.14
_START_KAPPAS = (0.01, 1e30)


@Inlined
def support(p: Values) -> tuple[float, float]:
    return -math.inf, math.inf


def logpdf(x: float, kappa: float, loc: float, scale: float) -> float:
    return -kappa * versine((x - loc) / scale) - (log_i0e(kappa) + log(scale) + _LOG_2PI)


@jitable
def _log_tail(z: float, kappa: float, is_upper: bool) -> float:
    magnitude = select(z < 0.0, -z, z)  # the derivative of `abs` is 0 at 0
    outside = select((z < 0.0) == is_upper, 1.0, 0.0)
    return log_arc_probability(outside, magnitude, (math.pi - magnitude) + PI_TAIL, kappa)


@Inlined
def log_tail(p: Values, x: float, is_upper: bool) -> float:
    """Return a log-tail, or NaN outside the period around `loc`, where it has no meaning."""
    kappa, loc, scale = p
    z = (x - loc) / scale
    if abs(z) <= math.pi:
        return _log_tail(z, kappa, is_upper)
    if abs(x) == math.inf or loc - math.pi * scale <= x <= loc + math.pi * scale:
        return -math.inf if (z > 0.0) == is_upper else 0.0
    return math.nan


@Inlined
def _unwrapped_tail(p: Values, x: float, is_upper: bool) -> float:
    kappa, loc, scale = p
    z = (x - loc) / scale
    if abs(z) == math.inf:
        return 0.0 if (z > 0.0) == is_upper else 1.0
    angle = wrapped(z)
    wraps = np.rint(stop_gradient((z - angle) * (1 / math.tau)))
    # Where a tail vanishes at the cut, its logarithm's derivatives are huge and would cancel.
    is_vanishing = (angle if is_upper else -angle) > _NEAR_CUT
    logarithm = _log_tail(angle, kappa, is_upper != is_vanishing)
    return (-expm1(logarithm) if is_vanishing else exp(logarithm)) + (-wraps if is_upper else wraps)


@jitable
def _denser_end(first: float, second: float) -> float:
    """Return the start of an arc or of its reflection, whichever is nearer to the mode."""
    # If the ends of a narrow arc round to one float, it must run away from the mode.
    is_nearer = (abs(first) < abs(second)) | ((abs(first) == abs(second)) & (first >= 0.0))
    return select(is_nearer, first, -second)


@Inlined
def log_mass(p: Values, lower: float, upper: float) -> float:
    """Return an arc's log-probability, or NaN if the interval is longer than the circle."""
    kappa, loc, scale = p
    if lower >= upper:
        return -math.inf
    width = (upper - lower) / scale
    if not width < math.tau:
        return 0.0 if width <= _WIDEST or (lower == -math.inf and upper == math.inf) else math.nan
    first, second = wrapped((lower - loc) / scale), wrapped((upper - loc) / scale)
    start = _denser_end(first, second)
    is_large = (
        log_arc_probability(0.0, stop_gradient(start), stop_gradient(width), stop_gradient(kappa))
        > LOG_HALF
    )
    start = select(is_large, _denser_end(second, first), start)
    width = select(is_large, (math.tau - width) + 2.0 * PI_TAIL, width)
    return log_arc_probability(select(is_large, 1.0, 0.0), start, width, kappa)


class _PeriodicFormulas(Formulas):
    """Formulas whose `cdf` rises by 1 per period, as in SciPy, so that differences are valid."""

    @cached_property
    def kernels(self) -> dict[str, Inlined]:
        cdf = Inlined(lambda p, x: _unwrapped_tail(p, x, False))
        sf = Inlined(lambda p, x: _unwrapped_tail(p, x, True))
        return super().kernels | {
            "cdf": checked(self.is_valid, cdf),
            "sf": checked(self.is_valid, sf),
        }


def moments(kappa: Floats, loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    reach, mass, square = np.minimum(math.pi, 12 / np.sqrt(np.maximum(kappa, 1.0))), 0.0, 0.0
    for k in range(len(NODES)):
        z = reach * NODES[k]
        weight = WEIGHTS[k] * np.exp(-2 * kappa * np.sin(z / 2) ** 2)
        mass, square = mass + weight, square + weight * z**2
    return loc, scale**2 * square / mass


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Return the mean direction, and a kappa with I₁(kappa)/I₀(kappa) near the mean cosine."""
    scale = fixed.get("scale", sample.spread())
    z = sample.values / scale
    loc = fixed.get("loc", scale * np.arctan2(sample.mean(np.sin(z)), sample.mean(np.cos(z))))
    spread = sample.mean(2 * np.sin((z - loc / scale) / 2) ** 2)
    cosine = max(1 - spread, 0.0)
    kappa = cosine * (2 - cosine**2) / (spread * (1 + cosine))
    return {"kappa": np.clip(kappa, *_START_KAPPAS), "loc": loc, "scale": scale}


def _define() -> Family:
    kappa = FamilyParameter("kappa", lower=0.0, closed=(0.0,))
    parameters = kappa, LOC, replace(SCALE, sets_period=True)
    density = extend_density(Inlined(logpdf), support, False)
    principal_period = Inlined(lambda p: (-math.pi, math.pi))
    standard_tail = Inlined(lambda p, z, is_upper: _log_tail(z, p[0], is_upper))
    standard = numerical_quantile(principal_period, density, standard_tail, standard_tail, False)
    quantile, is_valid = in_standard_units(standard), validity(parameters)
    formulas = _PeriodicFormulas(
        *(False, is_valid, support, density, log_tail, log_mass, quantile, log_tail, log_mass),
        moments=of_tuple(moments),
    )
    draw = scaled_draw(lambda rng, shape, kappa: rng.vonmises(0.0, kappa, shape))
    definition = Definition(parameters, formulas, moments, start, draw, {"scale": 1.0})
    return Family("vonmises", definition)


vonmises = _define()
