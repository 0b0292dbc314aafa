"""Maximum likelihood, and the posterior mode."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from probad.errors import DataError, ProbadWarning
from probad.inference.covariance import covariance_root, is_real_curvature
from probad.inference.fit_result import FitResult
from probad.inference.problems import describe_point, diagnose
from probad.modeling.binding import bind
from probad.modeling.chart import Chart, chart_of
from probad.modeling.density import Density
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
    prior: Mapping[str, Any] | Callable[..., Any] | None = None,
    weights: ArrayLike | None = None,
    threads: int | None = None,
) -> FitResult:
    """Maximise a likelihood, and take standard errors from its exact Hessian.

    Args:
        model: A `@likelihood` or `@model`; a plain function that gives the log-density of one
            row, whose parameters are the keys of `start` and `fixed`; a family from
            `probad.distributions`; or the name or `scipy.stats` object of one.
        data: An array-like for the first data argument, or a mapping or DataFrame whose columns
            are matched to the arguments by name.
        start: Starting values by name. A family finds its own.
        fixed: Values by name of parameters that are not fitted.
        free: Parameters to fit that a family would hold, such as the `loc` of `gamma`.
        bounds: `(lower, upper)` by name, with `None` for an open end.
        prior: Frozen distributions by name, or a function of parameters by name. The estimates
            are then the posterior mode on the declared scale, with no Jacobian.
        weights: How many observations each row stands for.
        threads: The most threads to use. The result does not depend on it.

    Bad input raises. A fit that fails returns with `converged=False`, NaN for its errors and the
    reason in `problems`, which is also issued as a `ProbadWarning`.
    """
    density = bind(
        model,
        data,
        start=start,
        fixed=fixed,
        free=free,
        bounds=bounds,
        prior=prior,
        weights=weights,
        threads=threads,
    )
    chart = chart_of(density, jacobian=False)
    result = _maximise(chart) if chart.start.size else _evaluate(density)
    for problem in result.problems:
        warnings.warn(problem.message, ProbadWarning, stacklevel=2)
    return result


def _maximise(chart: Chart) -> FitResult:
    density, transform = chart.density, BoundsTransform(chart.lower, chart.upper)

    def objective(u: Array) -> Evaluation:
        point = transform.constrain(u)
        value, gradient, hessian = chart.hessian(point.theta)
        slopes, curvatures = point.pull_back(gradient, hessian)
        return Evaluation(-value, -slopes, -curvatures, extra=(point.theta, gradient, hessian))

    solution = minimize(objective, transform.unconstrain(chart.start))
    x = transform.constrain(solution.x).theta
    theta = chart.theta(x)
    if solution.status is Status.BAD_START:
        raise _bad_start(density, theta)

    root = _trusted_root(chart, solution)
    if root is None:
        _, gradient, hessian = solution.last.extra
        problem = diagnose(solution.status, chart, x, gradient, hessian)
        cov = np.full((theta.size, theta.size), math.nan)
        return FitResult(density, theta, -solution.value, cov, x.size, (problem,))
    density.self_check(theta)
    root = chart.tangents(x, root)
    return FitResult(density, theta, -solution.value, root @ root.T, x.size, ())


def _trusted_root(chart: Chart, solution: Solution) -> Array | None:
    """A square root of the covariance of x, if the search ended at a true and strict maximum."""
    x, gradient, hessian = solution.last.extra
    root = covariance_root(hessian) if solution.status is Status.CONVERGED else None
    if root is None:
        return None
    # A short search that pins its estimates down has been on no plateau, and is spared the test.
    is_vague = (np.abs(root).max(axis=1) > _VAGUE * np.abs(x)).any()
    if solution.evaluations <= _SHORT_SEARCH and not is_vague:
        return root
    return root if is_real_curvature(chart, x, gradient, root) else None


def _evaluate(density: Density) -> FitResult:
    """The result when nothing is free to vary, as under a simple null hypothesis."""
    theta = density.layout.start
    logp = density.value(theta)
    if not math.isfinite(logp):
        raise _bad_start(density, theta)
    return FitResult(density, theta, logp, np.zeros((theta.size, theta.size)), 0, ())


def _bad_start(density: Density, theta: Array) -> DataError:
    return DataError(
        f"The fit cannot start from {describe_point(density.layout, theta)}: "
        f"{density.why_not_finite(theta)}. Check the data, or give start or fixed values at "
        "which every row is possible and the log-density is smooth."
    )
