"""The test for random effects that were maximised together with the scale of their distribution.

A mixed model integrates the effects out. The joint mode can be far from that model's estimate,
however many groups there are.
"""

import math

import numpy as np

from probad._typing import Array, Mask
from probad.data.names import listing
from probad.inference.problems import Problem
from probad.inference.search.hessian_free import MOST_DENSE
from probad.modeling.density import Density
from probad.modeling.objective import Objective
from probad.modeling.terms import Term, TermRole

_FEWEST_EFFECTS = 3
_MOST_OTHERS = 20  # coordinates whose shift is computed
# Shifts in standard errors. The larger two are for a `@model`, whose structure cannot be seen:
# for a bounded parameter, as a scale is, and for any other.
_MATERIAL, _LARGE, _VERY_LARGE = 0.25, 0.5, 1.0
_TIED = 0.1  # the fraction of a parameter's variance that is owed to the others
_STEP = 1e-3  # in standard errors


@np.errstate(all="ignore")
def joint_mode(
    density: Density, objective: Objective, x: Array, cov_factor: Array | None
) -> tuple[Problem, ...]:
    """Return the problem `joint_mode`, if x is one. `cov_factor` is None unless x is regular."""
    layout = density.layout
    if len(density.terms) == 1 and density.nobs is not None:  # nothing has a distribution
        return ()
    for name in layout.positions:
        p = layout.parameters[name]
        is_effects = p.free_size() >= _FEWEST_EFFECTS and not p.constraint
        if not is_effects or len(layout.positions) == 1:
            continue
        theta = layout.start if cov_factor is None else objective.theta(x)
        scales = _scales(density, theta, name)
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


def _scales(density: Density, theta: Array, name: str) -> list[str]:
    """Return the parameters that set the spread of an array's distribution."""
    layout, random = density.layout, np.random.default_rng(0)
    own = np.zeros(theta.size, dtype=bool)
    own[layout.positions[name]] = True
    is_moved = own & layout.varying()
    terms = density.terms_with(TermRole.PRIOR, TermRole.ONCE)
    if not (terms := [term for term in terms if own[term.entries].any()]):
        return []
    # Two points in general position, since derivatives may vanish at a mode or at a start.
    u, constrain = density.transform.unconstrain(theta), density.transform.constrain
    first, second = (
        np.where(is_moved, constrain(u + random.uniform(0.05, 0.2, u.size)).value, theta)
        for _ in range(2)
    )
    # The score of a scale is not linear in the effects, as that of their mean is.
    shared = [term for term in terms if not own[term.entries].all()]
    scores = np.array([_score(shared, at) for at in (first, 0.5 * (first + second), second)])
    is_coupled = np.abs(np.diff(scores, 2, axis=0)[0]) > 1e-9 * np.abs(scores).sum(axis=0)
    score = _score((density.subsample() or density).terms_with(TermRole.ROWS), first)
    is_centred = is_coupled & (score == 0)
    return [
        other
        for other, span in layout.positions.items()
        if other != name and (is_centred[span].any() or _multiplies(score, first, own, span))
    ]


def _score(terms: list[Term], theta: Array) -> Array:
    """Return the gradient of some terms, by the code that the search has already compiled."""
    score = np.zeros(theta.size)
    for term in terms:
        derivatives = term.row_sum.gradient if theta.size > MOST_DENSE else term.row_sum.hessian
        score[term.entries] += derivatives(theta[term.entries])[1]
    return score


def _multiplies(score: Array, theta: Array, effects: Mask, scale: range) -> bool:
    """Tell whether the rows use the effects only times a scale, given as a power or a log."""
    stretch = score[effects] @ theta[effects]
    changes = np.outer([score[scale] @ theta[scale], score[scale].sum()], [1, 2, -2])
    return bool((np.abs(stretch - changes) < 1e-9 * abs(stretch)).any())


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
        "the effects out, and can be far from it. Nor is its likelihood a mixed model's. Use "
        f"sample(), or fix {listing(scales)}."
    )
    entries = [
        i for name in scales for i in layout.positions[name] if i not in layout.fixed_entries
    ]
    return Problem("joint_mode", layout.names_of(entries), message)
