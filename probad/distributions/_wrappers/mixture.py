"""Finite mixtures of families."""

import functools
import math
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from probad.distributions._core import FamilyParameter
from probad.distributions._core.define import wrapper_formulas
from probad.distributions._core.family import Definition, Family
from probad.distributions._core.formulas import Formulas, Values, weighted
from probad.distributions._core.lookup import require_family
from probad.distributions._core.method import size_of
from probad.distributions._wrappers.components import Components
from probad.distributions._wrappers.mixture_start import ranked_starts
from probad.special._core import stop_gradient
from probad.special._core.elementwise import Inlined, jitable
from probad.special._elementary import exp, log

_SUM_TOLERANCE = 1e-8
# A few EM iterations cannot tell which start leads to the highest maximum.
_STARTS_PER_EXTRA_COMPONENT = 6
_LARGEST = sys.float_info.max
_MAX_EXPONENT = 700.0


def mixture(*families: Any) -> Family:
    """Return the family of finite mixtures with one component from each of `families`.

    Its parameters are `fractions`, which sum to 1, and then those of each component with its
    position: `loc_0`, `scale_0`, `loc_1`, and so on.
    """
    if len(families) < 2:
        raise ValueError("A mixture needs two families or more, as in mixture(norm, expon).")
    components = Components(tuple(require_family(each, "mixture") for each in families))
    parts = [family._definition for family in components.families]
    name = f"mixture({', '.join(family.name for family in components.families)})"
    if len({part.formulas.is_discrete for part in parts}) > 1:
        raise ValueError(f"{name} would add a density to a probability: only some are discrete.")

    entries: list[FamilyParameter | float] = [
        FamilyParameter("fractions", 0.0, 1.0, closed=(0.0, 1.0), length=len(parts))
    ]
    for index, part in enumerate(parts):
        entries += [
            entry if isinstance(entry, float) else replace(entry, name=f"{entry.name}_{index}")
            for entry in part.entries
        ]
    most_starts = _STARTS_PER_EXTRA_COMPONENT * (len(parts) - 1)
    definition = Definition(
        tuple(entries),
        _mixed(*((part.formulas, size_of(part.entries)) for part in parts)),
        components.moments,
        lambda *data: ranked_starts(components, *data)[0],
        components.draw,
        default_fixed=components.merge([part.default_fixed for part in parts]),
        must_specify=components.merge([part.must_specify for part in parts]),
        more_starts=lambda *data: ranked_starts(components, *data)[1:most_starts],
        rebuild=(mixture, components.families),
    )
    return Family(name, definition)


@functools.lru_cache(maxsize=256)
def _mixed(*parts: tuple[Formulas, int]) -> Formulas:
    """Combine each part's formulas and size. `p` holds the fractions, then each part's values."""
    ends = np.cumsum([len(parts), *(size for _, size in parts)]).tolist()

    def fold(step: Any, first: Any, name: str) -> Inlined:
        """Compose one step for each component, since Numba cannot loop over functions."""
        chain = Inlined(lambda p, *at: first)
        for index, (part, _) in enumerate(parts):
            chain = step(chain, getattr(part, name), index, ends[index], ends[index + 1])
        return chain

    def log_sum(name: str) -> Inlined:
        shifted_sum = fold(_add, (-_LARGEST, 0.0), name)

        def finish(p: Values, *at: float) -> float:
            shift, total = shifted_sum(p, *at)
            if total == 0.0:
                return -math.inf
            return (math.inf if shift == _LARGEST else shift) + log(total)

        return Inlined(finish)

    valid_total = fold(_total_if_valid, 0.0, "is_valid")
    is_valid = Inlined(lambda p: abs(valid_total(p) - 1.0) <= _SUM_TOLERANCE)
    support = fold(_extend_support, (math.inf, -math.inf), "support")
    is_discrete = parts[0][0].is_discrete
    log_density, log_small_tail = log_sum("log_density"), log_sum("log_small_tail")
    small_mass = log_sum("log_small_mass")
    mixed = wrapper_formulas(
        is_discrete, is_valid, support, log_density, log_small_tail, small_mass
    )
    if any(part.moments is None for part, _ in parts):
        return mixed
    mean_of, variance_about = fold(_add_mean, 0.0, "moments"), fold(_add_variance, 0.0, "moments")

    def moments(p: Values) -> tuple[float, float]:
        mean = mean_of(p)
        return mean, math.inf if abs(mean) == math.inf else variance_about(p, mean)

    return replace(mixed, moments=Inlined(moments))


def _add_mean(before: Inlined, moments: Inlined, index: int, i: int, j: int) -> Inlined:
    return Inlined(lambda p: before(p) + weighted(p[index], moments(p[i:j])[0]))


def _add_variance(before: Inlined, moments: Inlined, index: int, i: int, j: int) -> Inlined:
    def added(p: Values, centre: float) -> float:
        mean, variance = moments(p[i:j])
        return before(p, centre) + weighted(p[index], variance + (mean - centre) * (mean - centre))

    return Inlined(added)


def _total_if_valid(before: Inlined, is_valid: Inlined, index: int, i: int, j: int) -> Inlined:
    return Inlined(
        lambda p: before(p) + p[index] if (p[index] >= 0.0) & is_valid(p[i:j]) else math.nan
    )


def _extend_support(before: Inlined, support: Inlined, index: int, i: int, j: int) -> Inlined:
    def extended(p: Values) -> tuple[float, float]:
        (lowest, highest), (low, high) = before(p), support(p[i:j])
        return min(lowest, low), max(highest, high)

    return Inlined(extended)


def _add(before: Inlined, log_term: Inlined, index: int, i: int, j: int) -> Inlined:
    """Add a term to a log-sum-exp. Its fraction is outside the log, to have a derivative at 0."""

    def added(p: Values, *at: float) -> tuple[float, float]:
        (old, total), term = before(p, *at), log_term(p[i:j], *at)
        has_weight, is_first = p[index] > 0.0, (total == 0.0) & (term > -math.inf)
        sets_shift = (term > old) & (has_weight | is_first) | has_weight & is_first
        shift = stop_gradient(min(term, _LARGEST) if sets_shift else old)
        return shift, total * _capped_exp(old - shift) + p[index] * _capped_exp(term - shift)

    return Inlined(added)


@jitable
def _capped_exp(x: float) -> float:
    """Return exp(x), capped to be finite. Only a term with a fraction of 0 reaches the cap."""
    return exp(_MAX_EXPONENT if x > _MAX_EXPONENT else x)
