"""The tails of the negative binomial by its mean mu and dispersion α, smooth through α = 0.

They are incomplete beta functions with the shape 1/α, but the chain rule through that shape
cancels for small α. There the derivatives in α come from another form: P(X > k) is the integral
of (k + 1) × mass(k + 1; m, α) over log(m) up to log(mu), and P(X ≤ k) is the rest of it.
"""

import math

from probad.distributions._nbinom_mean_density import (
    dispersion_curvature,
    dispersion_score,
    log_dispersed_mass,
)
from probad.special._beta_prime_cdf import log_ratio_cdf
from probad.special._core.elementwise import jitable
from probad.special._core.implicit import held
from probad.special._core.intrinsics import accumulate
from probad.special._core.joint_derivatives import entry_of
from probad.special._core.primitive import Primitive, no_slope
from probad.special._elementary.exponential import exp, log
from probad.special._elementary.logistic import log1mexp
from probad.special._tail_quadrature import (
    DEPTH,
    MOST_PANELS,
    NODES,
    WEIGHTS,
    Tail,
    node,
    panel_width,
)

_CHAIN_RULE_FROM = 0.1
_POISSON_BELOW = 1e-100


@jitable
def log_dispersed_tail(k: float, mu: float, alpha: float, is_upper: bool) -> float:
    """log P(X > k) or log P(X ≤ k), for a whole k ≥ 0."""
    if alpha >= _CHAIN_RULE_FROM:
        shape = top = 1.0 / alpha
        change = 0.0
    else:
        shape = top = 1.0 / held(alpha)
        if alpha < _POISSON_BELOW:
            shape, top = math.inf, 1.0
        change = _tail_change(k + 1.0, mu, alpha, 1.0 if is_upper else -1.0)
    if is_upper:
        return log_ratio_cdf(k + 1.0, shape, mu, top) + change
    return log_ratio_cdf(shape, k + 1.0, top, mu) + change


@jitable
def _score_moments(count: float, mu: float, alpha: float, side: float) -> tuple[float, ...]:
    """The integral from mu away from the peak, relative to its integrand at mu.

    Then the score at mu, how far the mean score is above that, and the slope of the mean score.
    """
    share = 1.0 / (1.0 + alpha * mu)
    tail = Tail(alpha * mu * share, share, count * share, mu * share, abs(count - mu) * share)
    if side < 0.0:
        tail = Tail(tail.y, tail.x, tail.beta, tail.alpha, tail.slope)
    at_end = dispersion_score(count, mu, alpha)
    mass = gains = bends = start = depth = 0.0
    for _ in range(MOST_PANELS):
        width = panel_width(tail, start, depth)
        for i in range(len(NODES)):
            s = start + width * NODES[i]
            depth, m = node(tail, s)[0], mu * exp(-side * s)
            weight = width * WEIGHTS[i] * exp(-depth)
            gain = dispersion_score(count, m, alpha) - at_end
            mass = accumulate(mass, weight)
            gains = accumulate(gains, weight * gain)
            bend = gain * gain + dispersion_curvature(count, m, alpha)
            bends = accumulate(bends, weight * bend)
        if not depth < DEPTH:
            break
        start += width
    if not DEPTH <= depth < math.inf:
        mass = math.nan
    gain = gains / mass
    return mass, at_end, gain, bends / mass - gain * gain


@jitable
def _jet(count: float, mu: float, alpha: float, side: float) -> tuple[float, float, float]:
    """The slope in alpha of the upper (side 1) or lower (−1) tail, and its slopes in both."""
    if mu == 0.0:
        return 0.0, 0.0, 0.0
    small_side = 1.0 if mu < count else -1.0
    mass, at_end, gain, curvature = _score_moments(count, mu, alpha, small_side)
    if side == small_side:
        return at_end + gain, -side * gain / mass / mu, curvature
    log_end = log(count) + log_dispersed_mass(count, mu, alpha)
    log_hazard = log_end - log1mexp(log_end + log(mass))
    odds = exp(log_hazard + log(mass))
    slope = -odds * (at_end + gain)
    with_mu = side * exp(log_hazard - log(mu)) * (at_end - slope)
    return slope, with_mu, slope * (at_end + gain - slope) - odds * curvature


@Primitive
def _tail_change(count: float, mu: float, alpha: float, side: float) -> float:
    """Zero, with those derivatives of the tail that are lost when alpha is held."""
    return 0.0


@Primitive
def _tail_slope_change(count: float, mu: float, alpha: float, side: float) -> float:
    """The same for the tail's slope in mu."""
    return 0.0


@Primitive
def _dispersed_tail_slope(count: float, mu: float, alpha: float, side: float) -> float:
    return _dispersed_tail_curvature(0.0, count, mu, alpha, side)


@Primitive
def _dispersed_tail_curvature(
    index: float, count: float, mu: float, alpha: float, side: float
) -> float:
    return entry_of(_jet, index, (count, mu, alpha, side))


def _with_mu(*at: float) -> float:
    return _dispersed_tail_curvature(1.0, *at)


_tail_change.differentiate(no_slope, _tail_slope_change, _dispersed_tail_slope, no_slope)
_tail_slope_change.differentiate(no_slope, no_slope, _with_mu, no_slope)
_dispersed_tail_slope.differentiate(
    no_slope, _with_mu, lambda *at: _dispersed_tail_curvature(2.0, *at), no_slope
)
