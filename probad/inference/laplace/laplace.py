"""The Laplace approximation: a Gaussian at the posterior's mode."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from probad._typing import Array
from probad.inference.laplace.psis import check_gaussian
from probad.inference.laplace.result import LaplaceResult
from probad.inference.marginal.accuracy import with_checked_accuracy
from probad.inference.marginal.fitting import with_latents
from probad.inference.marginal.integration import Integration
from probad.inference.mle.sandwich import with_sandwich
from probad.inference.optimum import find_optimum, with_joint_mode
from probad.inference.problems import warn_of
from probad.inference.progress import StatusLine
from probad.inference.search.hessian_free import MOST_DENSE
from probad.modeling.binding import bind
from probad.modeling.latent.coordinates import MarginalObjective
from probad.modeling.latent.marginal import Marginal
from probad.modeling.options import Options, read_flag
from probad.modeling.transforms.parameterization import parameterize
from probad.modeling.transforms.unconstrained import Unconstrained

_WITH_GAUSSIAN = ("multimodal", "joint_mode", "poor_approximation")  # these leave a strict mode
_NO_GAUSSIAN = " Without a smooth, strict mode there is no Gaussian, and so no draws or evidence."


def laplace(
    model: Any,
    data: Any = None,
    *,
    jacobian: bool = True,
    start: Mapping[str, ArrayLike] | None = None,
    fixed: Mapping[str, ArrayLike] | None = None,
    free: Iterable[str] = (),
    bounds: Mapping[str, tuple[float | str | None, float | str | None]] | None = None,
    prior: Mapping[str, Any] | Callable[..., Any] | None = None,
    weights: ArrayLike | None = None,
    weight_kind: str = "frequency",
    nan_policy: str = "raise",
    device: str = "cpu",
    threads: int | None = None,
    progress: bool | None = None,
) -> LaplaceResult:
    """Approximate a posterior by a Gaussian in the unconstrained vector, and check the match.

    With `jacobian` the Gaussian sits at the mode of that vector's density. Without, it sits at
    the mode on the declared scale, and `mode` and `stderr` are those of `fit`. The other
    arguments are those of `fit`. With sampling weights the Gaussian has the sandwich covariance,
    and there is neither evidence nor a check. Latent variables are integrated out as in `fit`, and
    the Gaussian is that of the other parameters.

    Bad input raises. Failed diagnostics are in the result's `problems`, and are also issued
    as a `ProbadWarning`.
    """
    options = Options.parse(
        start, fixed, free, bounds, prior, weights, weight_kind, nan_policy, device, threads
    )
    jacobian, density = read_flag("jacobian", jacobian), bind(model, data, options, integrates=True)
    marginal = Marginal(density, density.latents) if density.latents else None
    bounded = MarginalObjective(marginal, jacobian) if marginal else None
    posterior = Unconstrained(MarginalObjective(marginal, True) if marginal else density, True)
    maximized = posterior if jacobian else bounded or parameterize(density, jacobian=False)
    is_proper = not density.has_flat_prior()
    optimum = find_optimum(maximized, progress=progress, is_posterior=is_proper)
    optimum = with_latents(optimum, bounded) if bounded else with_joint_mode(optimum, density)
    optimum = with_checked_accuracy(optimum, marginal, has_nodes=False) if marginal else optimum
    if is_survey := density.weight_kind == "sampling":
        optimum = with_sandwich(optimum, density)
    mean, factor = optimum.x, optimum.cov_factor
    if not jacobian:
        mean = posterior.from_inner(mean)
        factor = posterior.directions_from_inner(mean, factor)
    has_gaussian = (
        all(p.code in _WITH_GAUSSIAN for p in optimum.problems) and mean.size <= MOST_DENSE
    )
    log_evidence = k = math.nan
    problems = tuple(
        p if p.code in _WITH_GAUSSIAN else replace(p, message=p.message + _NO_GAUSSIAN)
        for p in optimum.problems
    )
    if has_gaussian and not is_survey:  # with sampling weights it is not a posterior
        log_evidence = posterior.value(mean) + _log_volume(factor)
        with StatusLine(progress) as line:
            k, mismatches = check_gaussian(posterior, mean, factor, line)
        problems += mismatches
    warn_of(problems)
    evidence = None if is_survey or not is_proper else log_evidence
    estimates, cov_factor = (optimum.theta, optimum.covariance()), factor if has_gaussian else None
    integration = Integration.of(optimum, marginal) if marginal else Integration()
    return LaplaceResult(
        density, optimum.layout, estimates, mean, cov_factor, evidence, k, problems, integration
    )


def _log_volume(factor: Array) -> float:
    """Return the log of a Gaussian's integral divided by its peak value."""
    scales = np.abs(factor).max(axis=1, initial=0.0)  # so that pivoting ignores the units
    log_determinant = np.linalg.slogdet(factor / scales[:, None]).logabsdet + np.log(scales).sum()
    return float(log_determinant + 0.5 * len(factor) * math.log(2 * math.pi))
