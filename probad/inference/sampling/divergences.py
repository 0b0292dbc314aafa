"""The report of divergent transitions: where they cluster, and what remedy the draws suggest."""

import itertools
import math
import statistics
from collections.abc import Iterator

import numpy as np

from probad._typing import Array, Mask
from probad.data.names import listing
from probad.inference.problems import Problem
from probad.inference.report.text import counted
from probad.inference.sampling.funnels import funnel_remedy
from probad.inference.search.refusals import unless_refused
from probad.modeling.density import Density
from probad.modeling.transforms.unconstrained import Unconstrained

_MAX_NAMED = 5
_SCALE_DRAWS, _TRIALS = 50, 40  # for the search for an edge


def divergences(
    objective: Unconstrained, density: Density, theta: Array, diverging: Mask, target_accept: float
) -> Iterator[Problem]:
    """Yield the problem `divergences`, if there are any."""
    if not (count := int(diverging.sum())):
        return
    theta, diverging = theta.reshape(diverging.size, -1), diverging.ravel()
    indexes, draws = objective.layout.reported_part(theta)
    names = [
        *itertools.compress(objective.layout.entry_names(display=True), objective.layout.reported())
    ]
    z = np.array([_rank_z_score(values, diverging) for values in draws.T])
    # Beyond what chance would give the most extreme of so many entries.
    threshold = math.sqrt(2 * math.log(len(names)) + 4)
    chosen = [k for k in np.argsort(-np.abs(z))[:_MAX_NAMED] if abs(z[k]) > threshold]
    regions = [
        f"{names[k]} is {'high' if z[k] > 0 else 'low'} (near {np.median(draws[diverging, k]):.3g})"
        for k in chosen
    ]
    where = f"They cluster where {listing(regions)}" if chosen else "No one parameter stands out"
    remedies = [*filter(None, (funnel_remedy(draws, names, k, z[k] > 0, density) for k in chosen))][
        :1
    ]
    if _is_near_edge(objective, theta, diverging):
        remedies = ["The log-density is -inf or NaN close by: declare that edge as a bound."]
    elif higher := next((each for each in (0.95, 0.99, 0.999) if each > target_accept), None):
        remedies.append(f"Try target_accept={higher}, for smaller steps.")
    elif not remedies:
        remedies = ["The steps are already small, so try tighter priors or other parameters."]
    yield Problem(
        "divergences",
        tuple(indexes[k] for k in chosen),
        f"{count:,} of {counted(diverging.size, 'transition')} diverged, so the draws may miss "
        f"part of the posterior. {where}. {' '.join(remedies)}",
    )


def _rank_z_score(values: Array, diverging: Mask) -> float:
    """Return the mean normal score of the divergent draws, in standard errors.

    Unlike plain ranks, those let one or two divergences far in a tail stand out.
    """
    ordered, chosen = np.sort(values), values[diverging]
    ranks = (ordered.searchsorted(chosen, "left") + ordered.searchsorted(chosen, "right")) / 2
    scores = map(statistics.NormalDist().inv_cdf, (ranks / values.size).tolist())
    return sum(scores) / math.sqrt(chosen.size)


def _is_near_edge(objective: Unconstrained, theta: Array, diverging: Mask) -> bool:
    """Tell whether the log-density fails within a deviation or so of the divergent draws."""
    random = np.random.default_rng(0)
    points = [objective.coordinates(each) for each in random.choice(theta, _SCALE_DRAWS)]
    with np.errstate(over="ignore"):  # an improper posterior's draws may be huge
        scale = np.std(points, axis=0)
    with unless_refused():
        for draw in random.choice(theta[diverging], _TRIALS):
            u = objective.coordinates(draw) + scale * random.uniform(-1, 1, scale.size)
            x = objective.to_inner(u)  # which may underflow to a bound
            is_inside = ((objective.inner.lower < x) & (x < objective.inner.upper)).all()
            if is_inside and not math.isfinite(objective.value(u)):
                return True
        return False
    return True  # the user's function refused a point
