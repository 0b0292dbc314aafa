"""The log-cdf of the beta prime distribution, log P(Gₐ/Gᵦ ≤ num/den) for gamma variates G.

| Tail | Call |
|---|---|
| Beta, below x | `log_beta_prime_cdf(a, b, x, 1 − x)` |
| Beta, above x | `log_beta_prime_cdf(b, a, 1 − x, x)` |
| Gamma, below y/scale | `log_beta_prime_cdf(a, inf, y, scale)` |
| Gamma, above y/scale | `log_beta_prime_cdf(inf, a, scale, y)` |

These are all the incomplete gamma and beta functions. Only num/den matters, so neither x nor 1 − x
need be rounded. A tail is found by quadrature, or as the complement of the other if it is near 1.
"""

import math
from typing import NamedTuple

from probad.special._beta_prime_density import log_density, tail_integrand
from probad.special._beta_prime_third import third_at_zero_den, third_in_interior
from probad.special._core import jitable, select
from probad.special._core.joint import Derivatives, ThirdDerivatives, joint_primitive
from probad.special._elementary import exp, log, log1mexp
from probad.special._gamma import trigamma
from probad.special._gamma_differences import trigamma_diff
from probad.special._tail_quadrature import Moments, TailIntegrand, integrate, is_near_one

_ZEROS = (0.0,) * 14
_INVALID: Derivatives = (math.nan,) * 15
_THIRD_ZEROS: ThirdDerivatives = (0.0,) * 20


class _LogTail(NamedTuple):
    """The log of a lower tail with its derivatives in the shapes."""

    value: float
    a: float
    b: float
    aa: float
    ab: float
    bb: float


@jitable
def _log_tail(
    a: float, b: float, tail: TailIntegrand, density: Derivatives, moments: Moments
) -> _LogTail:
    x, y = tail.x, tail.y
    if a < math.inf and b < math.inf:
        aa, ab, bb = trigamma_diff(a, b), trigamma(a + b), trigamma_diff(b, a)
    else:
        aa, ab, bb = -trigamma(a), 0.0, -trigamma(b)
    return _LogTail(
        density[0] + log(moments.mass),
        density[1] - y * moments.u,
        density[2] + x * moments.v,
        aa + (y * y * moments.u_variance if y > 0.0 else 0.0),
        ab - (x * y * moments.covariance if x * y > 0.0 else 0.0),
        bb + x * x * moments.v_variance,
    )


@jitable
def _direct(
    b: float, num: float, den: float, tail: TailIntegrand, lower: _LogTail, means: Moments
) -> Derivatives:
    """Return the lower tail's derivatives. In log(num/den): 1/mass, with log-derivative `dlog`."""
    x, y = tail.x, tail.y
    d_num, d_den = 1.0 / means.mass / num, -1.0 / means.mass / den
    dlog = -(x * means.decay + tail.beta * means.one_minus_decay)
    dlog_plus_one = y + select(b < math.inf, x * (1.0 - b), -tail.beta) * means.one_minus_decay
    cross_a, cross_b = y * means.u, -x * means.v
    return (
        *(lower.value, lower.a, lower.b, d_num, d_den),
        *(lower.aa, lower.ab, d_num * cross_a, d_den * cross_a),
        *(lower.bb, d_num * cross_b, d_den * cross_b),
        *(d_num * ((dlog - 1.0) / num), d_den * (dlog / num)),
        -d_den * (dlog_plus_one / den),
    )


@jitable
def _complement(
    a: float, num: float, den: float, tail: TailIntegrand, lower: _LogTail, means: Moments
) -> Derivatives:
    """Return the derivatives of the upper tail, in the order (b, a, den, num) of its arguments."""
    value = log1mexp(lower.value)
    odds = exp(lower.value - value)
    # The derivatives are computed on the log scale, as the tail may underflow before they do.
    log_hazard = lower.value - value - log(means.mass)
    d_num, d_den = -exp(log_hazard - log(num)), exp(log_hazard - log(den))
    num_root, den_root = exp(0.5 * log_hazard - log(num)), exp(0.5 * log_hazard - log(den))
    hazard = exp(log_hazard)
    dlog = tail.rate + hazard
    dlog_minus_one = select(a < 2.0, (a - 1.0) * tail.y - tail.x - tail.beta + hazard, dlog - 1.0)
    d_a, d_b = -odds * lower.a, -odds * lower.b
    cross_a, cross_b = lower.a - d_a + tail.y * means.u, lower.b - d_b - tail.x * means.v
    return (
        *(value, d_b, d_a, d_den, d_num),
        *(d_b * (lower.b - d_b) - odds * lower.bb, d_b * (lower.a - d_a) - odds * lower.ab),
        *(d_den * cross_b, d_num * cross_b),
        *(d_a * (lower.a - d_a) - odds * lower.aa, d_den * cross_a, d_num * cross_a),
        *(-den_root * (den_root * (dlog + 1.0)), num_root * (den_root * dlog)),
        -num_root * (num_root * dlog_minus_one),
    )


@jitable
def _merged(complement: Derivatives, direct: Derivatives) -> Derivatives:
    """Combine both forms for a tail near 1: the direct one is accurate only in num and den."""
    return (
        *complement[:3],
        *direct[3:5],
        *complement[5:7],
        *direct[7:9],
        complement[9],
        *direct[10:],
    )


@jitable
def _at_zero_den(a: float, b: float, num: float) -> Derivatives:
    """Return the one-sided derivatives at den = 0, near which the result is of order denᵇ."""
    has_a = a < math.inf
    scaled_a = select(has_a, a, 1.0) / num
    d_den, dd_a, dd_b, dd_num, dd_den = 0.0, 0.0, 0.0, 0.0, 0.0
    if b < 1.0:
        d_den, dd_a, dd_b = -math.inf, -math.inf if has_a else 0.0, math.inf
        dd_num, dd_den = math.inf, math.inf
    elif b == 1.0:
        d_den, dd_a, dd_b = -scaled_a, -1.0 / num if has_a else 0.0, math.inf
        dd_num, dd_den = scaled_a / num, scaled_a / num if has_a else 0.0
    elif b < 2.0:
        dd_den = -math.inf
    elif b == 2.0:
        dd_den = -scaled_a * (select(has_a, a + 1.0, 1.0) / num)
    return (*_ZEROS[:4], d_den, 0.0, 0.0, 0.0, dd_a, 0.0, 0.0, dd_b, 0.0, dd_num, dd_den)


@jitable
def _is_infinite(b: float, num: float, den: float) -> bool:
    """Return whether num/den lies above every value of the variate."""
    return num == math.inf or den == 0.0 or (b == math.inf and num / den == math.inf)


@jitable
def _third_derivatives(a: float, b: float, num: float, den: float) -> ThirdDerivatives:
    if den == 0.0:
        return third_at_zero_den(a, b, num)
    if _is_infinite(b, num, den) or _is_infinite(a, den, num):
        return _THIRD_ZEROS
    return third_in_interior(a, b, num, den)


@joint_primitive("incomplete_gamma_or_beta", third=_third_derivatives)
def log_beta_prime_cdf(a: float, b: float, num: float, den: float) -> Derivatives:
    """Return log P(Gₐ/Gᵦ ≤ num/den). An infinite shape stands for a variate that is always 1."""
    shapes_are_valid = a > 0.0 and b > 0.0 and min(a, b) < math.inf
    if not (shapes_are_valid and num >= 0.0 and den >= 0.0 and num / den >= 0.0):
        return _INVALID
    if den == 0.0:
        return _at_zero_den(a, b, num)
    if _is_infinite(b, num, den):
        return (0.0, *_ZEROS)
    if _is_infinite(a, den, num):
        return (-math.inf, 0.0, 0.0, select(num == 0.0, math.inf, 0.0), *_ZEROS[:11])
    if num + den == math.inf:
        return _INVALID

    tail, total = tail_integrand(a, b, num, den)
    density = log_density(a, b, num, den, total, tail.rate)
    # Start with the tail that excludes the mode. It is near 1 only for a small shape.
    flip, flipped, is_last = tail.rate < 0.0, False, False
    direct = complement = _INVALID
    while True:
        if flip:
            a, b, num, den, flipped = b, a, den, num, not flipped
            tail = TailIntegrand(tail.y, tail.x, tail.beta, tail.alpha, -tail.rate)
            density = density[0], density[2], density[1]
        moments = integrate(tail)
        lower = _log_tail(a, b, tail, density, moments)
        if flipped:
            complement = _complement(a, num, den, tail, lower, moments)
        else:
            direct = _direct(b, num, den, tail, lower, moments)
        if is_last:
            return _merged(complement, direct) if flipped else direct
        if not is_near_one(lower.value, tail):
            return complement if flipped else direct
        flip = is_last = True
