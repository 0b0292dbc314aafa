"""Maximum likelihood."""

import math
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from probad.errors import DataError, ProbadWarning
from probad.inference.covariance import covariance_root, is_real_curvature
from probad.inference.fit_result import FitResult
from probad.inference.problems import describe_point, diagnose
from probad.modeling.binding import bind
from probad.modeling.density import Likelihood
from probad.modeling.transforms import BoundsTransform
from probad.optim.newton import minimize
from probad.optim.objective import Array, Evaluation, Solution, Status

_SHORT_SEARCH = 10  # passes over the data
_VAGUE = 10.0  # a standard error over the size of its estimate


def fit(
    model: Any,
    data: Any = None,
    *,
    start: Mapping[str, ArrayLike] | None = None,
    fixed: Mapping[str, ArrayLike] | None = None,
    free: Iterable[str] = (),
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    weights: ArrayLike | None = None,
    threads: int | None = None,
) -> FitResult:
    """Maximise a likelihood, and take standard errors from its exact Hessian.

    Args:
        model: A `@likelihood`; a plain function that gives the log-density of one row, whose
            parameters are the keys of `start` and `fixed`; a family from
            `probad.distributions`; or the name or `scipy.stats` object of one.
        data: An array-like for the first data argument, or a mapping or DataFrame whose columns
            are matched to the arguments by name.
        start: Starting values by name. A family finds its own.
        fixed: Values by name of parameters that are not fitted.
        free: Parameters to fit that a family would hold, such as the `loc` of `gamma`.
        bounds: `(lower, upper)` by name, with `None` for an open end.
        weights: How many observations each row stands for.
        threads: The most threads to use. The result does not depend on it.

    Bad input raises. A fit that fails returns with `converged=False`, NaN for its errors and the
    reason in `problems`, which is also issued as a `ProbadWarning`.
    """
    likelihood = bind(
        model,
        data,
        start=start,
        fixed=fixed,
        free=free,
        bounds=bounds,
        weights=weights,
        threads=threads,
    )
    result = _maximise(likelihood) if likelihood.layout.start.size else _evaluate(likelihood)
    for problem in result.problems:
        warnings.warn(problem.message, ProbadWarning, stacklevel=2)
    return result


def _maximise(likelihood: Likelihood) -> FitResult:
    layout = likelihood.layout
    transform = BoundsTransform(layout.lower, layout.upper)

    def objective(u: Array) -> Evaluation:
        point = transform.constrain(u)
        value, gradient, hessian = likelihood.hessian(point.theta)
        slopes, curvatures = point.pull_back(gradient, hessian)
        return Evaluation(-value, -slopes, -curvatures, extra=(point.theta, gradient, hessian))

    solution = minimize(objective, transform.unconstrain(layout.start))
    theta = transform.constrain(solution.x).theta
    if solution.status is Status.BAD_START:
        raise _bad_start(likelihood, theta)

    root = _trusted_root(likelihood, solution)
    if root is None:
        _, gradient, hessian = solution.last.extra
        problem = diagnose(solution.status, layout, theta, gradient, hessian)
        cov = np.full(hessian.shape, math.nan)
        return FitResult(likelihood, theta, -solution.value, cov, (problem,))
    likelihood.self_check(theta)
    return FitResult(likelihood, theta, -solution.value, root @ root.T, ())


def _trusted_root(likelihood: Likelihood, solution: Solution) -> Array | None:
    """A square root of the covariance, if the search ended at a true and strict maximum."""
    theta, gradient, hessian = solution.last.extra
    root = covariance_root(hessian) if solution.status is Status.CONVERGED else None
    if root is None:
        return None
    # A short search that pins its estimates down has been on no plateau, and is spared the test.
    is_vague = (np.abs(root).max(axis=1) > _VAGUE * np.abs(theta)).any()
    if solution.evaluations <= _SHORT_SEARCH and not is_vague:
        return root
    return root if is_real_curvature(likelihood, theta, gradient, root) else None


def _evaluate(likelihood: Likelihood) -> FitResult:
    """The result when every parameter is fixed, as under a simple null hypothesis."""
    theta = likelihood.layout.start
    loglik = likelihood.value(theta)
    if not math.isfinite(loglik):
        raise _bad_start(likelihood, theta)
    return FitResult(likelihood, theta, loglik, np.empty((0, 0)), ())


def _bad_start(likelihood: Likelihood, theta: Array) -> DataError:
    return DataError(
        f"The fit cannot start from {describe_point(likelihood.layout, theta)}: "
        f"{likelihood.why_not_finite(theta)}. Check the data, or give start or fixed values at "
        "which every row is possible and the log-density is smooth."
    )
