"""What a minimiser is given at each point, and what it returns."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from probad._typing import Array
from probad.optim.status import Status


class Evaluation(NamedTuple):
    """A function and its derivatives at one point. `extra` is the caller's, and is passed back."""

    value: float
    gradient: Array
    hessian: Array
    extra: Any = None

    def is_finite(self) -> bool:
        return all_finite(self.value, self.gradient, self.hessian)


def all_finite(value: float, *derivatives: Array) -> bool:
    """Tell whether a value and all of its given derivatives are finite."""
    return math.isfinite(value) and all(np.isfinite(each).all() for each in derivatives)


class Solution(NamedTuple):
    """The end of a minimisation.

    Attributes:
        last: The best point's evaluation, if the method forms Hessians. On convergence `x` and
            `value` lie one Newton step beyond it, a step too short to change the Hessian.
        path: The accepted points, with their values.
        drift: The Newton step in those variables where it fails to shrink, as on the way to an
            infimum at infinity. Only the Hessian-free methods give it.
    """

    status: Status
    x: Array
    value: float
    last: Evaluation | None = None
    evaluations: int = 0
    path: Sequence[tuple[Array, float]] = ()
    drift: Array | None = None
