"""The lower tail of a beta distribution below x, as an integral over s = logit(x) − logit(t).

On that scale the density is log-concave for all shapes. Relative to its value at x, it is
    exp(−φ) with φ(s) = α u(s) − β v(s),  α = a y,  β = b x,  y = 1 − x,
where u = log(x/t)/y and v = log((1 − t)/y)/x. The limits x = 0 and y = 0 at fixed α and β are the
two tails of a gamma distribution.

Derivatives in the shapes are moments of u and v, so every sum has positive terms. The panel widths
adapt to the integrand, so a huge shape takes no more panels than a small one.
"""

import math
from typing import NamedTuple

import numpy as np

from probad.special._core import accumulate, jitable, select
from probad.special._core.coefficients import LOG_SERIES_RADIUS
from probad.special._elementary import exp, expm1, log, log1p, log_series

_nodes, _weights = np.polynomial.legendre.leggauss(16)
# The Gauss–Legendre rule on [0, 1].
NODES, WEIGHTS = (_nodes + 1) / 2, _weights / 2

# The integral is truncated where φ exceeds this.
CUTOFF = 38.0
# Third moments weigh the end of the integral more.
THIRD_ORDER_CUTOFF = 46.0
# Panels grow geometrically where φ is flat, and this many span the range of floats.
MAX_PANELS = 800


class TailIntegrand(NamedTuple):
    x: float
    y: float
    alpha: float
    beta: float
    rate: float  # φ′(0) = α − β, computed without cancellation


class Moments(NamedTuple):
    """The integral of exp(−φ), and moments under that weight."""

    mass: float
    u: float
    v: float
    u_variance: float
    covariance: float
    v_variance: float
    decay: float  # the mean of exp(−s)
    one_minus_decay: float  # of 1 − exp(−s)


@jitable
def integrand_terms(tail: TailIntegrand, s: float) -> tuple[float, float, float, float, float]:
    """Return φ, u, v, exp(−s) and 1 − exp(−s) at s."""
    x, y, alpha, beta, rate = tail
    decay, one_minus_decay = exp(-s), -expm1(-s)
    q = one_minus_decay / (y + x * decay)  # (x − t)/(xy)
    u_is_small, v_is_small = y * q < LOG_SERIES_RADIUS, x * q < LOG_SERIES_RADIUS
    u_minus_q = select(y > 0.0, y * q * q * log_series(y * q)[1], 0.0)
    q_minus_v = x * q * q * log_series(-x * q)[1]
    v = select(v_is_small, q - q_minus_v, log1p(x * q) / x)
    u = select((x == 0.0) | (s > 700.0), s - x * v, log1p(y * one_minus_decay / decay)) / y
    u = select(u_is_small, q + u_minus_q, u)
    # While both are small, the two terms of φ cancel if the shapes are huge.
    near = rate * q + alpha * u_minus_q + beta * q_minus_v
    phi = select(u_is_small & v_is_small, near, alpha * u - beta * v)
    return phi, u, v, decay, one_minus_decay


@jitable
def gaussian_width(phi_1: float, phi_2: float, phi: float) -> float:
    """Return the widest panel that integrates exp(−φ) to rounding error, for a quadratic φ."""
    return (12.0 + phi) / (phi_1 + 3.2 * math.sqrt(phi_2))


@jitable
def panel_width(tail: TailIntegrand, s: float, phi: float) -> float:
    """Return the widest panel from s that the rule integrates to rounding error, given φ(s)."""
    x, y, alpha, beta, rate = tail
    decay = exp(-s)
    total = y + x * decay
    spread = (alpha * x + beta * y) / total
    phi_1 = abs(rate - spread * expm1(-s))
    phi_2 = spread * (decay / total)
    allowance = max(phi, 0.0)
    for_exponent = gaussian_width(phi_1, phi_2, allowance)

    # φ is nearly linear, except around t = 1/2 and where its second derivative nears 1.
    nonlinearity = max(phi_2, (x * decay / total) * (y / total))
    distance = max(-log(nonlinearity), 0.0)
    for_nonlinearity = 1.8 + 0.08 * allowance + (0.4 if x * decay > y else 1.5) * distance
    return min(for_exponent, for_nonlinearity, 12.0 + 2.0 * s)


@jitable
def is_near_one(log_tail: float, tail: TailIntegrand) -> bool:
    """Return whether a tail is so near 1 that the other must be integrated too."""
    # So near 0, the integral of the other tail would overflow.
    return log_tail >= select(max(tail.x, tail.beta) < 1e-290, -1e-3, -0.1)


@jitable
def integrate(tail: TailIntegrand) -> Moments:
    """Return the integral and its moments, or NaN if the cutoff is beyond the range of floats."""
    mass = sum_u = sum_v = sum_uu = sum_uv = sum_vv = sum_decay = sum_complement = 0.0
    start, phi = 0.0, 0.0
    unit = width = panel_width(tail, start, phi)  # the unit of the sums, against underflow
    for _ in range(MAX_PANELS):
        for i in range(len(NODES)):
            phi, u, v, decay, one_minus_decay = integrand_terms(tail, start + width * NODES[i])
            weight = width / unit * WEIGHTS[i] * exp(-phi)
            mass = accumulate(mass, weight)
            sum_u = accumulate(sum_u, weight * u)
            sum_v = accumulate(sum_v, weight * v)
            sum_uu = accumulate(sum_uu, weight * u * u)
            sum_uv = accumulate(sum_uv, weight * u * v)
            sum_vv = accumulate(sum_vv, weight * v * v)
            sum_decay = accumulate(sum_decay, weight * decay)
            sum_complement = accumulate(sum_complement, weight * one_minus_decay)
        if not phi < CUTOFF:
            break
        start += width
        width = panel_width(tail, start, phi)
    if not CUTOFF <= phi < math.inf:
        mass = math.nan
    u, v = sum_u / mass, sum_v / mass
    return Moments(
        mass * unit,
        u,
        v,
        sum_uu / mass - u * u,
        sum_uv / mass - u * v,
        sum_vv / mass - v * v,
        sum_decay / mass,
        sum_complement / mass,
    )
