"""Wald and profile intervals for the entries of theta, and the curve of an entry's profile."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from probad._typing import Array
from probad.inference.intervals.endpoints import EndpointSearch
from probad.inference.intervals.options import (
    has_profile,
    normal_quantile,
    profiled,
    reported,
    require_not_integrated,
)
from probad.inference.intervals.profile import Profile
from probad.inference.optimum import Optimum, PointEstimate
from probad.modeling.layout import Layout
from probad.modeling.objective import Objective
from probad.optim.bounds import BoundsTransform
from probad.optim.status import Status

if TYPE_CHECKING:
    import pandas as pd

_NEAR_BOUND = 1e-4  # of the start's distance from it
_PLATEAU = 0.1  # in standard errors, below which a curve leaves out a diverged estimate's plateau
_CURVE_REACH = 3.0  # the last position of a curve, on a side where the interval has no end


def conf_int(
    estimate: PointEstimate, names: str | Iterable[str] | None, level: float, method: str
) -> "pd.DataFrame":
    """Return the table of `FitResult.conf_int`."""
    import pandas as pd

    z, optimum = normal_quantile(level), profiled(estimate, method)
    layout = (optimum or estimate).layout
    if optimum and names is not None:
        names = [names] if isinstance(names, str) or not isinstance(names, Iterable) else [*names]
        require_not_integrated(optimum, names)
    chosen = layout.chosen_entries(names)
    ends = np.full((len(chosen), 2), math.nan)
    if optimum is None:
        errors = np.linalg.norm(estimate.theta_cov_factor, axis=1)
        errors[~estimate.is_trusted] = math.nan
        ends = _wald_intervals(layout, estimate.theta, errors, z)[chosen]
    elif has_profile(optimum):
        labels = layout.entry_names(display=True)
        for row, index in enumerate(chosen):
            found = [search.solve(z) for search in _endpoint_searches(optimum, index)]
            ends[row] = reported(found, labels[index])
    rows = pd.Index(list(layout.names_of(chosen)), name="parameter")
    return pd.DataFrame(ends, index=rows, columns=["lower", "upper"])


@np.errstate(all="ignore")
def _wald_intervals(layout: Layout, theta: Array, errors: Array, z: float) -> Array:
    """Return a row for each entry: z standard errors to each side, on its unconstrained scale."""
    lower, upper = layout.entry_bounds()
    # A bound within one error would throw the far end out by powers of ten, so for that end it
    # counts as one error away.
    scales = {
        -1: BoundsTransform(lower, np.fmax(upper, theta + errors)),
        1: BoundsTransform(np.fmin(lower, theta - errors), upper),
    }
    ends = []
    for side, transform in scales.items():
        u = transform.unconstrain(theta)
        derivative = transform.constrain(u).derivative
        end = transform.constrain(u + side * z * errors / derivative).value
        ends.append(np.where((errors >= 0) & (errors * derivative == 0), theta, end))
    return np.column_stack(ends)


class _ThetaEntry(Objective):
    """One entry of theta, as a quantity to be profiled."""

    def __init__(self, layout: Layout, index: int) -> None:
        super().__init__(layout.listed([index]), layout)
        self._index = index

    def gradient(self, x: Array) -> tuple[float, Array]:
        return float(x[self._index]), np.eye(1, x.size, self._index)[0]

    def hessian(self, x: Array) -> tuple[float, Array, Array]:
        return *self.gradient(x), np.zeros((x.size, x.size))


def _endpoint_searches(optimum: Optimum, index: int) -> list[EndpointSearch]:
    """Return the searches downwards and upwards from an entry's estimate."""
    layout = optimum.layout
    as_coordinate = np.flatnonzero(layout.entries_of_coordinates() == index)
    subject = as_coordinate.item() if as_coordinate.size else _ThetaEntry(layout, index)
    profile = Profile(optimum, subject)
    start, estimate = layout.start[index], profile.estimate
    step = profile.error if optimum.is_trusted[index] else 0.0
    step = step or 0.1 * (abs(estimate) or abs(start) or 1.0)
    has_diverged = optimum.entries_with(Status.NO_FINITE_MLE)[index]
    may_be_at_bound = has_diverged or optimum.entries_with(Status.AT_BOUND)[index]
    searches = []
    for side, bounds in zip((-1, 1), layout.entry_bounds(), strict=True):
        if math.isinf(bound := float(bounds[index])):
            was_approaching = has_diverged and side * estimate > _NEAR_BOUND * abs(start)
        else:
            size = max(abs(start - bound), abs(bound) if has_diverged else 0.0)
            was_approaching = may_be_at_bound and abs(estimate - bound) < _NEAR_BOUND * size
        searches.append(EndpointSearch(profile, side, bound, step, was_approaching))
    return searches


@np.errstate(all="ignore")
def profile_curve(
    optimum: Optimum, entry: str, level: float = 0.99, points: int = 41
) -> tuple[Array, Array]:
    """Return rising values of an entry, and how far the profile is below the maximum at each.

    They span the interval at `level`. Values at which the profile cannot be found are left out.
    """
    optimum = profiled(optimum, "profile") or optimum
    require_not_integrated(optimum, [entry])
    chosen = optimum.layout.chosen_entries(entry)
    if len(chosen) != 1:
        raise ValueError(f"A profile is of one entry, but {entry} has {len(chosen)}: name one.")
    z, searches = normal_quantile(level), _endpoint_searches(optimum, chosen[0])
    curve = {float(optimum.theta[chosen[0]]): 0.0}
    is_open = [search.solve(z).value == search.bound for search in searches]
    spans = [
        (search, 0.0, min(search.inside[-1].at, _CURVE_REACH if has_no_end else math.inf))
        for search, has_no_end in zip(searches, is_open, strict=True)
    ]
    if optimum.entries_with(Status.NO_FINITE_MLE)[chosen[0]] and is_open[0] != is_open[1]:
        search, _, last = spans[is_open[0]]
        del search.inside[1:]
        search.solve(_PLATEAU)
        curve, spans = {}, [(search, search.inside[-1].at, last)]
    for search, first, last in spans:
        search.inside[:] = [step for step in search.inside if step.at <= first]
        count = (points - len(spans) + 1) // len(spans) if last > first else 0
        for at in np.linspace(first, last, count + 1)[1:].tolist():
            if (step := search.evaluate(at)).point.is_found:
                search.inside.append(step)
                curve[search.value(at)] = step.point.drop
    values, drops = np.reshape(sorted(curve.items()), (-1, 2)).T
    return values, drops
