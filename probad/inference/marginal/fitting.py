"""The maximum of a marginal likelihood, by ML or REML."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from probad._typing import Indices
from probad.data.labels import parameter_of
from probad.data.names import listing, require_known
from probad.inference.marginal.latent_estimate import LatentEstimate
from probad.inference.optimum import Optimum, find_optimum
from probad.inference.problems import Problem
from probad.modeling.density import Density
from probad.modeling.latent.coordinates import MarginalObjective
from probad.modeling.latent.marginal import Marginal
from probad.modeling.layout import Layout
from probad.modeling.regression.specification import coefficients_of
from probad.modeling.transforms.unconstrained import Unconstrained
from probad.optim.status import Status

_NEARBY = 1e-3  # the relative distance of a failed inner search that a maximum may have run into
_SINGULAR = (
    "The likelihood is highest where the latents' covariance is singular, with {values}. The data "
    "show no variation along some direction, so a simpler model fits as well. A standard error has "
    "no meaning there, and the other errors are those with it held. "
    'conf_int(method="profile") gives a one-sided limit.'
)


def restricted_names(density: Density, reml: Any) -> tuple[str, ...]:
    """Return the parameters that the option `reml` integrates out."""
    layout = density.layout
    if isinstance(reml, bool | np.bool_) or reml is None:
        if reml and density.regression is None:
            raise ValueError(
                f"{density.name} has no formula, so name the coefficients that REML is to "
                'integrate out, as in reml=["beta"].'
            )
        main = density.regression.state.specification.main if density.regression else ""
        names = [coefficients_of(main)] if reml else []
        if reml and density.regression and _has_cuts(density):
            raise ValueError(
                "REML would have to integrate out the cuts, which take the place of the intercept "
                "but are ordered. Without them it would depend on the covariates' origins, so fit "
                "an ordinal response with reml=False."
            )
    else:
        names = [reml] if isinstance(reml, str) or not isinstance(reml, Iterable) else list(reml)
        if not all(isinstance(name, str) for name in names):
            raise TypeError(f"reml must be True, False or a list of parameter names, not {reml!r}.")
        others = [name for name in layout.parameters if name not in density.latents]
        require_known("reml", names, others, f"the parameters of {density.name}")
    found = [
        name for name in dict.fromkeys(names) if not layout.parameters[name].is_constant().all()
    ]
    for p in (layout.parameters[name] for name in found):
        if p.constraint or np.isfinite(p.lower).any() or np.isfinite(p.upper).any():
            raise ValueError(
                f"REML integrates {p.name} over all real values, so it can have no bounds, no "
                "constraint and no prior with a bounded support."
            )
    return tuple(found)


def _has_cuts(density: Density) -> bool:
    cuts = density.layout.parameters.get("cuts")
    return cuts is not None and cuts.constraint is not None and not cuts.is_constant().all()


def maximize_marginal(
    marginal: Marginal, method: str, progress: bool | None, n_random: int
) -> Optimum:
    """Find the maximum and the latents there. The layout has all but the declared latents."""
    objective = MarginalObjective(marginal, jacobian=False)
    optimum = find_optimum(objective, method, progress, False, n_random)
    return _with_coefficients(with_latents(optimum, objective), marginal)


def with_latents(optimum: Optimum, objective: MarginalObjective) -> Optimum:
    """Add the latents to the optimum of a marginal objective, or of one that wraps it."""
    optimum = _with_explanations(optimum, objective.marginal)
    x, factor = optimum.x, optimum.cov_factor
    if isinstance(outer := optimum.objective, Unconstrained):
        x, factor = outer.to_inner(x), outer.push_forward(x, factor)
    return replace(optimum, latents=LatentEstimate.of(objective, x, factor))


def _with_explanations(optimum: Optimum, marginal: Marginal) -> Optimum:
    """Word the problems for a mixed model, and tell of a failed inner search if it matters."""
    problems = [_reworded(each, optimum, marginal) for each in optimum.problems]
    if problems and marginal.failures:
        layout, best = optimum.layout, optimum.theta
        sizes = np.maximum(np.abs(best), np.abs(best - layout.start))
        gaps = np.minimum(best - layout.lower, layout.upper - best)
        sizes = np.where(gaps > 0, np.minimum(sizes, gaps), sizes) + 1e-300
        distances = [np.abs((theta - best) / sizes).max() for theta, _ in marginal.failures]
        theta, reason = marginal.failures[int(np.argmin(distances))]
        if min(distances) < _NEARBY:  # the edge of the failures passes for that of the support
            problems = [each for each in problems if each.code != Status.AT_BOUND.code]
        if min(distances) < _NEARBY or not optimum.is_supremum:
            message = (
                f"The search had to avoid {layout.describe(theta)}, and may have stopped short. "
                f"No mode of the latent {listing(marginal.names)} was found there, since "
                f"{reason.value}."
            )
            varying = layout.varying()
            problems.append(Problem(Status.NOT_CONVERGED.code, layout.names_of(varying), message))
            optimum = replace(optimum, converged=False, is_supremum=False, is_trusted=~varying)
    return replace(optimum, problems=tuple(problems))


def _reworded(problem: Problem, optimum: Optimum, marginal: Marginal) -> Problem:
    layout, forms = (
        optimum.layout,
        [each.form for each in marginal.integrand.standardization.arrays],
    )
    scales = {name for form in forms for name in (form.scale, form.corr) if isinstance(name, str)}
    if problem.code != Status.AT_BOUND.code or not scales >= set(
        map(parameter_of, problem.parameters)
    ):
        return problem
    entries = np.flatnonzero(np.isin(layout.entry_names(), problem.parameters))
    lower, upper = layout.lower[entries], layout.upper[entries]
    if not (((lower == 0) & (upper == math.inf)) | (lower == -1)).all():  # the user's own bounds
        return problem
    names = layout.entry_names(display=True)
    values = listing(f"{names[k]} = {optimum.theta[k]:.6g}" for k in entries)
    return replace(problem, message=_SINGULAR.format(values=values))


def _with_coefficients(optimum: Optimum, marginal: Marginal) -> Optimum:
    """Add to the estimates those that REML integrated out, with their conditional covariance."""
    joint, latents = marginal.density.layout, marginal.density.latents
    if not (names := [name for name in marginal.names if name not in latents]):
        return optimum
    layout = Layout([p for name, p in joint.parameters.items() if name not in latents])
    entries, added = _entries(joint, layout.positions), _entries(layout, names)
    is_outer, estimate = ~np.isin(np.arange(entries.size), added), optimum.latents
    theta, is_trusted = np.full(entries.size, math.nan), ~layout.varying()
    theta[is_outer], is_trusted[is_outer] = optimum.theta, optimum.is_trusted
    factor = np.zeros((entries.size, optimum.theta_cov_factor.shape[1]))
    factor[is_outer] = optimum.theta_cov_factor
    if estimate is not None:
        theta, own = estimate.point[entries], np.zeros((entries.size, added.size))
        roots = [
            estimate.conditional_root(np.eye(1, joint.start.size, k)[0]) for k in entries[added]
        ]
        triangle = np.asarray(np.linalg.qr(np.transpose(roots), mode="r"))
        own[added, : len(triangle)] = triangle.T
        factor = np.hstack([estimate.sensitivity[entries], own])
        is_trusted[added] = optimum.converged  # their errors rest on all the variances
    parts: dict[str, Any] = {"theta": theta, "theta_cov_factor": factor, "is_trusted": is_trusted}
    return replace(optimum, layout=layout, restricted=optimum, **parts)


def _entries(layout: Layout, names: Iterable[str]) -> Indices:
    return np.array([k for name in names for k in layout.positions[name]], np.intp)
