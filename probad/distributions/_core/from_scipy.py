"""Convert a frozen distribution or a random variable of `scipy.stats` to one of probad's."""

import sys
from typing import Any

import numpy as np

from probad.distributions._core.base import FAMILIES
from probad.distributions._core.family import Frozen
from probad.distributions._core.lookup import RANDOM_VARIABLES, find_family
from probad.distributions._core.vector_family import FrozenVector


def from_scipy(given: Any) -> Frozen | FrozenVector | None:
    """Return the same distribution, or None if `given` is not one of SciPy's."""
    kind, families = type(given).__name__, dict[str, Any](FAMILIES)
    if not type(given).__module__.startswith("scipy.stats"):
        return None
    if kind == "dirichlet_frozen":
        return families["dirichlet"](given.alpha)
    if kind == "multivariate_normal_frozen":
        return families["multivariate_normal"](given.mean, given.cov)
    if hasattr(given, "icdf"):
        return _random_variable(given)
    family = find_family(getattr(given, "dist", None))
    return None if family is None else family(*given.args, **given.kwds)


def _random_variable(given: Any) -> Frozen:
    """Convert `Normal(mu=1, sigma=2)` or the like, which may be shifted and scaled."""
    kind, params = type(given).__name__, getattr(given, "_original_parameters", {})
    if kind == "ShiftedScaledDistribution" and np.all((scale := params.get("scale", 1.0)) > 0):
        inner = _random_variable(given._dist)
        if {"loc", "scale"} <= (own := inner._params).keys():
            loc = params.get("loc", 0.0) + scale * own["loc"]
            return inner._family(**own | {"loc": loc, "scale": scale * own["scale"]})
    if kind in RANDOM_VARIABLES:
        family = find_family(RANDOM_VARIABLES[kind])
        if kind == "Normal":
            params = {"loc": given.mu, "scale": given.sigma}
        elif kind == "Uniform":
            params = {"loc": given.a, "scale": given.b - given.a}
    else:  # what `make_distribution` gives has the formulas of a classic distribution
        classic = getattr(getattr(given, "_logpdf_formula", None), "__self__", None)
        is_classic = isinstance(classic, sys.modules["scipy.stats"].rv_continuous)
        family = find_family(classic) if is_classic else None
    if family is None:
        raise TypeError(
            f"probad has no counterpart of SciPy's {given}. Build it from probad.distributions, "
            "which has truncated and mixture, or write its log-density as a function."
        )
    return family(**params)
