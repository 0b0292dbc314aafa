"""Confidence intervals for the entries of a fit's parameters."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from probad._typing import Array
from probad.inference.intervals.entries import chosen_entries, entry_bounds
from probad.inference.intervals.entry_profiles import endpoint_searches
from probad.inference.intervals.options import has_profile, normal_quantile, profiled, reported
from probad.inference.optimum import PointEstimate
from probad.modeling.layout import Layout
from probad.optim.bounds import BoundsTransform

if TYPE_CHECKING:
    import pandas as pd


def conf_int(
    estimate: PointEstimate, names: str | Iterable[str] | None, level: float, method: str
) -> "pd.DataFrame":
    """Return the table of `FitResult.conf_int`."""
    import pandas as pd

    layout, z = estimate.layout, normal_quantile(level)
    chosen, labels = chosen_entries(layout, names), layout.entry_names()
    ends = np.full((len(chosen), 2), math.nan)
    if (optimum := profiled(estimate, method)) is None:
        errors = np.linalg.norm(estimate.theta_cov_factor, axis=1)
        errors[~estimate.is_trusted] = math.nan
        ends = _wald_intervals(layout, estimate.theta, errors, z)[chosen]
    elif has_profile(optimum):
        for row, index in enumerate(chosen):
            found = [search.solve(z) for search in endpoint_searches(optimum, index)]
            ends[row] = reported(found, labels[index])
    rows = pd.Index([labels[index] for index in chosen], name="parameter")
    return pd.DataFrame(ends, index=rows, columns=["lower", "upper"])


@np.errstate(all="ignore")
def _wald_intervals(layout: Layout, theta: Array, errors: Array, z: float) -> Array:
    """Return a row for each entry: z standard errors to each side, on its unconstrained scale."""
    lower, upper = entry_bounds(layout)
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
