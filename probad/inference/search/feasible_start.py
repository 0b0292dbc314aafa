"""Move a start at which the log-density or its derivatives are not finite."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterator

import numpy as np

from probad._typing import Array
from probad.errors import DataError, ProbadWarning
from probad.inference.diagnosis.explanations import describe_point
from probad.modeling.transforms.parameterization import Chart
from probad.optim.bounds import BoundsTransform

# Lengths of a move: in a logarithm as they are, and elsewhere as powers of e.
_LENGTHS = (0.1, 0.4, 1.0, 2.0, 4.0, 7.0, 11.0, 16.0, 23.0, 32.0, 46.0)
_MOST_SINGLE = 30  # coordinates that are moved one at a time
_RANDOM_MOVES = 8
_ROUNDS = 4


def why_not_at(chart: Chart, x: Array) -> str:
    """A start and what is wrong with it, to follow the word "from"."""
    theta = chart.theta(x)
    return f"{describe_point(chart.density.layout, theta)}: {chart.density.why_not_finite(theta)}"


def repaired_start(chart: Chart, is_usable: Callable[[Array], bool], task: str) -> Array:
    """For a start that is not usable. A user who gave it is warned. `task` leads the messages."""
    fault = f"{task} cannot start from {why_not_at(chart, chart.start)}."
    x = repaired(chart, chart.start, is_usable) if chart.start.size else None
    if x is None:
        raise DataError(
            f"{fault} No point nearby is better. Check the data, or give start or fixed values at "
            "which every row is possible and the density is smooth."
        )
    if chart.density.has_given_start:
        moved = describe_point(chart.density.layout, chart.theta(x))
        warnings.warn(f"{fault} It starts from {moved} instead.", ProbadWarning, stacklevel=5)
    return x


@np.errstate(all="ignore")
def repaired(chart: Chart, x: Array, is_usable: Callable[[Array], bool]) -> Array | None:
    """A usable point near x. Moves that leave fewer rows impossible are built upon."""
    transform, random = BoundsTransform(chart.lower, chart.upper), np.random.default_rng(0)
    is_logarithm = np.isfinite(chart.lower) | np.isfinite(chart.upper)
    u, fewest = transform.unconstrain(x), chart.density.nonfinite_rows(chart.theta(x))[1]
    for _ in range(_ROUNDS):
        centre = u
        for length in _LENGTHS:
            usable = []
            moves = _moves(centre, is_logarithm, length, random)
            trials = [(trial, transform.constrain(trial).theta) for trial in moves]
            trials = [(t, p) for t, p in trials if ((chart.lower < p) & (p < chart.upper)).all()]
            chart.foresee((point for _, point in trials), find_impossible=True)
            for trial, point in trials:
                if math.isfinite(value := chart.value(point)):
                    usable.append((value, point))
                elif 0 < (count := chart.density.nonfinite_rows(chart.theta(point))[1]) < fewest:
                    u, fewest = trial, count
            usable.sort(key=lambda each: -each[0])
            for _, point in usable[:3]:
                if is_usable(point):
                    return point
        if u is centre:
            break
    return None


def _moves(
    u: Array, is_logarithm: Array, length: float, random: np.random.Generator
) -> Iterator[Array]:
    steps = np.where(is_logarithm, length, np.where(u == 0, 1.0, np.abs(u)) * math.expm1(length))
    for index, side in itertools.product(range(min(u.size, _MOST_SINGLE)), (1, -1)):
        yield u + side * steps * (np.arange(u.size) == index)
    yield np.where(is_logarithm, u, u * math.exp(-length))  # towards no effect
    for _ in range(_RANDOM_MOVES):
        yield u + steps * random.uniform(-1, 1, u.size)
