"""The third derivatives of `log_beta_prime_cdf`, in (a, b, num, den).

Those in the shapes alone are third cumulants under the integrand of `_tail_quadrature`. The others
are second derivatives of the slope, which is the derivative in w = log(num/den).
"""

import math
from typing import NamedTuple

from probad.special._beta_prime_density import log_density, tail_integrand
from probad.special._core import jitable, select
from probad.special._core.joint import ThirdDerivatives
from probad.special._elementary import exp, log
from probad.special._gamma import tetragamma, trigamma
from probad.special._gamma_differences import tetragamma_diff, trigamma_diff
from probad.special._jets import Jet, constant, log_complement, log_of, plus, plus_exp, swapped
from probad.special._tail_quadrature import (
    MAX_PANELS,
    NODES,
    THIRD_ORDER_CUTOFF,
    WEIGHTS,
    TailIntegrand,
    integrand_terms,
    is_near_one,
    panel_width,
)

_ZEROS = (0.0,) * 10


class _LogSlope(NamedTuple):
    """The logarithm of the slope, with two derivatives."""

    shapes: Jet
    w: float
    w_plus_one: float  # computed without cancellation
    wa: float
    wb: float
    ww: float


@jitable
def _density_jet(a: float, b: float, num: float, den: float, total: float, rate: float) -> Jet:
    """Return the log-density of w, as a function of the shapes."""
    value, d_a, d_b = log_density(a, b, num, den, total, rate)
    if a < math.inf and b < math.inf:
        aa, bb = trigamma_diff(a, b), trigamma_diff(b, a)
        aaa, bbb = tetragamma_diff(a, b), tetragamma_diff(b, a)
    else:
        aa, bb, aaa, bbb = -trigamma(a), -trigamma(b), -tetragamma(a), -tetragamma(b)
    mixed = tetragamma(a + b)
    return Jet(value, d_a, d_b, aa, trigamma(a + b), bb, aaa, mixed, mixed, bbb)


@jitable
def _integrate(b: float, tail: TailIntegrand) -> _LogSlope:
    """Return the log-slope of a lower tail, which is minus the log of the integral of exp(−φ).

    By parts, its derivative in w is linear in the mean of c = 1 − exp(−s).
    """
    x, y = tail.x, tail.y
    spread = tail.alpha * x + tail.beta * y
    sums = constant(0.0)
    sum_decay = sum_c = sum_w = sum_ca = sum_cb = sum_cw = start = phi = 0.0
    unit = width = panel_width(tail, start, phi)  # the unit of the sums, against underflow
    for _ in range(MAX_PANELS):
        for i in range(len(NODES)):
            phi, u, v, decay, c = integrand_terms(tail, start + width * NODES[i])
            weight = width / unit * WEIGHTS[i] * exp(-phi)
            # The derivatives of −φ, which is linear in the shapes.
            d_a, d_b, d_w = select(y > 0.0, -y * u, 0.0), x * v, spread * c / (y + x * decay)
            sums = plus_exp(sums, weight, Jet(0.0, d_a, d_b, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0))
            sum_decay += weight * decay
            sum_c += weight * c
            sum_w += weight * d_w
            sum_ca += weight * c * d_a
            sum_cb += weight * c * d_b
            sum_cw += weight * c * d_w
        if not phi < THIRD_ORDER_CUTOFF:
            break
        start += width
        width = panel_width(tail, start, phi)
    if not THIRD_ORDER_CUTOFF <= phi < math.inf:
        sums = plus(sums, math.nan, sums)
    mass, log_mass = sums.value, log_of(sums)
    c, factor = sum_c / mass, select(b < math.inf, x * (1.0 - b), -tail.beta)
    return _LogSlope(
        plus(constant(-log(unit)), -1.0, log_mass),
        -(x * sum_decay / mass + tail.beta * c),
        y + factor * c,
        factor * (sum_ca / mass - c * log_mass.x),
        factor * (sum_cb / mass - c * log_mass.y) - x * c,
        factor * (y * c + (sum_cw - c * sum_w) / mass) - x * y,
    )


@jitable
def _slope_from_density(b: float, tail: TailIntegrand, density: Jet, log_cdf: Jet) -> _LogSlope:
    """Return the log-slope as the log-density minus the log-cdf. That cancels in a far tail."""
    x, y, alpha, beta, rate = tail
    shapes = plus(density, -1.0, log_cdf)
    slope = exp(shapes.value)
    w = rate - slope
    w_plus_one = select(b < 2.0, (1.0 - b) * x + y + alpha - slope, w + 1.0)
    wa, wb = y - slope * shapes.x, -x - slope * shapes.y
    return _LogSlope(shapes, w, w_plus_one, wa, wb, -(alpha * x + beta * y) - slope * w)


@jitable
def _scaled(log_factor: float, value: float) -> float:
    factor = exp(log_factor)
    return select((factor == 0.0) | (value == 0.0), 0.0, factor * value)


@jitable
def _in_arguments(log_cdf: Jet, slope: _LogSlope, num: float, den: float) -> ThirdDerivatives:
    """Change variables from w. The slope may underflow before its quotients by num and den do."""
    r, w, above, wa, wb, ww = slope
    below, per_num, per_den = w - 1.0, -log(num), -log(den)
    aa, ab, bb = r.xx + r.x * r.x, r.xy + r.x * r.y, r.yy + r.y * r.y
    n, d = r.value + per_num, r.value + per_den
    nn, nd, dd = n + per_num, n + per_den, d + per_den
    return (
        *(log_cdf.xxx, log_cdf.xxy, log_cdf.xyy, log_cdf.yyy),
        *(_scaled(n, aa), _scaled(n, ab), _scaled(n, bb)),
        *(_scaled(nn, below * r.x + wa), _scaled(nn, below * r.y + wb)),
        _scaled(nn + per_num, below * (below - 1.0) + ww),
        *(-_scaled(d, aa), -_scaled(d, ab), -_scaled(d, bb)),
        *(-_scaled(nd, w * r.x + wa), -_scaled(nd, w * r.y + wb)),
        -_scaled(nn + per_den, w * below + ww),
        *(_scaled(dd, above * r.x + wa), _scaled(dd, above * r.y + wb)),
        _scaled(dd + per_num, w * above + ww),
        -_scaled(dd + per_den, above * (above + 1.0) + ww),
    )


@jitable
def third_in_interior(a: float, b: float, num: float, den: float) -> ThirdDerivatives:
    """Return the third derivatives, from the same tails as the lower ones come from."""
    tail, total = tail_integrand(a, b, num, den)
    other = TailIntegrand(tail.y, tail.x, tail.beta, tail.alpha, -tail.rate)
    density = _density_jet(a, b, num, den, total, tail.rate)
    is_flipped, is_last = tail.rate < 0.0, False
    slope = _LogSlope(density, 0.0, 0.0, 0.0, 0.0, 0.0)
    while True:
        integrand = other if is_flipped else tail
        found = _integrate(a if is_flipped else b, integrand)
        log_tail = plus(density, -1.0, swapped(found.shapes) if is_flipped else found.shapes)
        log_cdf = log_complement(log_tail) if is_flipped else log_tail
        if not is_flipped:
            slope = found
        elif not is_last:
            slope = _slope_from_density(b, tail, density, log_cdf)
        if is_last or not is_near_one(log_tail.value, integrand):
            return _in_arguments(log_cdf, slope, num, den)
        is_flipped, is_last = not is_flipped, True


@jitable
def third_at_zero_den(a: float, b: float, num: float) -> ThirdDerivatives:
    """Return the one-sided third derivatives at den = 0, or NaN for those that are not finite.

    The result is of order denᵇ there, so an entry with fewer than b derivatives in den is 0.
    """
    has_a, square = select(a < math.inf, 1.0, 0.0), 1.0 / num / num
    # The factors of a (a + 1) (a + 2)/num³, in which an infinite shape counts as 1.
    first = select(a < math.inf, a, 1.0) / num
    second, third = first + has_a / num, first + 2.0 * has_a / num
    once, twice = select(b > 1.0, 0.0, math.nan), select(b > 2.0, 0.0, math.nan)
    a_a_d = a_n_d = n_n_d = once
    a_d_d = n_d_d = twice
    d_d_d = select(b > 3.0, 0.0, math.nan)
    if b == 1.0:
        a_a_d, a_n_d, n_n_d = 0.0, has_a * square, -2.0 * first * square
        a_d_d, n_d_d, d_d_d = a_n_d, has_a * n_n_d, has_a * n_n_d
    elif b == 2.0:
        a_d_d, n_d_d = -has_a * (first + second) / num, 2.0 * first * second / num
        d_d_d = 2.0 * first * second * third
    elif b == 3.0:
        d_d_d = -first * second * third
    return (*_ZEROS, a_a_d, once, once, a_n_d, once, n_n_d, a_d_d, twice, n_d_d, d_d_d)
