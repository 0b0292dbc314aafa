"""The formulas of a family with a point mass added at 0. Its probability, zero_p, ends `p`."""

import functools
import math
from dataclasses import replace

import numpy as np

from probad.distributions._core.formulas import Formulas, Values, weighted
from probad.distributions._core.quantiles import numerical_quantile
from probad.special._core import Primitive, jitable, select
from probad.special._core.elementwise import Inlined
from probad.special._elementary import exp, expm1, log, log1mexp, log1p, logaddexp


@Primitive
def _log_inflated(zero_p: float, t: float) -> float:
    """Return log(zero_p + (1 − zero_p) eᵗ). Its derivatives hold at zero_p = 0 and 1 too."""
    change = (1.0 - zero_p) * expm1(t)
    return select(change > -0.5, log1p(change), logaddexp(log(zero_p), log1p(-zero_p) + t))


_log_inflated.differentiate(
    lambda zero_p, t: -expm1(t) * exp(-_log_inflated(zero_p, t)),
    lambda zero_p, t: (1.0 - zero_p) * exp(t - _log_inflated(zero_p, t)),
)


@jitable
def _log_event(zero_p: float, includes_zero: bool, log_rest: float) -> float:
    """Return an event's log-probability, given that under the rest of the distribution."""
    return _log_inflated(zero_p, log_rest) if includes_zero else log1p(-zero_p) + log_rest


@functools.lru_cache(maxsize=256)
def with_point_mass(base: Formulas, is_truncated: bool) -> Formulas:
    """Add the point mass. If `is_truncated`, the family's own zero counts are removed first."""
    is_discrete = base.is_discrete
    rest = _without_zeros(base) if is_truncated else base
    is_rest_valid, rest_support, rest_density = rest.is_valid, rest.support, rest.log_density

    @Inlined
    def is_valid(p: Values) -> bool:
        return is_rest_valid(p[:-1]) & (p[-1] >= 0.0) & (p[-1] <= 1.0)

    @Inlined
    def support(p: Values) -> tuple[float, float]:
        lowest, highest = rest_support(p[:-1])
        return min(lowest, 0.0), max(highest, 0.0)

    @Inlined
    def log_density(p: Values, x: float) -> float:
        if not is_discrete and x == 0.0:
            return log(p[-1])
        return _log_event(p[-1], x == 0.0, rest_density(p[:-1], x))

    def tails(tail: Inlined) -> Inlined:
        return Inlined(
            lambda p, x, is_upper: _log_event(
                p[-1], (x >= 0.0) != is_upper, tail(p[:-1], x, is_upper)
            )
        )

    def masses(mass: Inlined) -> Inlined:
        return Inlined(
            lambda p, lower, upper: _log_event(
                p[-1], (lower <= 0.0) & (upper >= 0.0), mass(p[:-1], lower, upper)
            )
        )

    log_tail = tails(rest.log_tail)
    quantile = (
        numerical_quantile(support, log_density, log_tail, log_tail, True)
        if is_discrete
        else _quantile_around_atom(base)
    )
    return Formulas(
        *(is_discrete, is_valid, support, log_density, log_tail, masses(rest.log_mass), quantile),
        *(tails(rest.log_small_tail), masses(rest.log_small_mass)),
        has_atom=not is_discrete,
        moments=base.moments and _moments_with_zeros(base.moments, base.log_density, is_truncated),
    )


def _moments_with_zeros(base_moments: Inlined, density: Inlined, is_truncated: bool) -> Inlined:
    def moments(p: Values) -> tuple[float, float]:
        mean, variance = base_moments(p[:-1])
        weight = (1.0 - p[-1]) / (-expm1(density(p[:-1], 0.0)) if is_truncated else 1.0)
        spread = variance + weighted(1.0 - weight, mean * mean)
        return weighted(weight, mean), weighted(weight, spread)

    return Inlined(moments)


def _without_zeros(base: Formulas) -> Formulas:
    """Condition counts on being positive. Unlike `truncated`, it normalises by the pmf alone."""
    is_base_valid, base_density, base_tail = base.is_valid, base.log_density, base.log_tail
    log_total = Inlined(lambda p: log1mexp(base_density(p, 0.0)))
    is_valid = Inlined(lambda p: is_base_valid(p) & (base_density(p, 0.0) < 0.0))

    @Inlined
    def log_density(p: Values, x: float) -> float:
        normaliser = log_total(p)  # first, so that it is hoisted out of loops
        return -math.inf if x == 0.0 else base_density(p, x) - normaliser

    @Inlined
    def log_tail(p: Values, x: float, is_upper: bool) -> float:
        if x < 1.0:
            return 0.0 if is_upper else -math.inf
        above = base_tail(p, x, True) - log_total(p)
        return above if is_upper else log1mexp(above)

    def masses(mass: Inlined) -> Inlined:
        return Inlined(
            lambda p, lower, upper: mass(p, np.maximum(lower, 1.0), upper) - log_total(p)
        )

    return replace(
        base,
        is_valid=is_valid,
        log_density=log_density,
        log_tail=log_tail,
        log_mass=masses(base.log_mass),
        log_small_tail=log_tail,
        log_small_mass=masses(base.log_small_mass),
    )


def _quantile_around_atom(base: Formulas) -> Inlined:
    base_tail, base_quantile = base.log_small_tail, base.quantile

    def quantile(p: Values, q: float, is_upper: bool) -> float:
        zero_p, share = p[-1], 1.0 - p[-1]
        before = share * exp(base_tail(p[:-1], 0.0, is_upper))
        if before <= q <= before + zero_p:
            return 0.0
        if q > before:  # past the point mass, so use the smaller of the two remainders
            is_upper, q = (
                (not is_upper, 1.0 - q) if 1.0 - q < q - zero_p else (is_upper, q - zero_p)
            )
        return base_quantile(p[:-1], q / share, is_upper) if q < share else 0.0

    return Inlined(quantile)
