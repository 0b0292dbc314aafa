"""The test for random effects that were maximised together with the scale of their distribution.

A mixed model integrates the effects out. The joint mode can be far from that model's estimate,
however many groups there are.
"""

import math

import numpy as np

from probad._typing import Array
from probad.data.names import listing
from probad.inference.diagnosis.effect_scales import (
    can_be_zero,
    scales_by_curvature,
    scales_by_terms,
)
from probad.inference.problems import Problem
from probad.inference.search.refusals import unless_refused
from probad.modeling.density import Density
from probad.modeling.layout import Layout
from probad.modeling.objective import Objective

_FEWEST_EFFECTS = 3
_MOST_OTHERS = 20  # coordinates whose shift is computed
# Shifts in standard errors. The larger two are for a `@model`, in which no scale was found:
# for a bounded parameter, as a scale is, and for any other.
_MATERIAL, _LARGE, _VERY_LARGE = 0.25, 0.5, 1.0
_TIED = 0.1  # the fraction of a parameter's variance that is owed to the others
_LEAST_VARIANCE = 0.2  # of a log-scale, times the number of effects. Normal effects give 0.5.
_STEP = 1e-3  # in standard errors


def possible_effects(layout: Layout) -> list[str]:
    """Return the arrays that could be random effects, with some other parameter as their scale."""
    return [
        name
        for name, span in layout.positions.items()
        if _FEWEST_EFFECTS <= len(span) < layout.start.size
        and layout.parameters[name].free_size() >= _FEWEST_EFFECTS
        and not layout.parameters[name].constraint
    ]


@np.errstate(all="ignore")
def joint_mode(
    density: Density, objective: Objective, x: Array, cov_factor: Array | None
) -> tuple[Problem, ...]:
    """Return the problem `joint_mode`, if x is one. `cov_factor` is None unless x is regular."""
    layout, theta = density.layout, objective.theta(x)
    for name in possible_effects(layout):
        scales = scales_by_terms(density, layout.start if cov_factor is None else theta, name)
        if not scales:
            with unless_refused():
                candidates = _candidates(density, objective, x, cov_factor, name)
                scales = scales_by_curvature(density, theta, name, candidates)
        if cov_factor is not None and scales:
            shifts = _shifts(objective, x, cov_factor, name, only_tied=False)
            scales = scales if max(shifts.values(), default=math.inf) > _MATERIAL else []
        elif cov_factor is not None and density.nobs is None:
            shifts = _shifts(objective, x, cov_factor, name, only_tied=True)
            scales = [
                other
                for other, shift in shifts.items()
                if shift > (_LARGE if np.all(layout.parameters[other].lower == 0) else _VERY_LARGE)
            ]
        if scales:
            return (_problem(density, name, scales),)
    return ()


def _candidates(
    density: Density, objective: Objective, x: Array, cov_factor: Array | None, name: str
) -> list[str]:
    """Return the parameters that could be an array's scale, since testing them takes passes.

    A scale is known no better than its effects allow, however many rows there are. If their
    density is counted more than once it may seem to be, but then it is tied to them.
    """
    layout, spans = density.layout, density.layout.coordinate_spans()
    count = len(spans[name])
    others = [n for n, span in spans.items() if len(span) < count and len(span) <= _MOST_OTHERS]
    if cov_factor is None:
        return others[:_MOST_OTHERS]
    errors = np.linalg.norm(cov_factor, axis=1)
    # The variance of each coordinate over its variance given the others.
    inflations = np.square(np.linalg.inv(cov_factor / errors[:, None])).sum(axis=0)
    is_tied = (1 - 1 / inflations) * math.sqrt(count) > _TIED
    least = math.sqrt(_LEAST_VARIANCE / count)
    theta = objective.theta(x)

    def is_candidate(other: str) -> bool:
        p, own = layout.parameters[other], spans[other]
        error = errors[own]
        if p.constraint or np.isfinite(np.append(p.lower, p.upper)).any():
            gaps = np.minimum(x[own] - objective.lower[own], objective.upper[own] - x[own])
            is_wide = error > least * np.where(np.isfinite(gaps), gaps, 1.0)
            return bool((is_wide | is_tied[own]).any())
        if (error > least).any():  # as a logarithm
            return True
        is_wide = error > least * np.abs(x[own])
        return bool(is_wide.any()) and not can_be_zero(density, theta, other)

    return list(filter(is_candidate, others[:_MOST_OTHERS]))


def _shifts(
    objective: Objective, x: Array, cov_factor: Array, name: str, only_tied: bool
) -> dict[str, float]:
    """Return how far integrating an array out would move each smaller parameter.

    Laplace's method subtracts half the log-determinant of the array's curvature. The slope of that
    along a parameter's profile gives the shift, in standard errors.
    """
    spans = objective.layout.coordinate_spans()
    block = np.ix_(spans[name], spans[name])
    hessian = objective.dense_hessian(x)[2]
    here = np.linalg.slogdet(hessian[block]).logabsdet
    others = [(n, i) for n, span in spans.items() if len(span) < len(spans[name]) for i in span]
    shifts: dict[str, float] = {}
    for other, index in others[:_MOST_OTHERS]:
        error = np.linalg.norm(cov_factor[index])
        if only_tied and -hessian[index, index] * error**2 < 1 / (1 - _TIED):
            continue
        moved = x + _STEP * cov_factor @ cov_factor[index] / error
        there = np.linalg.slogdet(objective.dense_hessian(moved)[2][block]).logabsdet
        shifts[other] = max(shifts.get(other, 0.0), 0.5 * abs(there - here) / _STEP)
    return shifts


def _problem(density: Density, effects: str, scales: list[str]) -> Problem:
    layout = density.layout
    message = (
        f"The effects {effects} were maximised together with {listing(scales)}, on which their "
        "spread depends. That joint mode is not the estimate of a mixed model, which integrates "
        "the effects out, and can be far from it. Nor is its likelihood a mixed model's. Declare "
        f"{effects} with probad.latent, or write it in a formula as (1 | group), and it is "
        f"integrated out. Or use sample(), or fix {listing(scales)}."
    )
    entries = [
        i for name in scales for i in layout.positions[name] if i not in layout.fixed_entries
    ]
    return Problem("joint_mode", layout.names_of(entries), message)
