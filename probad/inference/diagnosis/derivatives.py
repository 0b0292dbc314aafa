"""The self-check of a search's result, and a new search if a special value has trapped it.

A branch such as `if shape == 0` loses the derivative in `shape` there, and 0 is the usual start.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from probad._typing import Array, Mask
from probad.engine.selfcheck import WrongDerivativeError
from probad.inference.search.maximizer import SearchResult
from probad.modeling.objective import Objective
from probad.optim.status import Status

# The faults whose entries cannot be moved both ways, or lie where the value has few digits left.
_HELD = (Status.AT_BOUND, Status.SUPPORT_BOUNDARY, Status.NO_FINITE_MLE)
# Those that a wrong derivative could cause, and that the check at the result may not see through.
_INCONCLUSIVE = {Status.NO_FINITE_MLE, Status.UNBOUNDED, Status.NOT_CONVERGED}
_NUDGES = (0.013, -0.013, 1.3e-4, -1.3e-4)  # relative; the first feasible one is taken
_SAME_VALUE = 1e-6


def with_checked_derivatives(
    objective: Objective, result: SearchResult, search: Callable[[Array], SearchResult | None]
) -> SearchResult:
    """Return a result at which no derivative is in doubt, or else one with that fault.

    `search` gives the diagnosed result from a start, or None if the start is infeasible.
    """
    doubt = _doubt(objective, result)
    if doubt is not None:
        point, first = result.x, doubt
    elif result.faults and (at_start := objective.self_check(objective.start)):
        point, first = objective.start, at_start
    else:
        return result
    for nudge in _NUDGES:
        start = _nudged(objective, point, first.entries, nudge)
        if (other := search(start)) is None:
            continue
        other_doubt = _doubt(objective, other)
        if other_doubt is None and other.faults.keys() & _INCONCLUSIVE:
            other_doubt = objective.self_check(start)
        # With fewer doubts or faults a result is better, unless it is clearly lower.
        is_sounder = (bool(other_doubt), len(other.faults)) < (bool(doubt), len(result.faults))
        if other.value - result.value > (-_SAME_VALUE if is_sounder else _SAME_VALUE):
            result, doubt = other, other_doubt
        elif result.faults.keys() & _INCONCLUSIVE:
            doubt = doubt or other_doubt
        break
    if doubt is None:
        return result
    faults = {Status.DOUBTFUL_DERIVATIVE: doubt.entries}  # any other diagnosis relied on it
    return replace(result, cov_factor=None, faults=faults, evidence=doubt.explanation)


def _doubt(objective: Objective, result: SearchResult) -> WrongDerivativeError | None:
    if result.faults.keys() & {Status.UNBOUNDED, Status.ROUNDS_TO_ZERO}:
        return None
    held = [result.faults[fault] for fault in _HELD if fault in result.faults]
    return objective.self_check(result.x, np.logical_or.reduce(held) if held else None)


@np.errstate(all="ignore")
def _nudged(objective: Objective, x: Array, entries: Mask, nudge: float) -> Array:
    """Move the parameters that have an entry in doubt, each coordinate by a different amount."""
    layout, transform, moves = objective.layout, objective.transform, np.zeros(x.size)
    for name, span in layout.coordinate_spans().items():
        moves[span] = nudge * entries[layout.positions[name]].any()
    u = transform.unconstrain(objective.off_bounds(x, objective.start))
    moves *= np.linspace(1, 2, x.size) * np.maximum(np.abs(u), 1.0)
    return transform.constrain(u + moves).value
