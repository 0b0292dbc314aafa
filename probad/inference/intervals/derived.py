"""Standard errors and intervals for a function of a fit's parameters."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from probad._typing import Array, Mask
from probad.data.names import entry_names
from probad.inference.diagnosis.active_set import NEGLIGIBLE
from probad.inference.intervals.endpoints import Endpoint, EndpointSearch
from probad.inference.intervals.options import has_profile, normal_quantile, profiled, reported
from probad.inference.intervals.profile import Profile
from probad.inference.intervals.quantities import DerivedFunction, FunctionEntry
from probad.inference.optimum import Optimum, PointEstimate
from probad.inference.search.maximizer import PROFILE_EVALUATIONS, Maximizer
from probad.optim.bounds import BoundsTransform
from probad.optim.status import Status

if TYPE_CHECKING:
    import pandas as pd

# In standard errors: a quantity that changes less along a ridge is constant on it.
_CONSTANT = 1e-4
_NEAR_ZERO = 1e-6


def derived(
    estimate: PointEstimate, func: Callable[..., Any], level: float, method: str
) -> "pd.Series | pd.DataFrame":
    """Return the table of `FitResult.derived`."""
    import pandas as pd

    z, optimum = normal_quantile(level), profiled(estimate, method)
    function = DerivedFunction(func, estimate.layout, estimate.name)
    shape, (values, errors) = function.shape(estimate.theta), _delta_method(estimate, function)
    with np.errstate(invalid="ignore"):
        ends = np.column_stack([values - z * errors, values + z * errors])
    if optimum is not None:
        ends[:] = math.nan
        names = entry_names(function.name, shape) if has_profile(optimum) else ()
        for index, name in enumerate(names):
            if math.isfinite(values[index]):
                profile = Profile(optimum, FunctionEntry(function, index))
                found = [_profile_endpoint(profile, side, errors[index], z) for side in (-1, 1)]
                ends[index] = reported(found, name)
    table = np.column_stack([values, errors, ends])
    columns = ["estimate", "stderr", "lower", "upper"]
    if not shape:
        return pd.Series(table[0], index=columns)
    rows = pd.MultiIndex.from_product([range(n) for n in shape]) if len(shape) > 1 else None
    return pd.DataFrame(table, index=rows, columns=columns)


def _profile_endpoint(profile: Profile, side: int, error: float, z: float) -> Endpoint:
    step = error if 0 < error < math.inf else profile.error
    step = step if 0 < step < math.inf else 0.1 * abs(profile.estimate) or 0.1
    end = EndpointSearch(profile, side, side * math.inf, step).solve(z)
    if abs(end.value) < _NEAR_ZERO * abs(profile.estimate):
        # Its range may end at 0, as a probability's does, and only a log scale finds its digits.
        return EndpointSearch(profile, side, 0.0, step).solve(z)
    return end


@np.errstate(all="ignore")
def _delta_method(estimate: PointEstimate, function: DerivedFunction) -> tuple[Array, Array]:
    """Return the values and their standard errors, NaN where they rest on an untrusted entry."""
    theta, factor = estimate.theta, estimate.theta_cov_factor
    (values, jacobian), free = function.jacobian(theta), factor.any(axis=1)
    errors = np.hypot.reduce(jacobian[:, free] @ factor[free], axis=1, initial=0.0)
    on_ridge = estimate.entries_with(Status.NOT_IDENTIFIED)
    is_sound = np.isfinite(values) & ~_depends(function, theta, ~estimate.is_trusted & ~on_ridge)
    if (is_doubted := is_sound & _depends(function, theta, on_ridge)).any():
        optimum = estimate.with_objective("A function of parameters that are not identified")
        is_sound &= ~is_doubted | _is_estimable(optimum, function, on_ridge, errors)
    return values, np.where(is_sound, errors, math.nan)


def _depends(function: DerivedFunction, theta: Array, entries: Mask) -> Mask:
    """Mark the values that depend on some entries.

    A derivative can vanish at a bound or far out on a plateau, so other points are tried too.
    """
    depends = (function.jacobian(theta)[1][:, entries] != 0).any(axis=1)
    for fraction in (0.382, 1.0) if entries.any() else ():
        moved = np.where(entries, theta + fraction * (function.layout.start - theta), theta)
        derivatives = function.jacobian(moved)[1][:, entries]
        depends |= ((derivatives != 0) & ~np.isnan(derivatives)).any(axis=1)
    return depends


def _is_estimable(
    optimum: Optimum, function: DerivedFunction, on_ridge: Mask, errors: Array
) -> Mask:
    """Mark the values that are the same at two other points of the ridge.

    A zero derivative along it would not do: a·b has that at a = b, on a ridge where a + b is known.
    """
    objective, x = optimum.objective, optimum.x
    values = function.jacobian(optimum.theta)[0]
    fixed = np.count_nonzero(optimum.cov_factor, axis=1) == 0
    along = fixed & objective.tangents(x, np.eye(x.size))[on_ridge].any(axis=0)
    transform = BoundsTransform(objective.lower, objective.upper)
    alone = np.nan_to_num(np.abs(objective.dense_hessian(x)[2].diagonal()) ** -0.5, posinf=1.0)
    lengths = np.where(transform.is_bounded, 0.3, np.maximum(0.1 * np.abs(x), alone))
    random, is_constant, seen = np.random.default_rng(0), errors > 0, 0
    for fraction in (1.0, -1.0, 0.1, -0.1):
        offset = fraction * lengths * random.uniform(0.5, 1.0, x.size)
        start = np.where(along, transform.constrain(transform.unconstrain(x) + offset).value, x)
        other = Maximizer(objective).maximize(start, fixed, PROFILE_EVALUATIONS)
        is_level = abs(other.value - optimum.logp) < NEGLIGIBLE + 1e-14 * abs(optimum.logp)
        if other.cov_factor is not None and is_level and (start != x).any():
            change = function.jacobian(objective.theta(other.x))[0] - values
            is_constant &= np.abs(change) < _CONSTANT * abs(fraction) * errors
            if (seen := seen + 1) == 2:
                return is_constant
    return np.zeros_like(is_constant)
