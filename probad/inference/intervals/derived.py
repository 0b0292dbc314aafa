"""The uncertainty of a function of a fit's parameters."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from probad._typing import Array
from probad.data.names import entry_names
from probad.inference.diagnosis.active_set import NEGLIGIBLE
from probad.inference.intervals.confint import normal_quantile
from probad.inference.intervals.endpoints import End, Walk
from probad.inference.intervals.profile import Profile
from probad.inference.intervals.profile_checks import has_top, reported, wants_profile
from probad.inference.intervals.quantities import Component, UserFunction
from probad.inference.io.metadata import SavedOptimum, require_optimum
from probad.inference.optimum import Optimum
from probad.inference.search.maximizer import PROFILE_EVALUATIONS, Climber, Mask
from probad.optim.bounds import BoundsTransform

if TYPE_CHECKING:
    import pandas as pd

# In standard errors: a quantity that changes less along a ridge is the same all along it.
_STEADY = 1e-4
_NEAR_ZERO = 1e-6


def derived(
    optimum: Optimum | SavedOptimum, func: Callable[..., Any], level: float, method: str
) -> "pd.Series | pd.DataFrame":
    import pandas as pd

    model, z = optimum.model, normal_quantile(level)
    profiled = optimum if wants_profile(optimum, method) else None
    function = UserFunction(func, model.layout, model.name)
    shape, (values, errors) = function.shape(optimum.theta), _delta_method(optimum, function)
    with np.errstate(invalid="ignore"):
        ends = np.column_stack([values - z * errors, values + z * errors])
    if profiled:
        ends[:] = math.nan
        names = entry_names(function.name, shape) if has_top(profiled) else ()
        for index, name in enumerate(names):
            if math.isfinite(values[index]):
                profile = Profile(profiled, Component(function, index))
                found = [_profile_end(profile, side, errors[index], z) for side in (-1, 1)]
                ends[index] = reported(found, name)
    table = np.column_stack([values, errors, ends])
    columns = ["estimate", "stderr", "lower", "upper"]
    if not shape:
        return pd.Series(table[0], index=columns)
    rows = pd.MultiIndex.from_product([range(n) for n in shape]) if len(shape) > 1 else None
    return pd.DataFrame(table, index=rows, columns=columns)


def _profile_end(profile: Profile, side: int, error: float, z: float) -> End:
    estimate = profile.estimate
    step = error if 0 < error < math.inf else profile.error
    step = step if 0 < step < math.inf else 0.1 * abs(estimate) or 0.1
    end = Walk(profile, side, side * math.inf, step).end(z)
    if abs(end.value) < _NEAR_ZERO * abs(estimate):
        # Its range may end at 0, as a probability's does, and only logarithms find its digits.
        return Walk(profile, side, 0.0, step).end(z)
    return end


@np.errstate(all="ignore")
def _delta_method(optimum: Optimum | SavedOptimum, function: UserFunction) -> tuple[Array, Array]:
    """The values and their standard errors, NaN for those that rest on an untrusted entry."""
    values, jacobian = function.jacobian(optimum.theta)
    root = optimum.theta_cov_factor
    moves = root.any(axis=1)
    errors = np.hypot.reduce(jacobian[:, moves] @ root[moves], axis=1, initial=0.0)
    ridges = [name for p in optimum.problems if p.code == "not_identified" for name in p.parameters]
    on_ridge = np.isin(function.layout.entry_names(), ridges)
    is_sound = np.isfinite(values) & ~_depends(optimum, function, ~optimum.is_trusted & ~on_ridge)
    if (is_doubted := is_sound & _depends(optimum, function, on_ridge)).any():
        is_sound &= ~is_doubted | _is_steady(optimum, function, on_ridge, errors)
    return values, np.where(is_sound, errors, math.nan)


def _depends(optimum: Optimum | SavedOptimum, function: UserFunction, entries: Mask) -> Mask:
    """A slope can vanish at a bound or far out on a plateau, so it is looked for elsewhere too."""
    theta, start = optimum.theta, function.layout.start
    depends = (function.jacobian(theta)[1][:, entries] != 0).any(axis=1)
    for share in (0.382, 1.0) if entries.any() else ():
        moved = np.where(entries, theta + share * (start - theta), theta)
        slopes = function.jacobian(moved)[1][:, entries]
        depends |= ((slopes != 0) & ~np.isnan(slopes)).any(axis=1)
    return depends


def _is_steady(
    optimum: Optimum | SavedOptimum, function: UserFunction, on_ridge: Mask, errors: Array
) -> Mask:
    """Which values are the same at two other points of the ridge.

    A slope of zero along it would not do: a·b has that at a = b, on a ridge where a + b is known.
    """
    optimum = require_optimum(optimum, "A function of parameters that are not identified")
    chart, climber, x = optimum.chart, Climber(optimum.chart), optimum.x
    values, held = function.jacobian(optimum.theta)[0], np.count_nonzero(optimum.root, axis=1) == 0
    along = held & chart.tangents(x, np.eye(x.size))[on_ridge].any(axis=0)
    transform = BoundsTransform(chart.lower, chart.upper)
    u, has_limit = transform.unconstrain(x), np.isfinite(chart.lower) | np.isfinite(chart.upper)
    own_error = np.nan_to_num(np.abs(chart.hessian(x)[2].diagonal()) ** -0.5, posinf=1.0)
    lengths = np.where(has_limit, 0.3, np.maximum(0.1 * np.abs(x), own_error))
    random, is_steady, seen = np.random.default_rng(0), errors > 0, 0
    for share in (1.0, -1.0, 0.1, -0.1):
        offset = share * lengths * random.uniform(0.5, 1.0, x.size)
        start = np.where(along, transform.constrain(u + offset).theta, x)
        other = climber.ascend(start, held, PROFILE_EVALUATIONS)
        is_level = abs(other.value - optimum.logp) < NEGLIGIBLE + 1e-14 * abs(optimum.logp)
        if other.root is not None and is_level and (start != x).any():
            change = function.jacobian(chart.theta(other.x))[0] - values
            is_steady &= np.abs(change) < _STEADY * abs(share) * errors
            if (seen := seen + 1) == 2:
                return is_steady
    return np.zeros_like(is_steady)
