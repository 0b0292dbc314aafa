"""The test for a function that was written to be minimised."""

import numpy as np

from probad._typing import Array
from probad.inference.search.maximizer import PROFILE_EVALUATIONS, Maximizer, SearchResult
from probad.inference.search.refusals import unless_refused
from probad.modeling.objective import Objective
from probad.optim.status import Status

_RUNAWAY = {Status.UNBOUNDED, Status.NOT_CONVERGED, Status.AT_BOUND, Status.NO_FINITE_MLE}
_MOST_COORDINATES = 100


class _Negated(Objective):
    """Minus an objective."""

    def __init__(self, inner: Objective) -> None:
        super().__init__(inner.name, inner.layout)
        self._inner, self.start, self.lower, self.upper = (
            inner,
            inner.start,
            inner.lower,
            inner.upper,
        )

    def hessian(self, x: Array) -> tuple[float, Array, Array]:
        value, gradient, hessian = self._inner.dense_hessian(x)
        return -value, -gradient, -hessian


def minimum_instead(objective: Objective, result: SearchResult) -> Array | None:
    """Return a strict minimum of a user's function, if the search for a maximum ran away."""
    is_regular_in_part = result.cov_factor is not None and np.any(result.cov_factor)
    has_run_away = not _RUNAWAY.isdisjoint(result.faults) and not is_regular_in_part
    if not has_run_away or objective.family_parameters or result.x.size > _MOST_COORDINATES:
        return None
    with unless_refused():
        found = Maximizer(_Negated(objective)).maximize(
            objective.start, None, PROFILE_EVALUATIONS, 2.0
        )
        return None if found.cov_factor is None else found.x
    return None
