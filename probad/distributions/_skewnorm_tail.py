"""The log-cdf of the skew-normal distribution, with two derivatives.

Take h = |z| and s = |a|. The short tail beyond h is twice the probability that two independent
normal variables fall in the wedge X > h, Y > sX, whose vertex is at the distance r = h √(1 + s²).
With sine = s/√(1 + s²), that is W = exp(−r²/2) J/(π √(1 + s²)), where
    J = ∫ exp(−rt − t²/2)/hazard(sine × (r + t)) dt over t > 0.
The normal hazard varies slowly, so one quadrature rule fits all h and s. The long tail is 2Φ(−h) −
W. First derivatives have closed forms in J, and those of log J are means under its integrand.
"""

import math

from probad.distributions._shared.complement import complement
from probad.distributions._shared.gauss_legendre import CUTOFF, NODES, WEIGHTS
from probad.special._core import accumulate, jitable, select
from probad.special._core.joint import Derivatives, joint_primitive
from probad.special._elementary import LOG_2, exp, log, log1p, sqrt
from probad.special._error_function import erf, log_ndtr, ndtr
from probad.special._mills_ratio import normal_hazard, normal_mean_excess

_SQRT_HALF = math.sqrt(0.5)
_SQRT_2PI = math.sqrt(2 * math.pi)
# At this h, the long tail holds between 0.27 and 0.55 whatever s is.
_MIDDLE = 0.6
# Squares do not overflow up to here.
_LARGE = 1e150


@jitable
def _integrate(r: float, sine: float) -> tuple[float, float, float]:
    """Return J, and the derivatives of log J in r and in sine."""
    width = 2.0 * CUTOFF / (r + sqrt(r * r + 2.0 * CUTOFF))
    mass = d_r = d_sine = 0.0
    for i in range(len(NODES)):
        t = width * NODES[i]
        x = abs(sine * (r + t))
        excess = normal_mean_excess(x)
        weight = WEIGHTS[i] * exp(-t * (r + 0.5 * t)) / (x + excess)
        mass = accumulate(mass, weight)
        d_r = accumulate(d_r, weight * (t + sine * excess))
        d_sine = accumulate(d_sine, weight * (r + t) * excess)
    return mass * width, -d_r / mass, -d_sine / mass


@joint_primitive("skewnorm_tail")
def log_skewnorm_cdf(z: float, a: float) -> Derivatives:
    """Return the logarithm of the integral of 2 φ(t) Φ(at) up to z."""
    h, s = abs(z), abs(a)
    k, secant = h * s, select(s > _LARGE, s, sqrt(1.0 + s * s))
    r, sine = h * secant, s / secant
    integral, d_r, d_sine = _integrate(select(r > _LARGE, _LARGE, r), sine)
    # The derivatives of log J in h, and of log(J secant) in s.
    d_h = d_r * secant
    d_s = d_r * h * sine + (d_sine / secant / secant + sine) / secant
    rate_s = 1.0 / (integral * secant)
    log_short = log(integral) - log(math.pi * secant) - 0.5 * (h * h + k * k)

    if (z > 0.0) == (a < 0.0):
        rate_h = secant / (integral * normal_hazard(k))
        d_hh = rate_h * (d_h + s * normal_mean_excess(k))
        out: Derivatives = log_short, -rate_h, -rate_s, d_hh, rate_s * d_h, rate_s * d_s
        tail = exp(log_short)
        other, log_other = 1.0 - tail, log1p(-tail)
    else:
        hazard, excess = normal_hazard(h), normal_mean_excess(h)
        ratio = exp(-0.5 * k * k) * integral * hazard / (_SQRT_2PI * secant)  # W/(2Φ(−h))
        ratio = select(h > _LARGE, 0.0, ratio)
        odds, ratio_h = ratio / (1.0 - ratio), select(ratio > 0.0, d_h + excess - k * s, 0.0)
        rate_h, long_d_s = hazard * ndtr(k) * (1.0 + odds), odds * rate_s
        value = LOG_2 + log_ndtr(-h) + log1p(-ratio)
        tail = exp(value)
        other, log_other = 1.0 - tail, log1p(-tail)
        if h < _MIDDLE:
            other = erf(_SQRT_HALF * h) + exp(log_short)
            value, log_other = log1p(-other), log(other)
        out = (
            value,
            -rate_h,
            long_d_s,
            -rate_h * (excess + s * normal_hazard(-k) + odds * ratio_h),
            long_d_s * ((1.0 + odds) * ratio_h - d_h),
            -long_d_s * ((1.0 + odds) * rate_s + d_s),
        )
    if z > 0.0:
        out = complement(out, log_other, tail / other)
    z_sign, a_sign = select(z > 0.0, 1.0, -1.0), select(a < 0.0, -1.0, 1.0)
    return out[0], z_sign * out[1], a_sign * out[2], out[3], z_sign * a_sign * out[4], out[5]
