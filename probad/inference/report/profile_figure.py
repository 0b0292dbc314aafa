"""Compute and plot a profile likelihood."""

import math
import warnings
from typing import Any

import numpy as np

from probad._typing import Array
from probad.errors import ProbadError, ProbadWarning
from probad.inference.intervals.confint import normal_quantile
from probad.inference.intervals.entries import chosen_entries
from probad.inference.intervals.entry_profiles import codes_naming, entry_walks
from probad.inference.intervals.profile import Outcome
from probad.inference.intervals.profile_checks import has_top, wants_profile
from probad.inference.optimum import Optimum
from probad.inference.report.figures import new_figure, require_matplotlib
from probad.inference.report.text import percent
from probad.plotting.panels import draw_profile

_MARGIN = 0.6  # standard errors past its interval that a profile is drawn
_PLATEAU = 0.1  # in standard errors, below which the flat tail towards an infinite MLE is omitted
_MAX_EXTENT = 3.0  # of the outward search, on a side where the interval has no end


def profile_figure(optimum: Optimum, name: str, level: float) -> Any:
    density, z = optimum.model, normal_quantile(level)
    require_matplotlib()
    with warnings.catch_warnings(action="ignore", category=ProbadWarning):
        if not has_top(optimum):
            raise ProbadError("The fit found no maximum, so there is no profile. See its problems.")
    wider = min(math.erf((z + _MARGIN) / math.sqrt(2)), 1 - 1e-15)
    values, drops = profile_curve(optimum, name, wider)
    (index,) = chosen_entries(density.layout, name)
    error = math.nan
    if optimum.is_trusted[index]:
        error = float(np.linalg.norm(optimum.theta_cov_factor[index]))
    what = "log-posterior" if density.has_prior else "log-likelihood"
    figure, ((axes,),) = new_figure(f"Profile {what} of {density.name}", optimum.problems, 1, 1)
    label = f"{percent(level)} interval"
    draw_profile(axes, values, drops, optimum.theta[index], error, z**2 / 2, label)
    axes.set_xlabel(density.layout.entry_names()[index])
    return figure


@np.errstate(all="ignore")
def profile_curve(
    optimum: Optimum, entry: str, level: float = 0.99, points: int = 41
) -> tuple[Array, Array]:
    """Return increasing values of an entry, and the profile's drop from the maximum at each.

    They span the interval at `level`. Values at which the profile cannot be found are left out.
    """
    wants_profile(optimum, "profile")
    chosen = chosen_entries(optimum.chart.density.layout, entry)
    if len(chosen) != 1:
        raise ValueError(f"A profile is of one entry, but {entry} has {len(chosen)}: name one.")
    z, walks = normal_quantile(level), entry_walks(optimum, chosen[0])
    curve = {float(optimum.theta[chosen[0]]): 0.0}
    ends = [walk.end(z).value for walk in walks]
    spans = [
        (0.0, min(walk.inside[-1].at, _MAX_EXTENT if end == walk.limit else math.inf))
        for walk, end in zip(walks, ends, strict=True)
    ]
    is_at_infinity = "no_finite_mle" in codes_naming(optimum, chosen[0])
    if is_at_infinity and (ends[0] == walks[0].limit) != (ends[1] == walks[1].limit):
        back = int(ends[0] == walks[0].limit)
        del walks[back].inside[1:]
        walks[back].end(_PLATEAU)
        curve, walks, spans = {}, [walks[back]], [(walks[back].inside[-1].at, spans[back][1])]
    for walk, (first, last) in zip(walks, spans, strict=True):
        walk.inside[:] = [stop for stop in walk.inside if stop.at <= first]
        count = (points - len(spans) + 1) // len(spans) if last > first else 0
        for at in np.linspace(first, last, count + 1)[1:].tolist():
            if (stop := walk.visit(at)).point.outcome is Outcome.FOUND:
                walk.inside.append(stop)
                curve[walk.value(at)] = stop.point.drop
    values, drops = np.reshape(sorted(curve.items()), (-1, 2)).T
    return values, drops
