"""Climb a log-density that has too many parameters for Newton's method to be quick."""

import numpy as np

from probad._typing import Array
from probad.inference.diagnosis.diagnose import Fault, Verdict
from probad.inference.search.maximizer import Ascent, Climber
from probad.optim.bounds import BoundsTransform
from probad.optim.hessian_free import approach
from probad.optim.result import Status

MOST_DENSE = 2500  # parameters, beyond which no Hessian or covariance is formed
_NO_HESSIAN = np.zeros((0, 0))


def too_many(size: int) -> str:
    return (
        f"There are {size:,} free parameters, and a dense Hessian or covariance is formed for at "
        f"most {MOST_DENSE:,}, since its cost grows with the cube of their number."
    )


def climb_without_hessian(climber: Climber, start: Array, method: str) -> Verdict:
    """The verdict has no covariance, and cannot tell a ridge from a peak."""
    chart = climber.chart
    transform = BoundsTransform(chart.lower, chart.upper)

    def function(u: Array) -> tuple[float, Array]:
        point = transform.constrain(u)
        value, gradient = chart.gradient(point.theta)
        if climber.watch:
            climber.watch(point.theta, value)
        return -value, -point.scale(gradient)

    def product(u: Array, direction: Array) -> Array:
        point = transform.constrain(u)
        gradient, change = chart.hvp(point.theta, point.scale(direction))
        return -point.scale(change) - point.bend(gradient) * direction

    found = approach(function, product, transform.unconstrain(start), method)
    end = transform.constrain(found.x)
    x, status = end.theta, Status.CONVERGED if found.is_stationary else Status.STALLED
    ascent = Ascent(status, x, -found.value, chart.gradient(x)[1], _NO_HESSIAN, None, [])
    layout = chart.density.layout
    if not found.is_stationary:
        return Verdict(ascent, {Fault.UNFINISHED: layout.varying()})
    heading = chart.tangents(x, end.scale(found.drift)[:, None])[:, 0]
    is_moving = np.abs(heading) > 1e-6 * np.abs(chart.theta(x))
    has_limit = np.isfinite(np.where(heading < 0, layout.lower, layout.upper))
    faults = {
        Fault.BOUND: (is_moving & has_limit) | chart.at_edge(x, found.drift),
        Fault.RUNAWAY: is_moving & ~has_limit,
    }
    return Verdict(ascent, {fault: mask for fault, mask in faults.items() if mask.any()}, heading)
