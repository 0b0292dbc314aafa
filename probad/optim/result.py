"""What an optimiser is given, and what it gives back."""

import enum
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from probad._typing import Array


class Evaluation(NamedTuple):
    """An objective at one point. `extra` is the caller's own, and comes back untouched."""

    value: float
    gradient: Array
    hessian: Array
    extra: Any = None

    def is_finite(self) -> bool:
        return bool(
            math.isfinite(self.value)
            and np.isfinite(self.gradient).all()
            and np.isfinite(self.hessian).all()
        )


Objective = Callable[[Array], Evaluation]


class Status(enum.Enum):
    """Why a search ended. Only `CONVERGED` vouches for a strict local minimum."""

    CONVERGED = enum.auto()
    BAD_START = enum.auto()  # the value or a derivative is not finite at the start
    FLAT = enum.auto()  # nothing is left to gain, yet there is no strict minimum here
    STALLED = enum.auto()  # the derivatives promise a gain that no step delivers
    STEP_LIMIT = enum.auto()


class Solution(NamedTuple):
    """The end of a search.

    `last` is the best point's evaluation. On convergence `x` and `value` lie one Newton step
    beyond it, a step too short to change the Hessian.
    """

    status: Status
    x: Array
    value: float
    last: Evaluation
    evaluations: int
    path: list[tuple[Array, float]]  # the points that were accepted, with their values
