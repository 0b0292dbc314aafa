"""Maximum likelihood and maximum a posteriori estimation: `probad.fit`."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from probad.errors import ProbadWarning
from probad.inference.marginal.accuracy import with_checked_accuracy
from probad.inference.marginal.fitting import maximize_marginal, restricted_names
from probad.inference.mle.criteria import Criteria
from probad.inference.mle.fit_result import FitResult
from probad.inference.mle.sandwich import require_blocks, wants_sandwich, with_sandwich
from probad.inference.optimum import find_optimum, with_joint_mode
from probad.inference.problems import warn_of
from probad.modeling.binding import bind
from probad.modeling.latent.marginal import Marginal
from probad.modeling.latent.quadrature import marginal_likelihood
from probad.modeling.objective import Objective
from probad.modeling.options import Options
from probad.modeling.transforms.parameterization import parameterize


def fit(
    model: Any,
    data: Any = None,
    *,
    method: str = "auto",
    start: Mapping[str, ArrayLike] | None = None,
    starts: int | Iterable[Mapping[str, ArrayLike]] | None = None,
    fixed: Mapping[str, ArrayLike] | None = None,
    free: Iterable[str] = (),
    bounds: Mapping[str, tuple[float | str | None, float | str | None]] | None = None,
    prior: Mapping[str, Any] | Callable[..., Any] | None = None,
    weights: ArrayLike | None = None,
    weight_kind: str = "frequency",
    cov: str | None = None,
    cluster: Any = None,
    reml: bool | Iterable[str] = False,
    nodes: int = 1,
    nan_policy: str = "raise",
    device: str = "cpu",
    threads: int | None = None,
    progress: bool | None = None,
) -> FitResult:
    """Maximise a likelihood, and take standard errors from its curvature at the maximum.

    Args:
        model: A `@likelihood` or `@model`; a plain function that gives the log-density of one
            row, whose parameters are the keys of `start` and `fixed`; a family from
            `probad.distributions`; or the name or `scipy.stats` object of one.
        data: An array-like for the first data argument, or a mapping or DataFrame whose columns
            are matched to the arguments by name.
        method: "newton", or "newton-cg" or "lbfgs" to get near without forming the Hessian.
            "auto" picks by the number of parameters.
        start: Starting values by name. A family finds its own. Here and in `fixed`, `bounds` and
            `prior`, a name such as "beta[2]" or "a[north]" overrides the whole for one entry.
        starts: How many starts to search from, of which all but the first are scattered in a
            reproducible way; or a list of starts, each like `start`. The highest peak is reported.
        fixed: Values by name of parameters that are not fitted.
        free: Parameters to fit that a family would fix, such as the `loc` of `gamma`.
        bounds: `(lower, upper)` by name, with `None` for an open end.
        prior: A function of parameters by name, or frozen distributions and such functions by
            name. The estimates are then the posterior mode on the declared scale, with no Jacobian.
        weights: How many observations each row stands for, or the name of such a column.
        weight_kind: "frequency" if the weights are counts. "sampling" if only their ratios have
            meaning, as for inverse probabilities of selection, which implies the sandwich.
        cov: "hessian", the default, or "sandwich" for errors that allow for a wrong model.
        cluster: A label of any type for each row, or the name of such a column. It implies the
            sandwich, with errors that allow for dependence between rows of the same label. Rows
            that latent variables link must be in one cluster, as they are for "sandwich".
        reml: True also integrates out the main formula's coefficients, and a list those named.
            They are still reported, with errors. That removes most of the bias in variances.
        nodes: More than 1 integrates the latents out by adaptive Gauss–Hermite quadrature, with so
            many nodes for each, and not by Laplace's method. They must fall into small blocks.
        nan_policy: "omit" drops the rows with a missing value in any column that is used.
        device: "cuda" sums the rows on an NVIDIA GPU.
        threads: The most threads to use. The result does not depend on it.
        progress: Whether to show a line of progress. By default a long fit does, in a terminal
            or a notebook.

    Bad input raises. Any other reason for doubt is in the result's `problems`, and is also issued
    as a `ProbadWarning`. An error that would be meaningless is NaN.
    """
    options = Options.parse(
        start, fixed, free, bounds, prior, weights, weight_kind, nan_policy, device, threads
    )
    options, n_random = (options, 0) if starts is None else options.with_starts(starts)
    has_clusters = cluster is not None
    options = replace(options, cluster=cluster) if has_clusters else options
    density = bind(model, data, options, integrates=True)
    is_robust = wants_sandwich(cov, density, has_clusters)
    integrated = (*density.latents, *restricted_names(density, reml))
    objective = marginal_likelihood(density, integrated, nodes) or density
    if options.starts:
        _warn_of_impossible_starts(objective, len(options.starts))
    if isinstance(objective, Marginal):
        if is_robust:
            require_blocks(objective)
        optimum = maximize_marginal(objective, method, progress, n_random)
        optimum = with_checked_accuracy(optimum, objective)
    else:
        optimum = find_optimum(
            parameterize(density, jacobian=False), method, progress, False, n_random
        )
        optimum = with_joint_mode(optimum, density)
    optimum = with_sandwich(optimum, density, has_clusters) if is_robust else optimum
    result = FitResult(density, optimum, optimum.covariance(), Criteria.of(optimum, density))
    warn_of(result.problems)
    return result


def _warn_of_impossible_starts(density: Objective, count: int) -> None:
    """Warn of each of the user's `count` further starts that the search will have to skip."""
    for theta in density.other_starts[-count:]:
        if not math.isfinite(density.comparable_value(theta)):
            point, reason = density.layout.describe(theta), density.why_not_finite(theta)
            warnings.warn(f"The start {point} is skipped: {reason}.", ProbadWarning, stacklevel=3)
