"""Whether a smaller model lies on the boundary of a larger one's parameters."""

from collections.abc import Iterator

import numpy as np

from probad._typing import Array
from probad.distributions._core.family import Family
from probad.inference.mle.fit_result import FitResult
from probad.inference.search.refusals import unless_refused
from probad.modeling.density import Density
from probad.optim.status import Status

_NEAR = 1e-12  # the factor by which a trial point is nearer to a bound than the estimate is
_MAX_TRIALS = 40


def null_on_boundary(smaller: FitResult, larger: FitResult, tolerance: float) -> list[str]:
    """Name the parameters of `larger` that are on a bound under the null, as far as can be told.

    `tolerance` is the difference within which two log-likelihoods are the same.
    """
    names = [*_fixed_at_bound(smaller, larger), *_at_a_limit(smaller, larger, tolerance)]
    names += _limits_of_family(smaller, larger)
    for result in (smaller, larger):
        at_bound = result._optimum.entries_with(Status.AT_BOUND)
        names += [name for name, span in result._layout.positions.items() if at_bound[span].any()]
    return list(dict.fromkeys(names))


def _fixed_at_bound(smaller: FitResult, larger: FitResult) -> Iterator[str]:
    for name in larger._layout.positions:
        free, held = larger._layout.parameters[name], smaller._layout.parameters.get(name)
        if held is not None and held.value.shape == free.value.shape:
            is_at_bound = (held.value == free.lower) | (held.value == free.upper)
            if free.constraint and held.is_fixed:
                is_at_bound |= free.constraint.slacks(held.value) == 0
            if (is_at_bound & held.is_constant() & ~free.is_constant()).any():
                yield name


def _limits_of_family(smaller: FitResult, larger: FitResult) -> Iterator[str]:
    """Yield parameters that `smaller` lacks, and that a family declares to end in a simpler one."""
    family, other, known = larger._model.family, smaller._model.family, smaller.params
    for p in family._definition.parameters if isinstance(family, Family) else ():
        if p.name in larger._layout.positions:
            has_fewer_components = p.length and np.size(known.get(p.name, 1)) < p.length
            is_limit = other is not None and f" {other.name}" in f" {p.limit.lower()}"
            if has_fewer_components or (p.name not in known and (p.closed or is_limit)):
                yield p.name


def _at_a_limit(smaller: FitResult, larger: FitResult, tolerance: float) -> Iterator[str]:
    """Yield parameters that `smaller` lacks, at a bound of which `larger` fits just as it does.

    That is how a negative binomial contains the Poisson, and a zero-inflated model the plain one.
    """
    layout, known = larger._layout, smaller._layout.values(smaller._theta)
    theta, extra = larger._theta.copy(), []
    for name, span in layout.positions.items():
        p = layout.parameters[name]
        if name not in known:
            extra.append(p)
        elif np.shape(known[name]) == p.value.shape:
            theta[span] = np.ravel(known[name])
    if not isinstance(density := larger._model, Density) or larger._fitted_data is None:
        return
    for p in [p for p in extra if not p.constraint][:_MAX_TRIALS]:
        span = layout.positions[p.name]
        for near in _near_bounds(theta[span], layout.lower[span], layout.upper[span]):
            point = theta.copy()
            point[span] = np.where(p.is_constant().ravel(), theta[span], near)
            with unless_refused():
                if abs(density.loglik(point) - smaller.loglik) < tolerance:
                    yield p.name


def _near_bounds(values: Array, lower: Array, upper: Array) -> Iterator[Array]:
    """Yield the values moved near each end of their ranges, unless one is the whole line."""
    for bound, other in ((lower, upper), (upper, lower)):
        if np.isfinite(bound).all():
            yield bound + _NEAR * (values - bound)
        elif np.isfinite(other).all():
            yield other + (values - other) / _NEAR
