"""The log-cdf of the skew-normal law, with two derivatives.

Take h = |z| and s = |a|. The short tail beyond h is twice the chance that two independent normal
variables fall in the wedge X > h, Y > sX, whose corner is at the distance r = h √(1 + s²). With
sine = s/√(1 + s²), that is W = exp(−r²/2) J/(π √(1 + s²)), where

    J = ∫ exp(−rt − t²/2)/hazard(sine × (r + t)) dt over t > 0.

The normal hazard varies slowly, so one rule serves for all h and s. The long tail is 2Φ(−h) − W.
First derivatives have closed forms in J, and those of log J are means under its integrand.
"""

import math

from probad.distributions._shared.complement import Jet, complement
from probad.distributions._shared.gauss_legendre import DEPTH, NODES, WEIGHTS
from probad.special._core.elementwise import jitable
from probad.special._core.intrinsics import accumulate, select
from probad.special._core.joint_derivatives import differentiate_by_jet, entry_of, position
from probad.special._core.primitive import Primitive
from probad.special._elementary.exponential import LOG_2, exp, log, log1p
from probad.special._elementary.libm import sqrt
from probad.special._error_function import erf, log_ndtr, ndtr
from probad.special._mills_ratio import normal_excess, normal_hazard

_SQRT_HALF = math.sqrt(0.5)
_SQRT_2PI = math.sqrt(2 * math.pi)
# At this h, the long tail holds between 0.27 and 0.55 whatever s is.
_MIDDLE = 0.6
# Squares are floats up to here.
_FAR = 1e150


@jitable
def _integrate(r: float, sine: float) -> tuple[float, float, float]:
    """J, and the slopes of its logarithm."""
    width = 2.0 * DEPTH / (r + sqrt(r * r + 2.0 * DEPTH))
    mass = by_r = by_sine = 0.0
    for i in range(len(NODES)):
        t = width * NODES[i]
        x = abs(sine * (r + t))
        excess = normal_excess(x)
        weight = WEIGHTS[i] * exp(-t * (r + 0.5 * t)) / (x + excess)
        mass = accumulate(mass, weight)
        by_r = accumulate(by_r, weight * (t + sine * excess))
        by_sine = accumulate(by_sine, weight * (r + t) * excess)
    return mass * width, -by_r / mass, -by_sine / mass


@jitable
def _jet(z: float, a: float) -> Jet:
    h, s = abs(z), abs(a)
    k, secant = h * s, select(s > _FAR, s, sqrt(1.0 + s * s))
    r, sine = h * secant, s / secant
    integral, by_r, by_sine = _integrate(select(r > _FAR, _FAR, r), sine)
    # The slopes of log J, and then of log(J secant).
    by_h = by_r * secant
    by_s = by_r * h * sine + (by_sine / secant / secant + sine) / secant
    fall_s = 1.0 / (integral * secant)
    log_short = log(integral) - log(math.pi * secant) - 0.5 * (h * h + k * k)

    if (z > 0.0) == (a < 0.0):
        fall_h = secant / (integral * normal_hazard(k))
        bend_h = fall_h * (by_h + s * normal_excess(k))
        jet = log_short, -fall_h, -fall_s, bend_h, fall_s * by_h, fall_s * by_s
        tail = exp(log_short)
        rest, log_rest = 1.0 - tail, log1p(-tail)
    else:
        hazard, excess = normal_hazard(h), normal_excess(h)
        share = exp(-0.5 * k * k) * integral * hazard / (_SQRT_2PI * secant)  # W/(2Φ(−h))
        share = select(h > _FAR, 0.0, share)
        odds, share_by_h = share / (1.0 - share), select(share > 0.0, by_h + excess - k * s, 0.0)
        fall_h, rise_s = hazard * ndtr(k) * (1.0 + odds), odds * fall_s
        value = LOG_2 + log_ndtr(-h) + log1p(-share)
        tail = exp(value)
        rest, log_rest = 1.0 - tail, log1p(-tail)
        if h < _MIDDLE:
            rest = erf(_SQRT_HALF * h) + exp(log_short)
            value, log_rest = log1p(-rest), log(rest)
        jet = (
            value,
            -fall_h,
            rise_s,
            -fall_h * (excess + s * normal_hazard(-k) + odds * share_by_h),
            rise_s * ((1.0 + odds) * share_by_h - by_h),
            -rise_s * ((1.0 + odds) * fall_s + by_s),
        )
    if z > 0.0:
        jet = complement(jet, log_rest, tail / rest)
    z_sign, a_sign = select(z > 0.0, 1.0, -1.0), select(a < 0.0, -1.0, 1.0)
    return jet[0], z_sign * jet[1], a_sign * jet[2], jet[3], z_sign * a_sign * jet[4], jet[5]


@Primitive
def log_skewnorm_cdf(z: float, a: float) -> float:
    """The logarithm of the integral of 2 φ(t) Φ(at) up to z."""
    return _skewnorm_curvature(-1.0, -1.0, z, a)


@Primitive
def _skewnorm_slope(row: float, z: float, a: float) -> float:
    return _skewnorm_curvature(row, -1.0, z, a)


@Primitive
def _skewnorm_curvature(row: float, column: float, z: float, a: float) -> float:
    return entry_of(_jet, position(row, column, 2.0), (z, a))


differentiate_by_jet(log_skewnorm_cdf, _skewnorm_slope, _skewnorm_curvature)
