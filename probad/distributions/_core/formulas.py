"""The compiled core of a family, from which all its methods and the wrappers are built."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.extending import overload

from probad._caching import cached_property
from probad.distributions._core.parameters import Domain, FamilyParameter, domain_of, in_domain
from probad.special._core import select
from probad.special._core.elementwise import JIT_OPTIONS, Inlined, jitable
from probad.special._elementary import LOG_HALF, exp, expm1, log, log1mexp, log1p

Values = tuple[float, ...]
Formula = Callable[..., Any]


# Where two tails differ by a smaller fraction, the midpoint rule is more accurate.
_NARROW = 2e-5
_TAIL_ERROR = 1e-13
_SMALLEST = math.ulp(0.0)


@dataclass(frozen=True, eq=False)
class Formulas:
    """The scalar functions of a family. Each takes the tuple `p` of its parameter values first.

    All but `is_valid` need a valid `p`. Their other arguments may be infinite or NaN.
    """

    is_discrete: bool
    is_valid: Inlined  # (p)
    support: Inlined  # (p) -> (lowest, highest)
    log_density: Inlined  # (p, x)
    log_tail: Inlined  # (p, x, is_upper): logsf or logcdf
    log_mass: Inlined  # (p, lower, upper), ends included
    quantile: Inlined  # (p, q, is_upper), for 0 < q < 1: isf or ppf
    # These may lose relative accuracy near a probability of 1. That is enough for a likelihood,
    # and makes a wrapper's code much shorter.
    log_small_tail: Inlined  # like log_tail
    log_small_mass: Inlined  # like log_mass
    # It is continuous but for a point mass at 0, where `log_density` is that log-probability.
    has_atom: bool = False
    moments: Inlined | None = None  # (p) -> (mean, variance), if there are formulas for them

    @cached_property
    def kernels(self) -> dict[str, Inlined]:
        """Return the functions `f(p, ...)` behind the methods. An invalid `p` gives NaN."""
        support, log_density, log_tail = self.support, self.log_density, self.log_tail
        log_mass, is_discrete, has_atom = self.log_mass, self.is_discrete, self.has_atom
        quantile = _with_ends(self.quantile, support, is_discrete)
        small_tail, small_mass = self.log_small_tail, self.log_small_mass

        def right_censored(p: Values, lower: float, upper: float) -> float:
            if lower == upper:
                return log_density(p, lower)
            if has_atom and lower == 0.0:  # the end is included
                lower = -_SMALLEST
            return small_tail(p, np.ceil(lower) - 1.0 if is_discrete else lower, True)

        formulas: dict[str, Formula] = {
            "logpdf": log_density.function,
            "pdf": lambda p, x: exp(log_density(p, x)),
            "logcdf": lambda p, x: log_tail(p, x, False),
            "cdf": lambda p, x: exp(log_tail(p, x, False)),
            "logsf": lambda p, x: log_tail(p, x, True),
            "sf": lambda p, x: exp(log_tail(p, x, True)),
            "log_mass": log_mass.function,
            "ppf": lambda p, q: quantile(p, q, False),
            "isf": lambda p, q: quantile(p, q, True),
            "end": lambda p, is_upper: support(p)[1] if is_upper else support(p)[0],
            "censored": lambda p, a, b: log_density(p, a) if a == b else small_mass(p, a, b),
            "right_censored": right_censored,
        }
        if (moments := self.moments) is not None:
            formulas["mean"], formulas["var"] = lambda p: moments(p)[0], lambda p: moments(p)[1]
            formulas["std"] = lambda p: math.sqrt(moments(p)[1])
        return {name: checked(self.is_valid, Inlined(each)) for name, each in formulas.items()}


def where(condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose like `np.where`, which in compiled code would turn numbers into an array."""
    return np.where(condition, if_true, if_false)


@overload(where, jit_options=JIT_OPTIONS, strict=False)
def _where_of_numbers(condition: Any, if_true: Any, if_false: Any) -> Formula:
    return lambda condition, if_true, if_false: if_true if condition else if_false


@jitable
def weighted(weight: float, moment: float) -> float:
    """Return their product, which is 0 for a weight of 0 even if the moment does not exist."""
    return weight * moment if weight != 0.0 or abs(moment) < math.inf else 0.0


def checked(is_valid: Inlined, formula: Inlined) -> Inlined:
    """Extend `formula` to invalid parameters, where it gives NaN."""
    return Inlined(lambda p, *at: formula(p, *at) if is_valid(p) else math.nan)


def _with_ends(quantile: Inlined, support: Inlined, is_discrete: bool) -> Inlined:
    def extended(p: Values, q: float, is_upper: bool) -> float:
        if 0.0 < q < 1.0:
            return quantile(p, q, is_upper)
        if q != 0.0 and q != 1.0:
            return math.nan
        lowest, highest = support(p)
        return highest if (q == 0.0) == is_upper else lowest - is_discrete  # as in SciPy

    return Inlined(extended)


def validity(parameters: Sequence[FamilyParameter]) -> Inlined:
    return _validity(domain_of(parameters))


@functools.cache  # so that families with the same domains share the compiled code
def _validity(domain: Domain) -> Inlined:
    return Inlined(lambda p: in_domain(domain, p))


def extend_density(formula: Inlined, support: Inlined, is_discrete: bool) -> Inlined:
    """Extend `formula(x, *p)` to values outside the support, and to infinity and NaN."""

    def log_density(p: Values, x: float) -> float:
        lowest, highest = support(p)
        is_possible = (lowest <= x) & (x <= highest) & (abs(x) < math.inf)
        if is_possible:
            return formula(x, *p)
        return -math.inf if x == x else math.nan

    # Behind one more branch, LLVM takes the formula to be rarely run, and does not vectorise it.
    def log_probability(p: Values, x: float) -> float:
        lowest, highest = support(p)
        is_possible = (lowest <= x) & (x <= highest) & (abs(x) < math.inf) & (np.floor(x) == x)
        value = formula(select(is_possible, x, lowest), *p)
        return select(is_possible, value, select(x == x, -math.inf, math.nan))

    return Inlined(log_probability if is_discrete else log_density)


def extend_tails(logcdf: Inlined, logsf: Inlined, support: Inlined, is_discrete: bool) -> Inlined:
    """Extend the two formulas of `(x, *p)` from the interior of the support to all values."""

    def log_tail(p: Values, x: float, is_upper: bool) -> float:
        lowest, highest = support(p)
        is_below = x < lowest if is_discrete else x <= lowest
        if (x < highest) & ~is_below:
            at = np.floor(x) if is_discrete else x
            return logsf(at, *p) if is_upper else logcdf(at, *p)
        return select(x != x, math.nan, select(is_below == is_upper, 0.0, -math.inf))

    return Inlined(log_tail)


def with_complement(log_small_tail: Inlined) -> Inlined:
    """Return `log_tail`, from a formula that has relative accuracy only below one half."""

    def log_tail(p: Values, x: float, is_upper: bool) -> float:
        direct = log_small_tail(p, x, is_upper)
        return log1mexp(log_small_tail(p, x, not is_upper)) if direct > LOG_HALF else direct

    return Inlined(log_tail)


def mass_with_complement(
    small_mass: Inlined, log_small_tail: Inlined, is_discrete: bool
) -> Inlined:
    """Return `log_mass`, from a formula that loses relative accuracy near a probability of 1."""

    def log_mass(p: Values, lower: float, upper: float) -> float:
        direct = small_mass(p, lower, upper)
        if not direct > LOG_HALF:
            return direct
        below = log_small_tail(p, np.ceil(lower) - 1.0 if is_discrete else lower, False)
        outside = exp(below) + exp(log_small_tail(p, upper, True))
        return log1p(-outside) if outside == outside else direct  # a circular family may lack tails

    return Inlined(log_mass)


def nested_tails(log_tail: Inlined) -> Inlined:
    """Return a function that gives the log-tail which includes an interval, and that beyond it.

    A log-tail is accurate near 0 too, so lower tails serve until an interval is past the median.
    """

    def tails(p: Values, lower: float, upper: float) -> tuple[float, float]:
        below = log_tail(p, lower, False)
        if below > LOG_HALF:
            return log_tail(p, lower, True), log_tail(p, upper, True)
        return log_tail(p, upper, False), below

    return Inlined(tails)


def reflected_tails(log_tail: Inlined) -> Inlined:
    """Return `nested_tails` for a family that is symmetric about `loc`, in half as much code."""

    def tails(p: Values, lower: float, upper: float) -> tuple[float, float]:
        is_upper = lower > p[-2]
        mirrored = p[:-2] + (select(is_upper, -p[-2], p[-2]), p[-1])  # noqa: RUF005
        near, far = select(is_upper, -lower, upper), select(is_upper, -upper, lower)
        return log_tail(mirrored, near, False), log_tail(mirrored, far, False)

    return Inlined(tails)


def mass_from_tails(log_density: Inlined, tails: Inlined, is_discrete: bool) -> Inlined:
    """Return `log_mass`, as the difference of the two tails that `tails` gives."""

    def log_mass(p: Values, lower: float, upper: float) -> float:
        if is_discrete:
            lower, upper = np.ceil(lower) - 1.0, np.floor(upper)
        if lower >= upper:  # NaN fails this test, and propagates
            return -math.inf
        tail, beyond = tails(p, lower, upper)
        gap = beyond - tail
        if gap > -_NARROW:
            middle = 0.5 * (lower + upper + is_discrete)
            middle = np.floor(middle) if is_discrete else middle
            midpoint_rule = log_density(p, middle) + log(upper - lower)
            # The midpoint rule holds only if it agrees with the tails to within their error.
            if abs(exp(midpoint_rule - tail) + expm1(gap)) <= _TAIL_ERROR * (1.0 - tail):
                return midpoint_rule
        return -math.inf if beyond >= tail else tail + log1mexp(gap)

    return Inlined(log_mass)
