"""The search for a feasible start, near one where the log-density or a derivative is not finite."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterator

import numpy as np

from probad._typing import Array, Mask
from probad.engine.runtime.solver_failures import FailureWatch
from probad.errors import DataError, ProbadWarning
from probad.inference.search.covariance import is_extreme
from probad.modeling.objective import Objective

# Lengths of a move: steps in u for a bounded coordinate, and logs of a factor for any other.
_LENGTHS = (0.1, 0.4, 1.0, 2.0, 4.0, 7.0, 11.0, 16.0, 23.0, 32.0, 46.0)
_MOST_SINGLE = 30  # coordinates that are moved one at a time
_RANDOM_MOVES = 8
_ROUNDS = 4


def cannot_start(objective: Objective, task: str) -> str:
    """Return the sentence that says what is wrong with the start. `task` is its subject."""
    point = objective.layout.describe(objective.theta(objective.start))
    watch = FailureWatch()
    cause = objective.why_not_finite(objective.start)
    reasons = watch.reasons()
    return f"{task} cannot start from {point}: {cause}{f', because {reasons}' * bool(reasons)}."


def repaired_start(objective: Objective, is_usable: Callable[[Array], bool], task: str) -> Array:
    """Replace a start that is not usable, and warn a user who gave it. Raises `DataError`."""
    complaint = cannot_start(objective, task)
    x = feasible_point(objective, objective.start, is_usable) if objective.start.size else None
    if x is None and is_extreme(objective.layout.start).any():
        raise DataError(
            f"{complaint} The units are too extreme for a float to hold the derivatives. Rescale "
            "the data, so that the parameters would be nearer to 1."
        )
    if x is None:
        raise DataError(
            f"{complaint} No point nearby is better. Check the data, or give start or fixed values "
            "at which every row is possible and the density is smooth."
        )
    if objective.has_given_start:
        moved = objective.layout.describe(objective.theta(x))
        warnings.warn(f"{complaint} It starts from {moved} instead.", ProbadWarning, stacklevel=5)
    return x


@np.errstate(all="ignore")
def feasible_point(
    objective: Objective, x: Array, is_usable: Callable[[Array], bool]
) -> Array | None:
    """Find a usable point near x by pattern search, led by the number of non-finite rows."""
    lower, upper = objective.lower, objective.upper
    transform, random = objective.transform, np.random.default_rng(0)
    u, fewest = transform.unconstrain(x), objective.nonfinite_rows(x)[1]
    for _ in range(_ROUNDS):
        centre = u
        for length in _LENGTHS:
            finite = []
            moves = _moves(centre, transform.is_bounded, length, random)
            trials = [(trial, transform.constrain(trial).value) for trial in moves]
            trials = [(t, p) for t, p in trials if ((lower < p) & (p < upper)).all()]
            values = objective.evaluate_batch((point for _, point in trials), find_nonfinite=True)
            for (trial, point), value in zip(trials, values, strict=True):
                if math.isfinite(value):
                    finite.append((value, point))
                elif 0 < (count := objective.nonfinite_rows(point)[1]) < fewest:
                    u, fewest = trial, count
            finite.sort(key=lambda each: -each[0])
            for _, point in finite[:3]:
                if is_usable(point):
                    return point
        if u is centre:
            break
    return None


def _moves(
    u: Array, is_bounded: Mask, length: float, random: np.random.Generator
) -> Iterator[Array]:
    """Yield trial points: one coordinate moved, all coefficients shrunk, and random moves."""
    steps = np.where(is_bounded, length, np.where(u == 0, 1.0, np.abs(u)) * math.expm1(length))
    for index, side in itertools.product(range(min(u.size, _MOST_SINGLE)), (1, -1)):
        yield u + side * steps * (np.arange(u.size) == index)
    yield np.where(is_bounded, u, u * math.exp(-length))
    for _ in range(_RANDOM_MOVES):
        yield u + steps * random.uniform(-1, 1, u.size)
