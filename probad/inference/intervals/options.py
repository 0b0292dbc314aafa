"""The `level` and `method` of an interval, and the warnings for a profile that is in doubt."""

import numbers
import statistics
import warnings
from collections.abc import Iterable
from typing import Any

from probad.data.labels import parameter_of
from probad.errors import ProbadWarning
from probad.inference.intervals.endpoints import Endpoint
from probad.inference.optimum import Optimum, PointEstimate
from probad.modeling.latent.coordinates import MarginalObjective


def normal_quantile(level: float) -> float:
    """Return how many standard errors a two-sided interval reaches to each side."""
    if not isinstance(level, numbers.Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must be a number between 0 and 1, such as 0.95, not {level!r}.")
    return -statistics.NormalDist().inv_cdf((1 - level) / 2)


def profiled(estimate: PointEstimate, method: str) -> Optimum | None:
    """Return the optimum to profile if `method` asks for that, and None for Wald intervals.

    Under REML its layout lacks the coefficients that were integrated out.
    """
    if method not in ("wald", "profile"):
        raise ValueError(f"method must be 'wald' or 'profile', not {method!r}.")
    if method == "wald":
        return None
    optimum = estimate.with_objective("A profile")
    if optimum.design_size is not None:
        raise ValueError(
            "With sampling weights the likelihood's drop has no chi-squared distribution, so there "
            "is no profile interval. Use method='wald', which has the sandwich errors."
        )
    if optimum.is_robust:
        message = (
            "A profile assumes that the model is right, so it ignores cov='sandwich' and cluster. "
            "Use method='wald' for an interval that allows for a wrong model."
        )
        warnings.warn(message, ProbadWarning, stacklevel=4)
    return optimum.restricted or optimum


def require_not_integrated(optimum: Optimum, keys: Iterable[Any]) -> None:
    """Raise if a parameter or an entry that is to be profiled has been integrated out."""
    if not isinstance(optimum.objective, MarginalObjective):
        return
    marginal = optimum.objective.marginal
    for name in (name for name in map(parameter_of, keys) if name in marginal.names):
        if name in marginal.density.latents:
            raise ValueError(
                f"{name} is latent, so the likelihood is an integral over it and has no profile in "
                f"it. Its errors are in result.latent[{name!r}], and derived() takes it too."
            )
        raise ValueError(
            f"REML integrates {name} out, so the likelihood has no profile in it. Use "
            "method='wald', or fit again with reml=False."
        )


def has_profile(optimum: Optimum) -> bool:
    """Tell whether the fit reached a value that a profile can drop from, and warn if not."""
    if not optimum.is_supremum:
        message = "The fit found no maximum, so it has no profile intervals. See its problems."
        warnings.warn(message, ProbadWarning, stacklevel=4)
    return optimum.is_supremum


def reported(ends: list[Endpoint], name: str) -> list[float]:
    """Return the values of the endpoints, with a warning for each that is in doubt."""
    for end in ends:
        if end.doubt:
            warnings.warn(f"The profile of {name} {end.doubt}.", ProbadWarning, stacklevel=4)
    return [end.value for end in ends]
