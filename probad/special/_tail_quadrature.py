"""The lower tail of a beta law as an integral over s, the fall in the log-odds from its end x.

On that scale the density is log-concave for all shapes. Relative to its value at the end, it is

    exp(−φ) with φ(s) = α fall(s) − β rise(s),  α = a y,  β = b x,  y = 1 − x,

where log(t) has fallen by y × fall and log(1 − t) has risen by x × rise. The limits x = 0 and
y = 0 at fixed α and β are the two tails of a gamma law.

Derivatives in the shapes are moments of fall and rise, so every sum has positive terms. The
panels follow the integrand's own scale, so a huge shape takes no more of them than a small one.
"""

import math
from typing import NamedTuple

import numpy as np

from probad.special._core.coefficients import LOG_SERIES_RADIUS
from probad.special._core.elementwise import jitable
from probad.special._core.intrinsics import accumulate, select
from probad.special._elementary.exponential import exp, expm1, log, log1p
from probad.special._elementary.logarithms import log_series

_nodes, _weights = np.polynomial.legendre.leggauss(16)
# Gauss's rule on [0, 1].
NODES, WEIGHTS = (_nodes + 1) / 2, _weights / 2

# The integral ends where φ passes this.
DEPTH = 38.0
# Panels grow geometrically on a plateau, and this many cross all the floats.
MOST_PANELS = 800


class Tail(NamedTuple):
    x: float
    y: float
    alpha: float
    beta: float
    slope: float  # α − β, without cancellation


class Moments(NamedTuple):
    """The integral of exp(−φ), and means under that weight."""

    mass: float
    fall: float
    rise: float
    fall_variance: float
    covariance: float
    rise_variance: float
    kept: float  # of exp(−s)
    lost: float  # of 1 − exp(−s)


@jitable
def node(tail: Tail, s: float) -> tuple[float, float, float, float, float]:
    """φ, fall, rise, exp(−s) and 1 − exp(−s)."""
    x, y, alpha, beta, slope = tail
    kept, lost = exp(-s), -expm1(-s)
    q = lost / (y + x * kept)  # (x − t)/(xy)
    fall_is_small, rise_is_small = y * q < LOG_SERIES_RADIUS, x * q < LOG_SERIES_RADIUS
    fall_excess = select(y > 0.0, y * q * q * log_series(y * q)[1], 0.0)
    rise_deficit = x * q * q * log_series(-x * q)[1]
    rise = select(rise_is_small, q - rise_deficit, log1p(x * q) / x)
    fall = select((x == 0.0) | (s > 700.0), s - x * rise, log1p(y * lost / kept)) / y
    fall = select(fall_is_small, q + fall_excess, fall)
    # While both are small, the two terms of φ cancel if the shapes are huge.
    near = slope * q + alpha * fall_excess + beta * rise_deficit
    depth = select(fall_is_small & rise_is_small, near, alpha * fall - beta * rise)
    return depth, fall, rise, kept, lost


@jitable
def gaussian_width(slope: float, curvature: float, depth: float) -> float:
    """How far one panel is exact for exp(−φ), where φ is a parabola and has reached `depth`."""
    return (12.0 + depth) / (slope + 3.2 * math.sqrt(curvature))


@jitable
def panel_width(tail: Tail, s: float, depth: float) -> float:
    """How far from s one panel of Gauss's rule is exact, where φ has reached `depth`."""
    x, y, alpha, beta, slope = tail
    kept = exp(-s)
    total = y + x * kept
    spread = (alpha * x + beta * y) / total
    steepness = abs(slope - spread * expm1(-s))
    curvature = spread * (kept / total)
    allowance = max(depth, 0.0)
    for_exponent = gaussian_width(steepness, curvature, allowance)

    # φ bends only around t = 1/2 and where its curvature nears 1. Elsewhere it is a line.
    bend = max(curvature, (x * kept / total) * (y / total))
    distance = max(-log(bend), 0.0)
    for_bend = 1.8 + 0.08 * allowance + (0.4 if x * kept > y else 1.5) * distance
    return min(for_exponent, for_bend, 12.0 + 2.0 * s)


@jitable
def integrate(tail: Tail) -> Moments:
    """All are NaN if the end of the integral is out of the range of floats."""
    mass = falls = rises = fall_squares = products = rise_squares = keeps = losses = 0.0
    start, depth = 0.0, 0.0
    unit = width = panel_width(tail, start, depth)  # sums are in this unit, lest they underflow
    for _ in range(MOST_PANELS):
        for i in range(len(NODES)):
            depth, fall, rise, kept, lost = node(tail, start + width * NODES[i])
            weight = width / unit * WEIGHTS[i] * exp(-depth)
            mass = accumulate(mass, weight)
            falls = accumulate(falls, weight * fall)
            rises = accumulate(rises, weight * rise)
            fall_squares = accumulate(fall_squares, weight * fall * fall)
            products = accumulate(products, weight * fall * rise)
            rise_squares = accumulate(rise_squares, weight * rise * rise)
            keeps = accumulate(keeps, weight * kept)
            losses = accumulate(losses, weight * lost)
        if not depth < DEPTH:
            break
        start += width
        width = panel_width(tail, start, depth)
    if not DEPTH <= depth < math.inf:
        mass = math.nan
    fall, rise = falls / mass, rises / mass
    return Moments(
        mass * unit,
        fall,
        rise,
        fall_squares / mass - fall * fall,
        products / mass - fall * rise,
        rise_squares / mass - rise * rise,
        keeps / mass,
        losses / mass,
    )
