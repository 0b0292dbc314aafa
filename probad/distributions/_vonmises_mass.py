"""The probability of an arc under the von Mises law, with two derivatives.

The density is exp(−kappa versine(t))/(2π i0e(kappa)). The arc is cut at the mode and opposite
it, and each piece is integrated from its denser end. Turning the arc, or changing kappa, gives
moments of the sine and the versine. They are measured from the arc's densest point.
"""

import math

from probad.distributions._shared.complement import complement_curvature
from probad.distributions._shared.gauss_legendre import DEPTH, NODES, WEIGHTS
from probad.distributions._vonmises_trig import PI_REST, sine_and_versine, wrapped
from probad.special._bessel import first_ratio, i0e, second_ratio
from probad.special._core.elementwise import jitable
from probad.special._core.intrinsics import accumulate, select
from probad.special._core.joint_derivatives import differentiate_by_jet, entry_of, position
from probad.special._core.primitive import Primitive
from probad.special._elementary.exponential import exp, log, log1p
from probad.special._elementary.libm import sqrt


@jitable
def _reach(sine: float, cosine: float, kappa: float) -> float:
    """2 tan(u/2), for the step u over which the log-density falls by DEPTH."""
    rise = DEPTH / kappa
    square = sine * sine + rise * (2.0 * cosine - rise)
    return select(square > 0.0, 2.0 * rise / (sine + sqrt(square)), math.inf)


@jitable
def _integrate(start: float, width: float, kappa: float) -> tuple[float, ...]:
    """The mass, and the moments of s and v, the changes in the sine and in the versine."""
    peak = max(start, 0.0)
    peak_sine, peak_versine = sine_and_versine(peak)
    to_bottom = (math.pi - start) + PI_REST
    mass = s = v = ss = sv = vv = 0.0
    for piece in range(3):
        # The pieces before the mode and past the bottom are mirrored, to run downhill in [0, π].
        if piece == 0:
            sign, first, length = 1.0, peak, min(width, to_bottom) + min(start, 0.0)
        elif piece == 1:
            sign, first, length = -1.0, 0.0, -start
        else:
            sign, first, length = -1.0, math.pi - (width - to_bottom), width - to_bottom
        if not length > 0.0:
            continue
        sine, versine = sine_and_versine(first)
        first_s, first_v, cosine = sign * sine - peak_sine, versine - peak_versine, 1.0 - versine
        length = min(length, _reach(sine, cosine, kappa))
        for i in range(len(NODES)):
            step_sine, step_versine = sine_and_versine(length * NODES[i])
            node_s = first_s + sign * (cosine * step_sine - sine * step_versine)
            node_v = first_v + (sine * step_sine + cosine * step_versine)
            weight = length * WEIGHTS[i] * exp(-kappa * node_v)
            mass = accumulate(mass, weight)
            s = accumulate(s, weight * node_s)
            v = accumulate(v, weight * node_v)
            ss = accumulate(ss, weight * node_s * node_s)
            sv = accumulate(sv, weight * node_s * node_v)
            vv = accumulate(vv, weight * node_v * node_v)
    s, v = s / mass, v / mass
    return mass, s, v, ss / mass - s * s, sv / mass - s * v, vv / mass - v * v


@jitable
def _jet(is_rest: float, start: float, width: float, kappa: float) -> tuple[float, ...]:
    mass, s, v, ss, sv, vv = _integrate(start, width, kappa)
    peak_sine, peak_versine = sine_and_versine(max(start, 0.0))
    mean_sine, mean_versine, whole_versine = peak_sine + s, peak_versine + v, first_ratio(kappa)
    # The far end is measured from the peak too, since a narrow arc's ends may round to one float.
    step_sine, step_versine = sine_and_versine(wrapped(width + min(start, 0.0)))
    end_s = (1.0 - peak_versine) * step_sine - peak_sine * step_versine
    end_v = peak_sine * step_sine + (1.0 - peak_versine) * step_versine
    end_fall = kappa * (peak_sine + end_s)

    value = log(mass / (math.tau * i0e(kappa))) - kappa * peak_versine
    t, w, k = -kappa * mean_sine, exp(-kappa * end_v) / mass, whole_versine - mean_versine
    tt = kappa * (kappa * ss + mean_versine - 1.0)
    tw, tk = w * kappa * (s - end_s), kappa * sv - mean_sine
    ww, wk = -w * (end_fall + w), w * (v - end_v)
    kk = vv + whole_versine * (whole_versine - second_ratio(kappa))
    if is_rest > 0.0:
        chance = exp(value)
        value, odds = log1p(-chance), chance / (1.0 - chance)
        tt, tw = complement_curvature(odds, t, t, tt), complement_curvature(odds, t, w, tw)
        tk, wk = complement_curvature(odds, t, k, tk), complement_curvature(odds, w, k, wk)
        kk = complement_curvature(odds, k, k, kk)
        t, w, k = -odds * t, -odds * w, -odds * k
        ww = -w * (end_fall + w)
    return value, 0.0, t, w, k, 0.0, 0.0, 0.0, 0.0, tt, tw, tk, ww, wk, kk


@Primitive
def log_arc_chance(is_rest: float, start: float, width: float, kappa: float) -> float:
    """Of the arc from `start` to start + width, or of the rest of the circle if `is_rest` is 1.

    `start` is in [−π, π], and no further from the mode than the other end. The width is positive.
    The derivatives are accurate if the arc holds no more than about half.
    """
    return _arc_curvature(-1.0, -1.0, is_rest, start, width, kappa)


@Primitive
def _arc_slope(row: float, is_rest: float, start: float, width: float, kappa: float) -> float:
    return _arc_curvature(row, -1.0, is_rest, start, width, kappa)


@Primitive
def _arc_curvature(
    row: float, column: float, is_rest: float, start: float, width: float, kappa: float
) -> float:
    return entry_of(_jet, position(row, column, 4.0), (is_rest, start, width, kappa))


differentiate_by_jet(log_arc_chance, _arc_slope, _arc_curvature)
