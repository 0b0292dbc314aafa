"""log P(Gₐ/Gᵦ ≤ top/bottom) for gamma variates: every incomplete gamma and beta function.

| Tail | Call |
|---|---|
| Beta, below x | `log_ratio_cdf(a, b, x, 1 − x)` |
| Beta, above x | `log_ratio_cdf(b, a, 1 − x, x)` |
| Gamma, below y/scale | `log_ratio_cdf(a, inf, y, scale)` |
| Gamma, above y/scale | `log_ratio_cdf(inf, a, scale, y)` |

Only the ratio of top to bottom matters, so neither x nor 1 − x need be rounded. A tail that is
not near 1 is integrated, and one that is follows from the other.
"""

import math
from typing import NamedTuple

from probad.special._beta_prime_density import locate, log_density
from probad.special._core.elementwise import jitable
from probad.special._core.intrinsics import select
from probad.special._core.joint_derivatives import Jet, differentiate_by_jet, entry_of, position
from probad.special._core.primitive import Primitive
from probad.special._elementary.exponential import exp, log
from probad.special._elementary.logistic import log1mexp
from probad.special._gamma import trigamma
from probad.special._gamma_differences import trigamma_step
from probad.special._tail_quadrature import Moments, Tail, integrate

_ZEROS = (0.0,) * 14
_INVALID: Jet = (math.nan,) * 15


class _LogTail(NamedTuple):
    """The log of a lower tail with its derivatives in the shapes."""

    value: float
    a: float
    b: float
    aa: float
    ab: float
    bb: float


@jitable
def _log_tail(a: float, b: float, tail: Tail, density: Jet, moments: Moments) -> _LogTail:
    x, y = tail.x, tail.y
    if a < math.inf and b < math.inf:
        aa, ab, bb = trigamma_step(a, b), trigamma(a + b), trigamma_step(b, a)
    else:
        aa, ab, bb = -trigamma(a), 0.0, -trigamma(b)
    return _LogTail(
        density[0] + log(moments.mass),
        density[1] - y * moments.fall,
        density[2] + x * moments.rise,
        aa + (y * y * moments.fall_variance if y > 0.0 else 0.0),
        ab - (x * y * moments.covariance if x * y > 0.0 else 0.0),
        bb + x * x * moments.rise_variance,
    )


@jitable
def _direct(b: float, top: float, bottom: float, tail: Tail, own: _LogTail, means: Moments) -> Jet:
    """The slope in log(top/bottom) is 1/mass. By parts, its own log has the slope `bend`."""
    x, y = tail.x, tail.y
    in_top, in_bottom = 1.0 / means.mass / top, -1.0 / means.mass / bottom
    bend = -(x * means.kept + tail.beta * means.lost)
    bend_plus_one = y + select(b < math.inf, x * (1.0 - b), -tail.beta) * means.lost
    with_a, with_b = y * means.fall, -x * means.rise
    return (
        *(own.value, own.a, own.b, in_top, in_bottom),
        *(own.aa, own.ab, in_top * with_a, in_bottom * with_a),
        *(own.bb, in_top * with_b, in_bottom * with_b),
        *(in_top * ((bend - 1.0) / top), in_bottom * (bend / top)),
        -in_bottom * (bend_plus_one / bottom),
    )


@jitable
def _complement(
    a: float, top: float, bottom: float, tail: Tail, own: _LogTail, means: Moments
) -> Jet:
    """The jet of the upper tail, in the order (b, a, bottom, top) of its own arguments."""
    value = log1mexp(own.value)
    odds = exp(own.value - value)
    # The slopes go by logarithms, because the tail may underflow where they do not.
    log_hazard = own.value - value - log(means.mass)
    in_top, in_bottom = -exp(log_hazard - log(top)), exp(log_hazard - log(bottom))
    top_root, bottom_root = exp(0.5 * log_hazard - log(top)), exp(0.5 * log_hazard - log(bottom))
    hazard = exp(log_hazard)
    bend = tail.slope + hazard
    bend_less_one = select(a < 2.0, (a - 1.0) * tail.y - tail.x - tail.beta + hazard, bend - 1.0)
    in_a, in_b = -odds * own.a, -odds * own.b
    with_a, with_b = own.a - in_a + tail.y * means.fall, own.b - in_b - tail.x * means.rise
    return (
        *(value, in_b, in_a, in_bottom, in_top),
        *(in_b * (own.b - in_b) - odds * own.bb, in_b * (own.a - in_a) - odds * own.ab),
        *(in_bottom * with_b, in_top * with_b),
        *(in_a * (own.a - in_a) - odds * own.aa, in_bottom * with_a, in_top * with_a),
        *(-bottom_root * (bottom_root * (bend + 1.0)), top_root * (bottom_root * bend)),
        -top_root * (top_root * bend_less_one),
    )


@jitable
def _merged(complement: Jet, direct: Jet) -> Jet:
    """A tail near 1 has its slopes in top and bottom right, and takes the rest from the other."""
    return (
        *complement[:3],
        *direct[3:5],
        *complement[5:7],
        *direct[7:9],
        complement[9],
        *direct[10:],
    )


@jitable
def _whole(a: float, b: float, top: float) -> Jet:
    """At bottom = 0 the result is 0. It falls like bottomᵇ, which gives the one-sided slopes."""
    has_a = a < math.inf
    rate = select(has_a, a, 1.0) / top
    slope, with_a, with_b, with_top, curvature = 0.0, 0.0, 0.0, 0.0, 0.0
    if b < 1.0:
        slope, with_a, with_b = -math.inf, -math.inf if has_a else 0.0, math.inf
        with_top, curvature = math.inf, math.inf
    elif b == 1.0:
        slope, with_a, with_b = -rate, -1.0 / top if has_a else 0.0, math.inf
        with_top, curvature = rate / top, rate / top if has_a else 0.0
    elif b < 2.0:
        curvature = -math.inf
    elif b == 2.0:
        curvature = -rate * (select(has_a, a + 1.0, 1.0) / top)
    return (*_ZEROS[:4], slope, 0.0, 0.0, 0.0, with_a, 0.0, 0.0, with_b, 0.0, with_top, curvature)


@jitable
def _jet(a: float, b: float, top: float, bottom: float) -> Jet:
    shapes_are_valid = a > 0.0 and b > 0.0 and min(a, b) < math.inf
    if not (shapes_are_valid and top >= 0.0 and bottom >= 0.0 and top / bottom >= 0.0):
        return _INVALID
    if bottom == 0.0:
        return _whole(a, b, top)
    if top == math.inf or (b == math.inf and top / bottom == math.inf):
        return (0.0, *_ZEROS)
    if top == 0.0 or bottom == math.inf or (a == math.inf and bottom / top == math.inf):
        return (-math.inf, 0.0, 0.0, select(top == 0.0, math.inf, 0.0), *_ZEROS[:11])
    if top + bottom == math.inf:
        return _INVALID

    tail, total = locate(a, b, top, bottom)
    density = log_density(a, b, top, bottom, total, tail.slope)
    # The tail that leads away from the peak comes first. Only a small shape takes it near 1.
    flip, flipped, is_last = tail.slope < 0.0, False, False
    direct = complement = _INVALID
    while True:
        if flip:
            a, b, top, bottom, flipped = b, a, bottom, top, not flipped
            tail = Tail(tail.y, tail.x, tail.beta, tail.alpha, -tail.slope)
            density = density[0], density[2], density[1]
        moments = integrate(tail)
        own = _log_tail(a, b, tail, density, moments)
        if flipped:
            complement = _complement(a, top, bottom, tail, own, moments)
        else:
            direct = _direct(b, top, bottom, tail, own, moments)
        if is_last:
            return _merged(complement, direct) if flipped else direct
        # So near 0, the integral of the other tail would overflow.
        near_one = -1e-3 if max(tail.x, tail.beta) < 1e-290 else -0.1
        if not own.value >= near_one:
            return complement if flipped else direct
        flip = is_last = True


@Primitive
def log_ratio_cdf(a: float, b: float, top: float, bottom: float) -> float:
    """log P(Gₐ/Gᵦ ≤ top/bottom), where an infinite shape stands for a variate that is 1."""
    return _incomplete_curvature(-1.0, -1.0, a, b, top, bottom)


@Primitive
def _incomplete_slope(row: float, a: float, b: float, top: float, bottom: float) -> float:
    return _incomplete_curvature(row, -1.0, a, b, top, bottom)


@Primitive
def _incomplete_curvature(
    row: float, column: float, a: float, b: float, top: float, bottom: float
) -> float:
    return entry_of(_jet, position(row, column, 4.0), (a, b, top, bottom))


differentiate_by_jet(log_ratio_cdf, _incomplete_slope, _incomplete_curvature)
