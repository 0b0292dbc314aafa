"""Whether a smaller model lies on the boundary of a larger one's parameters."""

import math
import re
from collections.abc import Iterator

import numpy as np

from probad._typing import Array
from probad.distributions._core.family import Family
from probad.inference.mle.fit_result import FitResult
from probad.inference.optimum import Optimum
from probad.inference.search.refusals import unless_refused
from probad.modeling.density import Density
from probad.modeling.latent.coordinates import MarginalObjective
from probad.modeling.regression.specification import coefficients_of
from probad.optim.status import Status

_NEAR = 1e-12  # the factor by which a trial point is nearer to a bound than the estimate is
_MAX_TRIALS = 40


def null_on_boundary(smaller: FitResult, larger: FitResult, tolerance: float) -> list[str]:
    """Name the parameters of `larger` that are on a bound under the null, as far as can be told.

    `tolerance` is the difference within which two log-likelihoods are the same.
    """
    names = [*_fixed_at_bound(smaller, larger), *_at_a_limit(smaller, larger, tolerance)]
    names += [*_fixed_at_bound_of_formula(smaller, larger), *_limits_of_family(smaller, larger)]
    names += _dropped_variances(smaller, larger)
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


def _fixed_at_bound_of_formula(smaller: FitResult, larger: FitResult) -> Iterator[str]:
    """Yield parameters that `smaller` fixes at a bound, and that have a formula in `larger`."""
    for name, held in smaller._layout.parameters.items():
        is_at_bound = held.is_fixed and np.any(
            (held.value == held.lower) | (held.value == held.upper)
        )
        if is_at_bound and coefficients_of(name) in larger._layout.positions:
            yield name


def _dropped_variances(smaller: FitResult, larger: FitResult) -> Iterator[str]:
    """Yield the scales of latents that `smaller` lacks, in whole or in some of their terms."""
    known, sizes = (
        {name: math.prod(shape) for name, (shape, _) in each._integration.tables.axes.items()}
        for each in (smaller, larger)
    )
    if sorted(known.values()) == sorted(sizes.values()):  # whatever their names
        return
    latents = larger._model.latents if isinstance(larger._model, Density) else {}
    for name in (name for name, size in sizes.items() if size > known.get(name, 0)):
        form = latents[name].declared.normal if latents else None
        scale = form.scale if form else f"{name}_sd"
        is_known = isinstance(scale, str) and scale in larger._layout.positions
        yield str(scale) if is_known else f"the variance of {name}"


def _family_of(result: FitResult) -> Family | None:
    family = result._fitted_data.family if result._fitted_data else None
    family = family or result._model.family
    return family if isinstance(family, Family) else None


def _plain(name: str) -> str:
    """Return `mu` for `mu`, `log_mu` or `mu_coef`."""
    return re.sub(r"^(log|logit)_|_coef$", "", name)


def _limits_of_family(smaller: FitResult, larger: FitResult) -> Iterator[str]:
    """Yield parameters that `smaller` lacks, and that a family declares to end in a simpler one."""
    if (family := _family_of(larger)) is None:
        return
    other, known, parameters = _family_of(smaller), smaller.params, family._definition.parameters
    names = set(map(_plain, other._signature.parameters if other else known))
    # A regression under other names, such as a function's, may have the parameter in another form.
    is_extension = larger._model.family is not None or names <= {_plain(p.name) for p in parameters}
    for p in parameters:
        if larger._layout.positions.keys() & {p.name, coefficients_of(p.name)}:
            has_fewer_components = p.length and np.size(known.get(p.name, 1)) < p.length
            is_limit = other is not None and f" {other.name}" in f" {p.limit.lower()}"
            ends_simpler = is_limit or (p.closed and is_extension)
            if has_fewer_components or (_plain(p.name) not in names and ends_simpler):
                yield p.name


def _at_a_limit(smaller: FitResult, larger: FitResult, tolerance: float) -> Iterator[str]:
    """Yield parameters that `smaller` lacks, at a bound of which `larger` fits just as it does.

    That is how a negative binomial contains the Poisson, and a zero-inflated model the plain one.
    """
    density, optimum = larger._model, larger._optimum
    if not (isinstance(density, Density) and isinstance(optimum, Optimum) and larger._fitted_data):
        return
    optimum, objective = optimum.restricted or optimum, optimum.objective
    likelihood = objective.marginal if isinstance(objective, MarginalObjective) else density
    layout, known = optimum.layout, smaller._layout.values(smaller._theta)
    theta, extra = optimum.theta.copy(), []
    for name, span in layout.positions.items():
        p = layout.parameters[name]
        if name not in known:
            extra.append(p)
        elif np.shape(known[name]) == p.value.shape:
            theta[span] = np.ravel(known[name])
    links = density.regression.state.links if density.regression else {}
    formulas = {coefficients_of(name): name for name in links}
    for p in [p for p in extra if not p.constraint][:_MAX_TRIALS]:
        span = layout.positions[p.name]
        name, trials = p.name, _near_bounds(theta[span], layout.lower[span], layout.upper[span])
        if name in formulas and formulas[name] not in known:
            name, trials = formulas[name], _near_ends_of_link(density, formulas[name])
        for near in trials:
            point = theta.copy()
            point[span] = np.where(p.is_constant().ravel(), theta[span], near)
            with unless_refused():
                if abs(likelihood.loglik(point) - smaller.loglik) < tolerance:
                    yield name


def _near_ends_of_link(density: Density, name: str) -> Iterator[Array]:
    """Yield coefficients that put a parameter near each end of its link's range, in every row."""
    assert density.regression is not None
    link, design = density.regression.state.links[name], density.regression.state.designs[name]
    is_constant = np.isin(np.arange(design.size), design.constant_span())
    for near in _near_bounds(link.inverse(0.0), np.array(link.lower), np.array(link.upper)):
        yield np.where(is_constant, link(near), 0.0)


def _near_bounds(values: Array, lower: Array, upper: Array) -> Iterator[Array]:
    """Yield the values moved near each end of their ranges, unless one is the whole line."""
    for bound, other in ((lower, upper), (upper, lower)):
        if np.isfinite(bound).all():
            yield bound + _NEAR * (values - bound)
        elif np.isfinite(other).all():
            yield other + (values - other) / _NEAR
