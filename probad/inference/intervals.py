"""Confidence intervals for the entries of a fit's parameters."""

import math
import numbers
import statistics
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from probad.errors import ProbadWarning
from probad.inference.ascent import Climber
from probad.inference.optimum import Optimum
from probad.inference.outline import require_density
from probad.inference.profile import Outcome, Profile
from probad.inference.profile_ends import End, Walk
from probad.inference.quantities import Entry
from probad.inference.sandwich import RobustOptimum
from probad.inference.verdict import Fault, examine
from probad.modeling.constraints import CHOLESKY_CORR
from probad.modeling.layout import Layout
from probad.modeling.names import entry_names, listing, suggestion
from probad.modeling.transforms import BoundsTransform
from probad.optim.objective import Array, Status

if TYPE_CHECKING:
    import pandas as pd

_NEAR_LIMIT = 1e-4  # of the start's distance from it
_PLATEAU = 0.1  # in standard errors, below which a curve leaves out a runaway's long plateau
_CURVE_REACH = 3.0  # of a walk, on a side where the profile has no end


def conf_int(
    optimum: Optimum, names: str | Iterable[str] | None, level: float, method: str
) -> "pd.DataFrame":
    import pandas as pd

    layout, z = optimum.chart.density.layout, normal_quantile(level)
    chosen, labels = chosen_entries(layout, names), layout.entry_names()
    ends = np.full((len(chosen), 2), math.nan)
    if not wants_profile(method, optimum):
        errors = np.linalg.norm(optimum.chart.tangents(optimum.x, optimum.root), axis=1)
        errors[~optimum.is_trusted] = math.nan
        ends = wald_ends(layout, optimum.theta, errors, z)[chosen]
    elif has_top(optimum):
        for row, index in enumerate(chosen):
            found = [walk.end(z) for walk in _entry_walks(optimum, index)]
            ends[row] = reported(found, labels[index])
    rows = pd.Index([labels[index] for index in chosen], name="parameter")
    return pd.DataFrame(ends, index=rows, columns=["lower", "upper"])


@np.errstate(all="ignore")
def profile_curve(
    optimum: Optimum, entry: str, level: float = 0.99, points: int = 41
) -> tuple[Array, Array]:
    """Rising values of an entry, and how far the profile is below the maximum at each.

    They span the interval at `level`. Values at which the profile cannot be found are left out.
    """
    wants_profile("profile", optimum)
    chosen = chosen_entries(optimum.chart.density.layout, entry)
    if len(chosen) != 1:
        raise ValueError(f"A profile is of one entry, but {entry} has {len(chosen)}: name one.")
    z, walks = normal_quantile(level), _entry_walks(optimum, chosen[0])
    curve = {float(optimum.theta[chosen[0]]): 0.0}
    ends = [walk.end(z).value for walk in walks]
    spans = [
        (0.0, min(walk.inside[-1].at, _CURVE_REACH if end == walk.limit else math.inf))
        for walk, end in zip(walks, ends, strict=True)
    ]
    is_runaway = "no_finite_mle" in _codes(optimum, chosen[0])
    if is_runaway and (ends[0] == walks[0].limit) != (ends[1] == walks[1].limit):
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


def normal_quantile(level: float) -> float:
    """How many standard errors a two-sided interval reaches to each side."""
    if not isinstance(level, numbers.Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must be a number between 0 and 1, such as 0.95, not {level!r}.")
    return -statistics.NormalDist().inv_cdf((1 - level) / 2)


def wants_profile(method: str, optimum: Optimum) -> bool:
    """Read the `method` option."""
    if method not in ("wald", "profile"):
        raise ValueError(f"method must be 'wald' or 'profile', not {method!r}.")
    if method == "wald":
        return False
    if require_density(optimum.chart.density, "A profile").weight_kind == "sampling":
        raise ValueError(
            "With sampling weights the likelihood's drop has no chi-squared distribution, so there "
            "is no profile interval. Use method='wald', which has the sandwich errors."
        )
    if isinstance(optimum, RobustOptimum):
        message = (
            "A profile assumes that the model is right, so it ignores cov='sandwich'. Use "
            "method='wald' for an interval that allows for a wrong model."
        )
        warnings.warn(message, ProbadWarning, stacklevel=4)
    return True


def has_top(optimum: Optimum) -> bool:
    """Whether the fit reached a height that a profile can drop from. If not, it warns."""
    codes = {problem.code for problem in optimum.problems}
    if "unbounded" not in codes:
        if "not_converged" not in codes:
            return True
        climber = Climber(optimum.chart)  # a peak at a kink will do
        ascent = climber.ascend(optimum.x)
        if ascent.status is not Status.BAD_START:
            again = examine(climber, ascent)
            is_top = not again.faults.keys() & {Fault.UNFINISHED, Fault.UNBOUNDED}
            if is_top and again.ascent.value < optimum.logp + 1e-5:
                return True
    message = "The fit found no maximum, so it has no profile intervals. See its problems."
    warnings.warn(message, ProbadWarning, stacklevel=4)
    return False


def reported(ends: list[End], name: str) -> list[float]:
    """The values of the ends, with a warning for each that is in doubt."""
    for end in ends:
        if end.doubt:
            warnings.warn(f"The profile of {name} {end.doubt}.", ProbadWarning, stacklevel=4)
    return [end.value for end in ends]


def chosen_entries(layout: Layout, names: str | Iterable[str] | None) -> list[int]:
    """Places in theta, in the order asked for. A whole parameter gives the entries that vary."""
    varying = layout.varying()
    if names is None:
        return np.flatnonzero(varying).tolist()
    places = {entry: [index] for index, entry in enumerate(layout.entry_names())}
    places |= {name: list(span) for name, span in layout.positions.items()}
    fixed = [slot for slot in layout.slots.values() if slot.is_fixed]
    places |= {e: [] for s in fixed for e in (s.name, *entry_names(s.name, s.value.shape))}
    chosen = []
    for name in names if isinstance(names, Iterable) and not isinstance(names, str) else [names]:
        found = places.get(name.replace(" ", "")) if isinstance(name, str) else None
        if found is None:
            known = listing(layout.entry_names())
            raise ValueError(
                f"{name!r} is not among the fitted parameters: {known}.{suggestion(name, places)}"
            )
        if not varying[found].any():
            raise ValueError(f"{name} is fixed, so it has no interval.")
        chosen += [index for index in found if varying[index]]
    return chosen


@np.errstate(all="ignore")
def wald_ends(layout: Layout, theta: Array, errors: Array, z: float) -> Array:
    """A row for each entry: z errors to each side, on the scale that removes its own limits."""
    lower, upper = _entry_limits(layout)
    # A limit within one error would throw the far end out by powers of ten, so for that end it
    # counts as one error away.
    scales = {
        -1: BoundsTransform(lower, np.fmax(upper, theta + errors)),
        1: BoundsTransform(np.fmin(lower, theta - errors), upper),
    }
    ends = []
    for side, transform in scales.items():
        u = transform.unconstrain(theta)
        slope = transform.constrain(u).scale(np.ones(u.size))
        end = transform.constrain(u + side * z * errors / slope).theta
        ends.append(np.where((errors >= 0) & (errors * slope == 0), theta, end))
    return np.column_stack(ends)


def _entry_limits(layout: Layout) -> tuple[Array, Array]:
    """The range of each entry taken alone."""
    lower = layout.lower.copy()
    for name, span in layout.positions.items():
        if (slot := layout.slots[name]).constraint is CHOLESKY_CORR:
            is_diagonal = np.broadcast_to(np.eye(slot.value.shape[-1]), slot.value.shape)
            lower[np.array(span)[is_diagonal.ravel() == 1]] = 0.0
    return lower, layout.upper


def _codes(optimum: Optimum, index: int) -> set[str]:
    """Those of the problems that name an entry."""
    label = optimum.chart.density.layout.entry_names()[index]
    return {problem.code for problem in optimum.problems if label in problem.parameters}


def _entry_walks(optimum: Optimum, index: int) -> list[Walk]:
    """Downwards and upwards from the estimate."""
    chart, layout = optimum.chart, optimum.chart.density.layout
    name = next(name for name, span in layout.positions.items() if index in span)
    if layout.slots[name].constraint is None:
        marked = layout.start.copy()
        marked[index] = math.nan
        profile = Profile(optimum, int(np.isnan(chart.coordinates(marked)).argmax()))
    else:
        profile = Profile(optimum, Entry(layout, index))
    step = profile.error if optimum.is_trusted[index] else 0.0
    step = step or 0.1 * (abs(profile.estimate) or abs(layout.start[index]) or 1.0)
    start, codes = layout.start[index], _codes(optimum, index)
    walks = []
    for side, limits in zip((-1, 1), _entry_limits(layout), strict=True):
        limit, estimate = float(limits[index]), profile.estimate
        if math.isinf(limit):
            heads_there = "no_finite_mle" in codes and side * estimate > _NEAR_LIMIT * abs(start)
        else:
            size = max(abs(start - limit), abs(limit) if "no_finite_mle" in codes else 0.0)
            is_near = abs(estimate - limit) < _NEAR_LIMIT * size
            heads_there = is_near and bool(codes & {"no_finite_mle", "at_bound"})
        walks.append(Walk(profile, side, limit, step, heads_there))
    return walks
