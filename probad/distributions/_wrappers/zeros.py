"""Zero-inflated and hurdle families: a family with a point mass added at 0."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from probad.distributions._core import FamilyParameter, Params, Sample, Shape, open_uniform
from probad.distributions._core.family import Family
from probad.distributions._core.lookup import require_family
from probad.distributions._core.method import flatten
from probad.distributions._wrappers.zeros_formulas import with_point_mass

_ZERO_P = FamilyParameter("zero_p", 0.0, 1.0, closed=(0.0, 1.0))
# A start puts this share of the zeros in the point mass, if the family has zeros of its own.
_START_SHARE = 0.75


def zero_inflated(family: Any) -> Family:
    """Return the family whose value is 0 with probability `zero_p`, and else is from `family`.

    Its parameters are those of `family`, and then `zero_p`. A count can be 0 in both ways.
    """
    return _with_zeros(require_family(family, "zero_inflated"), is_hurdle=False)


def hurdle(family: Any) -> Family:
    """Return the family whose value is 0 with probability `zero_p`, and else is positive.

    The positive values are from `family`, given that it is not 0. It may be a family of counts, or
    a continuous one with no negative values. The parameters are its own, and then `zero_p`.
    """
    family = require_family(family, "hurdle")
    lowest, highest = typical_support(family, {})
    if lowest < 0:
        raise ValueError(
            f"hurdle needs a family with no negative values, unlike {family.name}. Use "
            f"hurdle(truncated({family.name}, lower=0)), or zero_inflated to keep them."
        )
    if family._definition.formulas.is_discrete and highest <= 1:
        raise ValueError(
            f"{family.name} has no value above 1, so its parameters would have no effect on a "
            "hurdle. Use bernoulli alone."
        )
    return _with_zeros(family, is_hurdle=True)


def _with_zeros(family: Family, *, is_hurdle: bool) -> Family:
    base, make = family._definition, hurdle if is_hurdle else zero_inflated
    name, is_discrete = f"{make.__name__}({family.name})", base.formulas.is_discrete
    if _ZERO_P.name in family._signature.parameters:
        raise ValueError(f"{name} would have two parameters named zero_p. One point mass will do.")
    if base.is_circular:
        raise ValueError(f"{name} is not defined, since 0 is an arbitrary point of a circle.")
    is_truncated = is_hurdle and is_discrete

    def positive_mass(params: tuple[Any, ...]) -> Any:
        return -np.expm1(family._log_density(0.0, *params)) if is_truncated else 1.0

    def moments(*params: Any) -> tuple[Any, Any]:
        mean, variance = base.moments(*params[:-1])
        weight = (1 - params[-1]) / positive_mass(params[:-1])
        spread = variance + np.where(weight == 1, 0, (1 - weight) * mean**2)
        return np.where(weight == 0, 0, weight * mean), np.where(weight == 0, 0, weight * spread)

    def draw(rng: np.random.Generator, shape: Shape, *params: Any) -> Any:
        own = params[:-1]
        if is_truncated:
            rest = np.maximum(family.isf(open_uniform(rng, shape) * positive_mass(own), *own), 1)
        else:
            rest = family(*own).rvs(shape, rng)
        return np.where(rng.random(shape) < params[-1], 0, rest)

    def start(sample: Sample, fixed: Params) -> Params:
        margin = 0.25 * sample.weights.min()
        zeros = np.clip(sample.weights[sample.values == 0].sum(), margin, 1 - margin)
        zero_p = zeros * _START_SHARE if is_discrete and not is_hurdle else zeros
        return {**base.start(_nonzero(sample), _own(fixed)), _ZERO_P.name: zero_p}

    more = base.more_starts
    definition = replace(
        base,
        entries=(*base.entries, _ZERO_P),
        formulas=with_point_mass(base.formulas, is_truncated),
        moments=moments,
        start=start,
        draw=draw,
        more_starts=more and (lambda sample, fixed: more(_nonzero(sample), _own(fixed))),
        rebuild=(make, (family,)),
    )
    return Family(name, definition)


def _own(fixed: Params) -> Params:
    return {name: value for name, value in fixed.items() if name != _ZERO_P.name}


def _nonzero(sample: Sample) -> Sample:
    """Return the rows that are not 0, or one row of 1 if there are none."""
    if not (is_kept := sample.values != 0).any():
        return Sample(np.ones(1), np.ones(1))
    return Sample(sample.values[is_kept], sample.weights[is_kept] / sample.weights[is_kept].sum())


def typical_support(family: Family, known: Params) -> tuple[float, float]:
    """Return the support at some parameters, with the default or an ordinary value for the rest."""
    definition, values = family._definition, list[float]()
    for p in definition.parameters:
        inside = (p.lower + p.upper) / 2 if p.upper < math.inf else max(p.lower, 0.0) + 2.0
        value = known.get(p.name, inside if p.default is None else p.default)
        values += np.broadcast_to(value, p.length or 1).tolist()
    return definition.formulas.support(tuple(flatten(definition.entries, values)))
