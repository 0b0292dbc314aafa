"""The figure of a regression: its quantile residuals."""

from typing import Any

import numpy as np

from probad._typing import Array
from probad.inference.intervals.options import normal_quantile
from probad.inference.marginal.joint_estimate import JointEstimate
from probad.inference.optional_imports import require_matplotlib
from probad.inference.prediction.responses import quantile_residuals, response_rows
from probad.inference.report.text import percent
from probad.modeling.density import Density
from probad.plotting import panels, residuals

_MOST_REPEATS = 100_000  # of rows, by their weights
_SEED = 0  # so that the figure is the same each time


def residual_figure(density: Density, joint: JointEstimate, level: float, ax: Any) -> Any:
    """Return the figure of `FitResult.plot` for a regression."""
    assert density.regression is not None
    normal_quantile(level)
    rows, main = response_rows(density), density.regression.state.specification.main
    require_matplotlib()
    if rows.model.weights is not None:
        rows = rows[_by_weight(rows.model.weights, density.nobs or 0)]
    x = rows.model.linear(main, density.layout.values(joint.theta))
    y = quantile_residuals(density, joint.theta, rows, _SEED)
    is_shown = np.isfinite(x) & np.isfinite(y)

    title, codes = f"Residuals of {density.name}", [p.code for p in joint.estimate.problems]
    title += ", given the effects' modes" if density.latents else ""
    if hidden := np.count_nonzero(~is_shown):
        title += f", without {hidden:,} not finite"
    figure, ((left, *right),) = panels.new_figure(title, codes, 1, 2, ax=ax)
    link = rows.model.links[main].name
    name = f"linear predictor of {main}" + f" ({link} link)" * (link != "identity")
    residuals.draw_against_predictor(left, x[is_shown], y[is_shown], name)
    band_level = None if density.weight_kind == "sampling" else level
    for axes in right:
        label = f"{percent(level)} range under the fit"
        residuals.draw_normal_quantiles(axes, y[is_shown], band_level, label)
    return figure


def _by_weight(weights: Array, nobs: float) -> Any:
    """Return the positions of rows, each about as often as the observations that it stands for."""
    count = max(int(np.count_nonzero(weights)), min(round(nobs), _MOST_REPEATS))
    totals = np.cumsum(weights)
    return np.searchsorted(totals, (np.arange(count) + 0.5) * (totals[-1] / count))
