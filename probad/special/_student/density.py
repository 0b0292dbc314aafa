"""The log-density of Student's t at y/scale, accurate in far tails and for df up to infinity.

With z = y/scale and u = z²/df, its derivatives are written in a few quantities that neither
overflow for a large z nor cancel for a large df:

| Name | Value |
|---|---|
| `w` | 1/(1 + u) |
| `wz2` | z²/(1 + u) |
| `wz` | z/((1 + u) scale) |
| `remainder` | log(1 + u) − u/(1 + u) |
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from probad.special._core import Primitive, jitable, polynomial, select
from probad.special._core.coefficients import LOG_SERIES_RADIUS
from probad.special._elementary import log, log1p, log_series
from probad.special._gamma import LOG_SQRT_2PI
from probad.special._gamma_differences import digamma_diff, log_poch, tetragamma_diff, trigamma_diff

# Below this, 1 + x rounds to 1.
NEGLIGIBLE = 2.0**-54

# log(√(2π) pdf(0)) is an odd series in 1/df. Above _SERIES_FROM it is exact to rounding.
_SERIES_FROM = 50.0
_PEAK = (-1 / 4, 1 / 24, -1 / 20, 17 / 112, -31 / 36, 691 / 88)
_PEAK_D1 = tuple(-(2 * k + 1) * term for k, term in enumerate(_PEAK))
_PEAK_D2 = tuple(-(2 * k + 2) * term for k, term in enumerate(_PEAK_D1))
_PEAK_D3 = tuple(-(2 * k + 3) * term for k, term in enumerate(_PEAK_D2))


@Primitive
def t_log_peak(df: float) -> float:
    """Return the log-density at 0, for a scale of 1."""
    c = 1.0 / df
    direct = log_poch(0.5 * df, 0.5) - 0.5 * log(0.5 * df)
    return select(df > _SERIES_FROM, c * polynomial(c * c, _PEAK), direct) - LOG_SQRT_2PI


@Primitive
def t_log_peak_d1(df: float) -> float:
    c = 1.0 / df
    direct = 0.5 * (digamma_diff(0.5 * df, 0.5) - c)
    return select(df > _SERIES_FROM, c * c * polynomial(c * c, _PEAK_D1), direct)


@Primitive
def t_log_peak_d2(df: float) -> float:
    c = 1.0 / df
    direct = 0.25 * trigamma_diff(0.5 * df, 0.5) + 0.5 * c * c
    return select(df > _SERIES_FROM, c * c * c * polynomial(c * c, _PEAK_D2), direct)


@Primitive
def t_log_peak_d3(df: float) -> float:
    c = 1.0 / df
    direct = 0.125 * tetragamma_diff(0.5 * df, 0.5) - c * c * c
    return select(df > _SERIES_FROM, c * c * c * c * polynomial(c * c, _PEAK_D3), direct)


class TTerms(NamedTuple):
    w: float
    wz2: float
    wz: float
    remainder: float
    logarithm: float  # log(1 + u)
    exponent: float  # df log(1 + u)/2, which is z²/2 for an infinite df


@jitable
def log_remainder(logarithm: float, wu: float) -> float:
    """Return L − wu without cancellation, where L is `logarithm` and wu = 1 − exp(−L)."""
    return select(wu < LOG_SERIES_RADIUS, wu * wu * log_series(wu)[1], logarithm - wu)


@jitable
def t_terms(y: float, df: float, scale: float) -> TTerms:
    z, c = y * (1.0 / scale), 1.0 / df
    root = select(c == 0.0, 0.0, abs(z) * math.sqrt(c))
    is_large, u = root > 1e100, root * root
    w = 1.0 / (1.0 + u)
    logarithm = select(is_large, 2.0, 1.0) * log1p(select(is_large, root, u))
    wz2 = select(is_large, df, z * (z * w))
    wz = select(is_large, df, z * w) / select(is_large, y, scale)
    exponent = select(u < NEGLIGIBLE, 0.5 * z * z, 0.5 * df * logarithm)
    return TTerms(w, wz2, wz, log_remainder(logarithm, c * wz2), logarithm, exponent)


@Primitive
def t_log_decay(y: float, df: float, scale: float) -> float:
    """Return the log-density at 0 minus that at y."""
    terms = t_terms(y, df, scale)
    return terms.exponent + 0.5 * terms.logarithm


@Primitive
def _t_w(y: float, df: float, scale: float) -> float:
    return t_terms(y, df, scale).w


@Primitive
def _t_wz2(y: float, df: float, scale: float) -> float:
    return t_terms(y, df, scale).wz2


@Primitive
def _t_wz(y: float, df: float, scale: float) -> float:
    return t_terms(y, df, scale).wz


@Primitive
def _t_remainder(y: float, df: float, scale: float) -> float:
    return t_terms(y, df, scale).remainder


class _RuleTerms:
    """The quantities in which the derivative rules are written."""

    def __init__(self, y: float, df: float, scale: float) -> None:
        self.c, self.inverse = 1.0 / df, 1.0 / scale
        self.w, self.wz2 = _t_w(y, df, scale), _t_wz2(y, df, scale)
        self.wz, self.remainder = _t_wz(y, df, scale), _t_remainder(y, df, scale)
        self.wu = self.c * self.wz2  # 1 − w


def _differentiate(primitive: Primitive, *partials: Callable[[_RuleTerms], float]) -> None:
    primitive.differentiate(*(lambda *at, rule=rule: rule(_RuleTerms(*at)) for rule in partials))


t_log_peak.differentiate(lambda df: t_log_peak_d1(df))
t_log_peak_d1.differentiate(lambda df: t_log_peak_d2(df))
t_log_peak_d2.differentiate(lambda df: t_log_peak_d3(df))
_differentiate(
    t_log_decay,
    lambda p: (1.0 + p.c) * p.wz,
    lambda p: 0.5 * (p.remainder - p.c * p.wu),
    lambda p: -(1.0 + p.c) * p.wz2 * p.inverse,
)
_differentiate(
    _t_w,
    lambda p: -2.0 * p.c * p.wz * p.w,
    lambda p: p.c * p.wu * p.w,
    lambda p: 2.0 * p.wu * p.w * p.inverse,
)
_differentiate(
    _t_wz2,
    lambda p: 2.0 * p.wz * p.w,
    lambda p: p.wu * p.wu,
    lambda p: -2.0 * p.wz2 * p.w * p.inverse,
)
_differentiate(
    _t_wz,
    lambda p: (p.w * p.inverse) * (p.w * p.inverse) - p.c * p.wz * p.wz,
    lambda p: p.c * p.wu * p.wz,
    lambda p: -2.0 * p.wz * p.w * p.inverse,
)
_differentiate(
    _t_remainder,
    lambda p: 2.0 * p.c * p.wz * p.wu,
    lambda p: -p.c * p.wu * p.wu,
    lambda p: -2.0 * p.wu * p.wu * p.inverse,
)
