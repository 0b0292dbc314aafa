"""Set out along the profile of one entry."""

import math

import numpy as np

from probad.inference.intervals.endpoints import Walk
from probad.inference.intervals.entries import entry_limits
from probad.inference.intervals.profile import Profile
from probad.inference.intervals.quantities import Entry
from probad.inference.optimum import Optimum

_NEAR_LIMIT = 1e-4  # of the start's distance from it


def codes_naming(optimum: Optimum, index: int) -> set[str]:
    """The codes of the problems that name an entry."""
    label = optimum.chart.density.layout.entry_names()[index]
    return {problem.code for problem in optimum.problems if label in problem.parameters}


def entry_walks(optimum: Optimum, index: int) -> list[Walk]:
    """Downwards and upwards from the estimate."""
    chart, layout = optimum.chart, optimum.chart.density.layout
    name = next(name for name, span in layout.positions.items() if index in span)
    if layout.parameters[name].constraint is None:
        marked = layout.start.copy()
        marked[index] = math.nan
        profile = Profile(optimum, int(np.isnan(chart.coordinates(marked)).argmax()))
    else:
        profile = Profile(optimum, Entry(layout, index))
    step = profile.error if optimum.is_trusted[index] else 0.0
    step = step or 0.1 * (abs(profile.estimate) or abs(layout.start[index]) or 1.0)
    start, codes = layout.start[index], codes_naming(optimum, index)
    walks = []
    for side, limits in zip((-1, 1), entry_limits(layout), strict=True):
        limit, estimate = float(limits[index]), profile.estimate
        if math.isinf(limit):
            heads_there = "no_finite_mle" in codes and side * estimate > _NEAR_LIMIT * abs(start)
        else:
            size = max(abs(start - limit), abs(limit) if "no_finite_mle" in codes else 0.0)
            is_near = abs(estimate - limit) < _NEAR_LIMIT * size
            heads_there = is_near and bool(codes & {"no_finite_mle", "at_bound"})
        walks.append(Walk(profile, side, limit, step, heads_there))
    return walks
