"""The log-probability of an arc under the von Mises distribution, with two derivatives.

The density is exp(−kappa versine(t))/(2π i0e(kappa)). The arc is split at the mode and the
antimode, and each piece is integrated from its denser end. Derivatives in the arc's position and in
kappa are moments of the sine and the versine, taken about the arc's densest point.
"""

import math

from probad.distributions._shared.complement import complement_hessian
from probad.distributions._shared.gauss_legendre import CUTOFF, NODES, WEIGHTS
from probad.distributions._vonmises_trig import PI_TAIL, sine_and_versine, wrapped
from probad.special._bessel.scaled import bessel_rho1, bessel_rho2, i0e
from probad.special._core import accumulate, jitable, select
from probad.special._core.joint import Derivatives, joint_primitive
from probad.special._elementary import exp, log, log1p, sqrt


@jitable
def _cutoff_length(sine: float, cosine: float, kappa: float) -> float:
    """Return 2 tan(u/2), for the step u over which the log-density falls by CUTOFF."""
    increase = CUTOFF / kappa
    square = sine * sine + increase * (2.0 * cosine - increase)
    return select(square > 0.0, 2.0 * increase / (sine + sqrt(square)), math.inf)


@jitable
def _integrate(start: float, width: float, kappa: float) -> tuple[float, ...]:
    """Return the mass, and the moments of s and v, the changes in the sine and in the versine."""
    peak = max(start, 0.0)
    peak_sine, peak_versine = sine_and_versine(peak)
    to_antimode = (math.pi - start) + PI_TAIL
    mass = s = v = ss = sv = vv = 0.0
    for piece in range(3):
        # The pieces before the mode and past the antimode are reflected into [0, π].
        if piece == 0:
            sign, first, length = 1.0, peak, min(width, to_antimode) + min(start, 0.0)
        elif piece == 1:
            sign, first, length = -1.0, 0.0, -start
        else:
            sign, first, length = -1.0, math.pi - (width - to_antimode), width - to_antimode
        if not length > 0.0:
            continue
        sine, versine = sine_and_versine(first)
        first_s, first_v, cosine = sign * sine - peak_sine, versine - peak_versine, 1.0 - versine
        length = min(length, _cutoff_length(sine, cosine, kappa))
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


@joint_primitive("vonmises_tail")
def log_arc_probability(outside: float, start: float, width: float, kappa: float) -> Derivatives:
    """Return the log-probability of the arc from `start` to start + width, or of its complement.

    `start` is in [−π, π], and no further from the mode than the other end. The width is positive.
    The derivatives are accurate if the arc holds no more than about half.
    """
    mass, s, v, ss, sv, vv = _integrate(start, width, kappa)
    peak_sine, peak_versine = sine_and_versine(max(start, 0.0))
    mean_sine, mean_versine, circle_versine = peak_sine + s, peak_versine + v, bessel_rho1(kappa)
    # The far end is relative to the peak too, since a narrow arc's ends may round to one float.
    step_sine, step_versine = sine_and_versine(wrapped(width + min(start, 0.0)))
    end_s = (1.0 - peak_versine) * step_sine - peak_sine * step_versine
    end_v = peak_sine * step_sine + (1.0 - peak_versine) * step_versine
    end_rate = kappa * (peak_sine + end_s)

    value = log(mass / (math.tau * i0e(kappa))) - kappa * peak_versine
    t, w, k = -kappa * mean_sine, exp(-kappa * end_v) / mass, circle_versine - mean_versine
    tt = kappa * (kappa * ss + mean_versine - 1.0)
    tw, tk = w * kappa * (s - end_s), kappa * sv - mean_sine
    ww, wk = -w * (end_rate + w), w * (v - end_v)
    kk = vv + circle_versine * (circle_versine - bessel_rho2(kappa))
    if outside > 0.0:
        probability = exp(value)
        value, odds = log1p(-probability), probability / (1.0 - probability)
        tt, tw = complement_hessian(odds, t, t, tt), complement_hessian(odds, t, w, tw)
        tk, wk = complement_hessian(odds, t, k, tk), complement_hessian(odds, w, k, wk)
        kk = complement_hessian(odds, k, k, kk)
        t, w, k = -odds * t, -odds * w, -odds * k
        ww = -w * (end_rate + w)
    return value, 0.0, t, w, k, 0.0, 0.0, 0.0, 0.0, tt, tw, tk, ww, wk, kk
