"""Why a result should not be trusted."""

from dataclasses import dataclass

import numpy as np

from probad.inference.covariance import principal_axes
from probad.modeling.chart import Chart
from probad.modeling.layout import Layout
from probad.modeling.names import entry_names, listing
from probad.optim.objective import Array, Status

# Relative curvature below which a direction is blamed for a fit that found no strict maximum.
_FLAT = 1e-10
# The share of such directions, in scaled coordinates, from which a parameter is named.
_SHARE = 1e-4

_CAUSES = {
    Status.FLAT: "the likelihood levels off without a peak. The best value of some parameter may "
    "be infinite, as with separated classes or a family's limiting form. Fix that parameter or "
    "simplify the model",
    Status.STALLED: "no step raises the likelihood, though it still has a slope. It may have a "
    "kink there, or rise to the edge of the support. Try another start, or bounds",
    Status.STEP_LIMIT: "the likelihood was still rising at the limit on steps, and may have no "
    "maximum. Try a closer start, or bounds",
}


@dataclass(frozen=True)
class Problem:
    """A reason for doubt: its kind, the entries that it concerns, and its cause and remedy."""

    code: str
    parameters: tuple[str, ...]
    message: str


def diagnose(status: Status, chart: Chart, x: Array, gradient: Array, hessian: Array) -> Problem:
    """Explain a search that ended at x without a strict maximum of the log-density."""
    layout = chart.density.layout
    names = np.array(layout.entry_names())
    if status in (Status.FLAT, Status.CONVERGED):
        pinned = tuple(names[chart.at_bound(x, gradient, hessian)].tolist())
        if pinned:
            return Problem(
                "at_bound",
                pinned,
                f"The likelihood is highest with {listing(pinned)} at a bound, where standard "
                "errors have no meaning. Widen the bound, or fix the value there to get errors "
                "for the other parameters.",
            )
        ridge = tuple(names[_on_ridge(chart, x, hessian)].tolist())
        if ridge:
            return Problem(
                "not_identified",
                ridge,
                f"The data do not determine {listing(ridge)}: the Hessian is singular, so other "
                "values fit as well and there are no standard errors. Fix or remove a redundant "
                "parameter, or try another start.",
            )
    return Problem(
        "not_converged",
        tuple(names[layout.varying()].tolist()),
        f"The fit did not converge. At {describe_point(layout, chart.theta(x))}, "
        f"{_CAUSES.get(status, _CAUSES[Status.FLAT])}.",
    )


def describe_point(layout: Layout, theta: Array) -> str:
    return listing(
        f"{entry} = {number:.6g}"
        for name, value in layout.values(theta).items()
        for entry, number in zip(entry_names(name, np.shape(value)), np.ravel(value), strict=True)
    )


def _on_ridge(chart: Chart, x: Array, hessian: Array) -> np.ndarray:
    """The entries of theta that move along the directions without curvature."""
    curvatures, axes, scale = principal_axes(hessian)
    flat = np.abs(curvatures) <= _FLAT * np.abs(curvatures).max()
    moves = np.abs(chart.tangents(x, axes / scale[:, None]))
    largest = moves.max(axis=1, keepdims=True)  # taken out, so that squares do not overflow
    squares = (moves / np.where(largest > 0, largest, 1.0)) ** 2
    return squares[:, flat].sum(axis=1) > _SHARE * squares.sum(axis=1)
