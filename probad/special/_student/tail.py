"""The log of the upper tail of Student's t, with its derivatives.

The incomplete beta function gives the same value. But its derivatives are singular at 0, cancel
for a large df, and need z², which overflows in a heavy tail.

On the scale v² = df L, with L = log(1 + z²/df), the density is pdf(0) exp(−v²/2) √(L/(1 − e⁻ᴸ)):
nearly normal for every df. Derivatives in df are moments of the score under it.
"""

import math
from typing import NamedTuple

from probad.special._core import accumulate, jitable, select
from probad.special._core.elementwise import Elementwise
from probad.special._core.joint import Derivatives, ThirdDerivatives, joint_primitive
from probad.special._elementary import exp, expm1, log, log1mexp
from probad.special._jets import Jet, constant, log_complement, log_of, plus, plus_exp, with_leading
from probad.special._student.density import (
    NEGLIGIBLE,
    TTerms,
    log_remainder,
    t_log_peak,
    t_log_peak_d1,
    t_log_peak_d2,
    t_log_peak_d3,
    t_terms,
)
from probad.special._tail_quadrature import (
    CUTOFF,
    MAX_PANELS,
    NODES,
    THIRD_ORDER_CUTOFF,
    WEIGHTS,
    gaussian_width,
)

_ZERO = TTerms(1.0, 0.0, 0.0, 0.0, 0.0, 0.0)
_ZEROS = (0.0,) * 9


class _Sums(NamedTuple):
    """Integrals of the density divided by pdf(0) exp(−exponent), times the named factor."""

    one: float
    change: float  # the change of the score in df since the start of the integral
    change_squared: float
    d_score: float  # the derivative of that score, minus its value at 0
    wz2_change: float  # the change of `wz2`


@jitable
def _panel_width(c: float, v: float, start: float) -> float:
    """Return the width of the panel from v + start. It resolves exp(−exponent) and exp(−L)."""
    rate = max(2.0 * c, 1.0)
    return gaussian_width(rate * (v + start), rate, rate * (start * (v + 0.5 * start)))


@jitable
def _node(origin: TTerms, df: float, exponent: float) -> tuple[float, float, float]:
    """Return the integrand and the changes of `wz2` and of the score, where `exponent` is added."""
    c = 1.0 / df
    delta = 2.0 * c * exponent  # the increase of L
    part = -expm1(-delta)
    wz2_change = origin.w * select(delta < NEGLIGIBLE, 2.0 * exponent, df * part)
    wu, logarithm = c * (origin.wz2 + wz2_change), origin.logarithm + delta
    remainder = c * origin.wz2 * delta + origin.w * log_remainder(delta, part)
    factor = select(logarithm < NEGLIGIBLE, 1.0, math.sqrt(logarithm / wu))
    return exp(-exponent) * factor, wz2_change, 0.5 * (c * c * wz2_change - remainder)


@jitable
def _integrate(origin: TTerms, df: float, length: float) -> _Sums:
    """Integrate outwards from a point, over a length of v or until the integrand is negligible."""
    c, v = 1.0 / df, math.sqrt(2.0) * math.sqrt(origin.exponent)
    one = changes = squares = d_scores = wz2_changes = start = 0.0
    for _ in range(MAX_PANELS):
        if not (start < length and start * (v + 0.5 * start) < CUTOFF):
            break
        width = min(_panel_width(c, v, start), length - start)
        for i in range(len(NODES)):
            step = start + width * NODES[i]
            height, wz2_change, change = _node(origin, df, step * (v + 0.5 * step))
            weight, wu = width * WEIGHTS[i] * height, c * (origin.wz2 + wz2_change)
            one = accumulate(one, weight)
            changes = accumulate(changes, weight * change)
            squares = accumulate(squares, weight * change * change)
            d_scores = accumulate(d_scores, weight * (0.5 * c * wu * (wu - c * (2.0 - wu))))
            wz2_changes = accumulate(wz2_changes, weight * wz2_change)
        start = select(width == length - start, length, start + width)
    return _Sums(one, changes, squares, d_scores, wz2_changes)


@jitable
def _smaller_tail(y: float, df: float, scale: float) -> Derivatives:
    """Return the log of the upper tail and its derivatives, for y ≥ 0."""
    terms, c, z = t_terms(y, df, scale), 1.0 / df, y / scale
    if not (df > 0.0 and scale > 0.0 and terms.exponent < math.inf):
        return (select(terms.exponent == math.inf, -math.inf, math.nan), *_ZEROS)
    peak, peak_d1, peak_d2 = t_log_peak(df), t_log_peak_d1(df), t_log_peak_d2(df)
    score = peak_d1 + 0.5 * (c * c * terms.wz2 - terms.remainder)

    # Near 0 the tail is 1/2 minus a short integral, so that its derivatives in df vanish at 0.
    is_central = terms.exponent < 0.5
    length = select(terms.logarithm < NEGLIGIBLE, z, math.sqrt(2.0 * terms.exponent))
    sums = _integrate(_ZERO if is_central else terms, df, select(is_central, length, math.inf))
    if is_central:
        tail = 0.5 - exp(peak) * sums.one
        value, unit = log(tail), -exp(peak) / tail
        d_df = unit * (peak_d1 * sums.one + sums.change)
        second = (peak_d1 * peak_d1 + peak_d2) * sums.one + 2.0 * peak_d1 * sums.change
        d_df_df = unit * (second + sums.change_squared + sums.d_score) - d_df * d_df
        log_decay = terms.exponent + 0.5 * terms.logarithm
        hazard = exp(peak - log_decay) / tail / scale
        d_scale, cross_df = hazard * z, d_df - score
        growth = hazard - (1.0 + c) * terms.wz
        log_growth = 1.0 + y * growth
    else:
        value, cross_df = peak - terms.exponent + log(sums.one), sums.change / sums.one
        d_df = score + cross_df
        d_df_df = peak_d2 + (sums.change_squared + sums.d_score) / sums.one - cross_df * cross_df
        elasticity = math.sqrt(terms.wz2) / sums.one
        hazard, d_scale = elasticity / y, elasticity / scale
        log_growth = (1.0 + c) * sums.wz2_change / sums.one  # by parts
        growth = (log_growth - 1.0) / y
    # `growth` is d log(hazard)/dy, and `log_growth` is d log(y hazard)/d log(y).
    return (
        *(value, -hazard, d_df, d_scale),
        *(-hazard * growth, hazard * cross_df, hazard * log_growth / scale),
        *(d_df_df, -d_scale * cross_df),
        -d_scale * (1.0 + log_growth) / scale,
    )


@jitable
def _decay_jet(c: float, wz2: float, remainder: float) -> Jet:
    """Return the derivatives in log(z) and df of log(z pdf(z)/pdf(0))."""
    wu = c * wz2
    w, growth = 1.0 - wu, (1.0 + c) * wu
    xx = -2.0 * (1.0 + c) * wz2 * w
    return Jet(
        0.0,
        w - wz2,
        0.5 * (c * wu - remainder),
        xx,
        wu * (c - growth),
        0.5 * c * wu * (growth - 2.0 * c),
        2.0 * xx * (w - wu),
        2.0 * wu * w * (c - 2.0 * growth),
        2.0 * c * wu * w * (growth - c),
        0.5 * c * c * wu * (c * (4.0 + 2.0 * w - wu) - growth * (1.0 + 2.0 * w)),
    )


@jitable
def _log_integral(origin: TTerms, df: float, length: float, peak: Jet) -> Jet:
    """Return the log-probability of the range that `_integrate` covers, in log(z) and df."""
    c, v = 1.0 / df, math.sqrt(2.0) * math.sqrt(origin.exponent)
    at_origin = _decay_jet(c, origin.wz2, origin.remainder)
    sums, start = constant(0.0), 0.0
    unit = min(_panel_width(c, v, start), length)  # of the sums, against underflow
    for _ in range(MAX_PANELS):
        if not (start < length and start * (v + 0.5 * start) < THIRD_ORDER_CUTOFF):
            break
        width = min(_panel_width(c, v, start), length - start)
        for i in range(len(NODES)):
            step = start + width * NODES[i]
            height, wz2_change, change = _node(origin, df, step * (v + 0.5 * step))
            higher = plus(_decay_jet(c, origin.wz2 + wz2_change, 0.0), -1.0, at_origin)
            changes = with_leading(higher, 0.0, -(1.0 + c) * wz2_change, change)
            sums = plus_exp(sums, width / unit * WEIGHTS[i] * height, changes)
        start = select(width == length - start, length, start + width)
    front = with_leading(at_origin, log(unit) - origin.exponent, at_origin.x, at_origin.y)
    return plus(plus(peak, 1.0, front), 1.0, log_of(sums))


@jitable
def _central_jet(z: float, unit: float, df: float, peak: Jet, log_integral: Jet) -> Jet:
    """Return the log-tail in z/unit and df, given the log-probability between 0 and z."""
    terms, c = t_terms(z, df, 1.0), 1.0 / df
    signed = select(z == 0.0, 0.0, -math.copysign(exp(log_integral.value), z))
    tail = plus_exp(constant(0.5), signed, log_integral)
    # The derivatives in z are those of minus the density.
    decay, wz, w = _decay_jet(c, terms.wz2, terms.remainder), unit * terms.wz, unit * terms.w
    d_z, d_df = -(1.0 + c) * wz, peak.y + decay.y
    d_zz, d_z_df = -(1.0 + c) * (w * w - c * wz * wz), c * c * wz * (1.0 - (1.0 + c) * terms.wz2)
    slope = -unit * exp(peak.value - terms.exponent - 0.5 * terms.logarithm)
    return log_of(
        Jet(
            *(tail.value, slope, tail.y, slope * d_z, slope * d_df, tail.yy),
            *(slope * (d_z * d_z + d_zz), slope * (d_z * d_df + d_z_df)),
            *(slope * (d_df * d_df + peak.yy + decay.yy), tail.yyy),
        )
    )


@jitable
def _third_derivatives(y: float, df: float, scale: float) -> ThirdDerivatives:
    terms, z = t_terms(abs(y), df, scale), y / scale
    if terms.exponent == math.inf:
        return (0.0, *_ZEROS)
    d1, d2, d3 = t_log_peak_d1(df), t_log_peak_d2(df), t_log_peak_d3(df)
    peak = Jet(t_log_peak(df), 0.0, d1, 0.0, 0.0, d2, 0.0, 0.0, 0.0, d3)
    is_central = terms.exponent < 0.5
    length = select(terms.logarithm < NEGLIGIBLE, abs(z), math.sqrt(2.0 * terms.exponent))
    f = _log_integral(
        _ZERO if is_central else terms, df, select(is_central, length, math.inf), peak
    )

    # Take the derivatives in z/unit, which do not underflow in a heavy tail.
    unit = select(is_central, max(abs(z), 1.0), z)
    if is_central:
        f = _central_jet(z, unit, df, peak, f)
        zz, zzz, zz_df = f.xx, f.xxx, f.xxy
    else:
        f = log_complement(f) if y < 0.0 else f
        zz, zzz, zz_df = f.xx - f.x, f.xxx - 3.0 * f.xx + 2.0 * f.x, f.xxy - f.xy
    r, per_y, per_scale = z / unit, 1.0 / (unit * scale), 1.0 / scale
    return (
        *(zzz * per_y * per_y * per_y, zz_df * per_y * per_y, f.xyy * per_y, f.yyy),
        -(r * zzz + 2.0 * zz) * per_scale * per_y * per_y,
        -(r * zz_df + f.xy) * per_scale * per_y,
        -r * f.xyy * per_scale,
        (r * (r * zzz + 4.0 * zz) + 2.0 * f.x) * per_scale * per_scale * per_y,
        r * (r * zz_df + 2.0 * f.xy) * per_scale * per_scale,
        -r * (r * (r * zzz + 6.0 * zz) + 6.0 * f.x) * per_scale * per_scale * per_scale,
    )


@joint_primitive("t_tail", third=_third_derivatives)
def log_t_tail(y: float, df: float, scale: float) -> Derivatives:
    """Return log P(T > y/scale)."""
    derivs = _smaller_tail(abs(y), df, scale)
    if not y < 0.0:
        return derivs
    value = log1mexp(derivs[0])
    odds = exp(derivs[0] - value)
    if odds == 0.0:
        return (value, *_ZEROS)
    # The odds are multiplied in last, since they may be close to underflow.
    d_y, d_df, d_scale, one_plus_odds = -derivs[1], derivs[2], derivs[3], 1.0 + odds
    return (
        *(value, -odds * d_y, -odds * d_df, -odds * d_scale),
        -odds * (one_plus_odds * d_y * d_y + derivs[4]),
        -odds * (one_plus_odds * d_y * d_df - derivs[5]),
        -odds * (one_plus_odds * d_y * d_scale - derivs[6]),
        -odds * (one_plus_odds * d_df * d_df + derivs[7]),
        -odds * (one_plus_odds * d_df * d_scale + derivs[8]),
        -odds * (one_plus_odds * d_scale * d_scale + derivs[9]),
    )


@Elementwise
def stdtr(df: float, t: float) -> float:
    """Return the distribution function of Student's t, with df degrees of freedom."""
    return exp(log_t_tail(-t, df, 1.0)) if df > 0.0 else math.nan
