"""The profile of one entry of theta: the searches for its endpoints, and its curve."""

import math

import numpy as np

from probad._typing import Array
from probad.inference.intervals.endpoints import EndpointSearch
from probad.inference.intervals.entries import chosen_entries, entry_bounds
from probad.inference.intervals.options import normal_quantile, profiled
from probad.inference.intervals.profile import Profile
from probad.inference.intervals.quantities import ThetaEntry
from probad.inference.optimum import Optimum
from probad.optim.status import Status

_NEAR_BOUND = 1e-4  # of the start's distance from it
_PLATEAU = 0.1  # in standard errors, below which a curve leaves out a diverged estimate's plateau
_CURVE_REACH = 3.0  # the last position of a curve, on a side where the interval has no end


def endpoint_searches(optimum: Optimum, index: int) -> list[EndpointSearch]:
    """Return the searches downwards and upwards from an entry's estimate."""
    layout = optimum.layout
    name = next(name for name, span in layout.positions.items() if index in span)
    if layout.parameters[name].constraint is None:
        marked = layout.start.copy()
        marked[index] = math.nan
        profile = Profile(optimum, int(np.isnan(optimum.objective.coordinates(marked)).argmax()))
    else:
        profile = Profile(optimum, ThetaEntry(layout, index))
    start, estimate = layout.start[index], profile.estimate
    step = profile.error if optimum.is_trusted[index] else 0.0
    step = step or 0.1 * (abs(estimate) or abs(start) or 1.0)
    has_diverged = optimum.entries_with(Status.NO_FINITE_MLE)[index]
    may_be_at_bound = has_diverged or optimum.entries_with(Status.AT_BOUND)[index]
    searches = []
    for side, bounds in zip((-1, 1), entry_bounds(layout), strict=True):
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
    profiled(optimum, "profile")
    chosen = chosen_entries(optimum.layout, entry)
    if len(chosen) != 1:
        raise ValueError(f"A profile is of one entry, but {entry} has {len(chosen)}: name one.")
    z, searches = normal_quantile(level), endpoint_searches(optimum, chosen[0])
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
