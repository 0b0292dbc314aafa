"""The log-tails of the standardised log-gamma variate w, with three derivatives in w and q.

The incomplete gamma function gives the same values, but its derivatives cancel as q nears 0.

The exponent of the density is D(w) = w² h(qw), with h(t) = (eᵗ − 1 − t)/t². Beyond a w ≥ 0 it grows
by φ(s) = s D′(w) + exp(qw) D(s) over a distance s. The tail is the density times the integral of
exp(−φ), and its derivatives are moments under that weight, all of positive terms.
"""

import math

from probad.distributions._shared.complement import complement
from probad.distributions._shared.loggamma_density import (
    exp_remainders,
    stirling_by_q,
    stirling_by_q_d1,
    stirling_by_q_d2,
    stirling_by_q_d3,
)
from probad.special._core import accumulate, jitable, select
from probad.special._core.joint import Derivatives, ThirdDerivatives, joint_primitive
from probad.special._elementary import exp, log, log1mexp
from probad.special._elementary.exprel import exprel
from probad.special._gamma import LOG_SQRT_2PI
from probad.special._jets import Jet, constant, log_complement, log_of, plus, plus_exp, with_leading
from probad.special._tail_quadrature import (
    CUTOFF,
    MAX_PANELS,
    NODES,
    THIRD_ORDER_CUTOFF,
    WEIGHTS,
    gaussian_width,
)

# Panels are narrower than for a quadratic φ, since its curvature changes across one.
_SHRINKAGE = 0.7


@jitable
def _rates(w: float, q: float) -> tuple[float, float, float]:
    """Return D′(w) = w exprel(qw), and its first two derivatives in q."""
    t = q * w
    zeroth, first, second, _ = exp_remainders(t)
    d1 = select(abs(t) < 2.0, zeroth + t * first, (exp(t) - exprel(t)) / t)
    d2 = select(abs(t) < 2.0, 2.0 * first + t * second, (exp(t) - 2.0 * d1) / t)
    return w * exprel(t), w * (w * d1), w * (w * (w * d2))


@jitable
def _panel_width(q: float, rate: float, growth: float, start: float, phi: float) -> float:
    """Return the width of the panel from `start`, given D′(w), exp(qw) and φ(start)."""
    slope = rate + growth * start * exprel(q * start)
    width = _SHRINKAGE * gaussian_width(slope, growth * exp(q * start), phi)
    return min(width, 1.5 / abs(q) + select(q < 0.0, start, 0.0))  # to resolve exp(qs)


@jitable
def _integrate(w: float, q: float) -> tuple[float, float, float, float]:
    """Return M = ∫ exp(−φ), two derivatives of log M in q, and the mean of φ′(s) − φ′(0)."""
    (rate, rate_q, rate_qq), growth = _rates(w, q), exp(q * w)
    mass = sum_q = sum_qq = sum_change = start = phi = unit = 0.0
    for _ in range(MAX_PANELS):
        width = _panel_width(q, rate, growth, start, phi)
        unit = select(start == 0.0, width, unit)  # of the sums, against underflow
        for i in range(len(NODES)):
            s = start + width * NODES[i]
            zeroth, first, second, _third = exp_remainders(q * s)
            factor = growth * s * s
            phi = s * rate + factor * zeroth
            phi_q = s * rate_q + factor * (w * zeroth + s * first)
            phi_qq = s * rate_qq + factor * (w * (w * zeroth + 2.0 * s * first) + s * s * second)
            weight = width / unit * WEIGHTS[i] * exp(-phi)
            mass = accumulate(mass, weight)
            sum_q = accumulate(sum_q, weight * phi_q)
            sum_qq = accumulate(sum_qq, weight * (phi_q * phi_q - phi_qq))
            sum_change = accumulate(sum_change, weight * growth * s * exprel(q * s))
        if not phi < CUTOFF:
            break
        start += width
    d_q = -sum_q / mass
    return mass * unit, d_q, sum_qq / mass - d_q * d_q, sum_change / mass


@jitable
def _outward(w: float, q: float) -> Derivatives:
    """Return the logsf at w ≥ 0."""
    zeroth, first, second, _ = exp_remainders(q * w)
    exponent = w * (w * zeroth)
    if not exponent < math.inf:
        return select((w == w) & (q == q), -math.inf, math.nan), 0.0, 0.0, 0.0, 0.0, 0.0
    mass, d_q, d_qq, change = _integrate(w, q)
    return (
        log(mass) - exponent - (stirling_by_q(q) + LOG_SQRT_2PI),
        -1.0 / mass,
        d_q - w * (w * (w * first)) - stirling_by_q_d1(q),
        -change / mass,
        d_q / mass,
        d_qq - w * (w * (w * (w * second))) - stirling_by_q_d2(q),
    )


@jitable
def _exponent_jet(w: float, q: float) -> Jet:
    """Return D, as a function of w and q."""
    (rate, rate_q, rate_qq), growth = _rates(w, q), exp(q * w)
    zeroth, first, second, third = exp_remainders(q * w)
    return Jet(
        *(w * (w * zeroth), rate, w * (w * (w * first))),
        *(growth, rate_q, w * (w * (w * (w * second)))),
        *(q * growth, w * growth, rate_qq, w * (w * (w * (w * (w * third))))),
    )


@jitable
def _outward_jet(w: float, q: float) -> Jet:
    """Return the logsf at w ≥ 0, to third order."""
    at_w = _exponent_jet(w, q)
    if not at_w.value < math.inf:
        return constant(-at_w.value)
    rate, rate_q, growth = at_w.x, at_w.xy, at_w.xx
    sums, start, phi = constant(0.0), 0.0, 0.0
    unit = _panel_width(q, rate, growth, start, phi)  # of the sums, against underflow
    for _ in range(MAX_PANELS):
        width = _panel_width(q, rate, growth, start, phi)
        for i in range(len(NODES)):
            s = start + width * NODES[i]
            step = _exponent_jet(s, q)
            phi = s * rate + growth * step.value
            phi_q = s * rate_q + growth * (w * step.value + step.y)
            higher = plus(at_w, -1.0, _exponent_jet(w + s, q))
            changes = with_leading(higher, 0.0, -growth * step.x, -phi_q)
            sums = plus_exp(sums, width / unit * WEIGHTS[i] * exp(-phi), changes)
        if not phi < THIRD_ORDER_CUTOFF:
            break
        start += width
    value = log(unit) - (stirling_by_q(q) + LOG_SQRT_2PI)
    d1, d2, d3 = stirling_by_q_d1(q), stirling_by_q_d2(q), stirling_by_q_d3(q)
    peak = Jet(value, 0.0, -d1, 0.0, 0.0, -d2, 0.0, 0.0, 0.0, -d3)
    return plus(plus(peak, -1.0, at_w), 1.0, log_of(sums))


@jitable
def _third_derivatives(w: float, q: float) -> ThirdDerivatives:
    sign = select(w < 0.0, -1.0, 1.0)
    f = _outward_jet(sign * w, sign * q)
    f = log_complement(f) if w < 0.0 else f
    return sign * f.xxx, sign * f.xxy, sign * f.xyy, sign * f.yyy


@joint_primitive("loggamma_tail", third=_third_derivatives)
def log_loggamma_sf(w: float, q: float) -> Derivatives:
    """Return log P(W > w). The log-cdf is this function at −w and −q."""
    sign = select(w < 0.0, -1.0, 1.0)
    out = _outward(sign * w, sign * q)
    if w < 0.0:
        value = log1mexp(out[0])
        out = complement(out, value, exp(out[0] - value))
    return out[0], sign * out[1], sign * out[2], out[3], out[4], out[5]
