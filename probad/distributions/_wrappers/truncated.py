"""Truncated families: a family restricted to known limits, and renormalised."""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from probad.distributions._core import Params, Sample
from probad.distributions._core.define import wrapper_formulas
from probad.distributions._core.family import Family
from probad.distributions._core.formulas import Formulas, Values
from probad.distributions._core.lookup import require_family
from probad.distributions._wrappers.moments import numerical_moments
from probad.special._core import select
from probad.special._core.elementwise import Inlined
from probad.special._elementary import log_expit


def truncated(family: Any, lower: float | None = None, upper: float | None = None) -> Family:
    """Return `family` truncated to the values from `lower` to `upper`.

    The limits are in the data's units, and are inclusive: a zero-truncated Poisson has `lower=1`.
    The parameters are those of `family`.
    """
    family = require_family(family, "truncated")
    base = family._definition
    limits = _read_limit("lower", lower, -math.inf), _read_limit("upper", upper, math.inf)
    name = f"truncated({family.name}, {limits[0]:g}, {limits[1]:g})"
    if base.formulas.is_discrete:
        limits = float(np.ceil(limits[0])), float(np.floor(limits[1]))
    is_one_count = base.formulas.is_discrete and -math.inf < limits[0] == limits[1] < math.inf
    if not (limits[0] < limits[1] or is_one_count):
        raise ValueError(f"{name} is empty: no value lies between its limits.")
    if base.is_circular and math.inf in map(abs, limits):
        raise ValueError(f"{name} needs both limits, since a circle has no ends of its own.")

    def moments(*params: Any) -> tuple[Any, Any]:
        return numerical_moments(result, *params)

    def start(sample: Sample, fixed: Params) -> Params:
        # Censored rows are represented by imputed values, which may lie beyond a limit.
        return base.start(replace(sample, values=np.clip(sample.values, *limits)), fixed)

    definition = replace(
        base,
        entries=(*base.entries, *limits),
        formulas=_truncated(base.formulas, base.formulas.is_discrete and limits[1] == math.inf),
        moments=moments,
        start=start,
        draw=None,
        rebuild=(truncated, (family, lower, upper)),
    )
    result = Family(name, definition)
    return result


def _read_limit(name: str, given: Any, if_absent: float) -> float:
    value = np.asarray(if_absent if given is None else given)
    if value.ndim or value.dtype.kind not in "iuf" or np.isnan(value):
        raise ValueError(
            f"{name} must be one number or None, not {given!r}. For limits that differ from row "
            "to row, call truncated or subtract the family's log_mass in a likelihood of your own."
        )
    return float(value)


@functools.lru_cache(maxsize=256)
def _truncated(base: Formulas, is_upper_tail: bool) -> Formulas:
    """Return the truncated formulas. The limits end `p`, so the code is the same for all limits.

    For counts with no upper limit, `is_upper_tail` normalises by one tail. An interval's mass has
    four, whose third derivatives take far longer to compile.
    """
    is_base_valid, base_support = base.is_valid, base.support
    base_density, base_mass = base.log_density, base.log_small_mass
    is_discrete, base_tail = base.is_discrete, base.log_small_tail
    normaliser = (
        Inlined(lambda p: base_tail(p[:-2], p[-2] - 1.0, True))
        if is_upper_tail
        else Inlined(lambda p: base_mass(p[:-2], p[-2], p[-1]))
    )

    @Inlined
    def support(p: Values) -> tuple[float, float]:
        lowest, highest = base_support(p[:-2])
        return max(lowest, p[-2]), min(highest, p[-1])

    @Inlined
    def is_valid(p: Values) -> bool:
        if not is_base_valid(p[:-2]):
            return False
        lowest, highest = support(p)
        return lowest <= highest if is_discrete else lowest < highest

    @Inlined
    def log_density(p: Values, x: float) -> float:
        log_total = normaliser(p)  # first, so that it is hoisted out of loops
        return -math.inf if x < p[-2] or x > p[-1] else base_density(p[:-2], x) - log_total

    @Inlined
    def log_mass(p: Values, lower: float, upper: float) -> float:
        log_total = normaliser(p)
        lower, upper = p[-2] if lower < p[-2] else lower, p[-1] if upper > p[-1] else upper
        return base_mass(p[:-2], lower, upper) - log_total

    @Inlined
    def log_small_tail(p: Values, x: float, is_upper: bool) -> float:
        above = np.floor(x) + 1.0 if is_discrete else x
        return log_mass(p, above if is_upper else -math.inf, math.inf if is_upper else x)

    @Inlined
    def log_tail(p: Values, x: float, is_upper: bool) -> float:
        """Go by the odds of the two sides, which serve both tails and need no normaliser."""
        next_value = np.floor(x) + 1.0 if is_discrete else x
        if (x < p[-2]) | (x >= p[-1]):
            return select((x < p[-2]) == is_upper, 0.0, -math.inf)
        log_odds = base_mass(p[:-2], p[-2], x) - base_mass(p[:-2], next_value, p[-1])
        return log_expit(-log_odds if is_upper else log_odds)

    return wrapper_formulas(
        is_discrete, is_valid, support, log_density, log_small_tail, log_mass, log_tail
    )
