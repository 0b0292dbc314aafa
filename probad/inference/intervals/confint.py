"""Confidence intervals for the entries of a fit's parameters."""

import math
import numbers
import statistics
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from probad._typing import Array
from probad.inference.intervals.entries import chosen_entries, entry_limits
from probad.inference.intervals.entry_profiles import entry_walks
from probad.inference.intervals.profile_checks import has_top, reported, wants_profile
from probad.inference.io.metadata import SavedOptimum
from probad.inference.optimum import Optimum
from probad.modeling.layout import Layout
from probad.optim.bounds import BoundsTransform

if TYPE_CHECKING:
    import pandas as pd


def conf_int(
    optimum: Optimum | SavedOptimum, names: str | Iterable[str] | None, level: float, method: str
) -> "pd.DataFrame":
    import pandas as pd

    layout, z = optimum.model.layout, normal_quantile(level)
    chosen, labels = chosen_entries(layout, names), layout.entry_names()
    ends = np.full((len(chosen), 2), math.nan)
    if not wants_profile(optimum, method):
        errors = np.linalg.norm(optimum.theta_cov_factor, axis=1)
        errors[~optimum.is_trusted] = math.nan
        ends = wald_ends(layout, optimum.theta, errors, z)[chosen]
    elif has_top(optimum):
        for row, index in enumerate(chosen):
            found = [walk.end(z) for walk in entry_walks(optimum, index)]
            ends[row] = reported(found, labels[index])
    rows = pd.Index([labels[index] for index in chosen], name="parameter")
    return pd.DataFrame(ends, index=rows, columns=["lower", "upper"])


def normal_quantile(level: float) -> float:
    """How many standard errors a two-sided interval reaches to each side."""
    if not isinstance(level, numbers.Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must be a number between 0 and 1, such as 0.95, not {level!r}.")
    return -statistics.NormalDist().inv_cdf((1 - level) / 2)


@np.errstate(all="ignore")
def wald_ends(layout: Layout, theta: Array, errors: Array, z: float) -> Array:
    """A row for each entry: z errors to each side, on the scale that removes its own limits."""
    lower, upper = entry_limits(layout)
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
