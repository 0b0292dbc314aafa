"""Maximisation of an objective that has too many parameters for a dense Hessian to be cheap."""

from dataclasses import replace

import numpy as np

from probad._typing import Array
from probad.inference.search.maximizer import Maximizer, SearchResult
from probad.modeling.transforms.unconstrained import Unconstrained
from probad.optim.hessian_free import minimize, null_space
from probad.optim.status import Status

MOST_DENSE = 2500  # parameters, beyond which no Hessian or covariance is formed


def too_many(size: int) -> str:
    """Return the sentence that says why so many parameters get no covariance."""
    return (
        f"There are {size:,} free parameters, and a dense Hessian or covariance is formed for at "
        f"most {MOST_DENSE:,}, since its cost grows with the cube of their number."
    )


def maximize_without_hessian(maximizer: Maximizer, start: Array, method: str) -> SearchResult:
    """Search by L-BFGS or Newton-CG, and diagnose what the last steps show.

    The result has no covariance. If no dense Hessian can follow, exact collinearity is found too.
    """
    objective, layout = maximizer.objective, maximizer.objective.layout
    in_u = Unconstrained(objective, jacobian=False)

    def function(u: Array) -> tuple[float, Array]:
        value, gradient = in_u.gradient(u)
        if maximizer.callback:
            maximizer.callback(in_u.to_inner(u), value)
        return -value, -gradient

    def product(u: Array, direction: Array) -> Array:
        return -in_u.hvp(u, direction)[1]

    found = minimize(function, product, in_u.from_inner(start), method)
    x = in_u.to_inner(found.x)
    gradient, no_hessian = objective.gradient(x)[1], np.zeros((0, 0))
    result = SearchResult(found.status, x, -found.value, gradient, no_hessian, None, [])
    if found.drift is None:
        return replace(result, faults={Status.NOT_CONVERGED: layout.varying()})
    direction = in_u.tangents(found.x, found.drift[:, None])[:, 0]
    is_moving = np.abs(direction) > 1e-6 * np.abs(objective.theta(x))
    has_bound = np.isfinite(np.where(direction < 0, layout.lower, layout.upper))
    faults = {
        Status.AT_BOUND: (is_moving & has_bound) | objective.at_constraint_boundary(x, found.drift),
        Status.NO_FINITE_MLE: is_moving & ~has_bound,
    }
    is_null, redundant = null_space(product, found.x) if x.size > MOST_DENSE else (False, 0)
    if redundant:
        on_ridge = (
            in_u.tangents(found.x, (is_null * np.arange(1.0, x.size + 1))[:, None])[:, 0] != 0
        )
        faults[Status.NOT_IDENTIFIED] = on_ridge & ~np.logical_or(*faults.values())
    faults = {fault: entries for fault, entries in faults.items() if entries.any()}
    return replace(result, faults=faults, direction=direction, redundant=redundant)
