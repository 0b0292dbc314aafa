"""Starting points scattered around the end of a first search, for `fit(starts=count)`."""

import math
from collections.abc import Iterator

import numpy as np

from probad._typing import Array
from probad.inference.search.maximizer import SearchResult
from probad.inference.search.refusals import unless_refused
from probad.modeling.objective import Objective

_REACH = 3.0  # to each side, in units of a coordinate's spread
_SHRINKS = (1.0, 0.25, 0.05, 1e-2, 1e-3, 1e-4, 1e-6)  # of a move that ends at an impossible point


def random_starts(objective: Objective, first: SearchResult, count: int) -> Iterator[Array]:
    """Yield up to `count` points at which the value is finite. They are the same in every run."""
    centre, moves = _latin_hypercube(objective, first, count)
    for move in moves:
        for shrink in _SHRINKS:
            with np.errstate(all="ignore"):
                x = objective.transform.constrain(centre + shrink * move).value
            if _is_feasible(objective, x):
                yield x
                break


@np.errstate(all="ignore")
def _latin_hypercube(objective: Objective, first: SearchResult, count: int) -> tuple[Array, Array]:
    """Return a centre in the unconstrained u, and a row for each move from it."""
    transform, random = objective.transform, np.random.default_rng(0)
    start = centre = transform.unconstrain(objective.start)
    errors = np.zeros(start.size)
    if first.cov_factor is not None and not first.faults:
        centre = transform.unconstrain(first.x)
        derivative = np.abs(transform.constrain(centre).derivative)
        errors = np.linalg.norm(first.cov_factor, axis=1) / derivative
    strata = random.permuted(np.tile(np.arange(count)[:, None], start.size), axis=0)
    fractions = (strata + random.uniform(size=strata.shape)) / count

    # Peaks may be as far apart as the estimates are large, or only as far as the data are spread,
    # which is the error from one row. The points take the two, and their geometric mean, in turn.
    sizes = np.where(transform.is_bounded, 1.0, np.abs([start, centre]).max(axis=0).clip(1))
    of_one_row = np.where(errors > 0, errors * math.sqrt(objective.n_rows), sizes)
    of_one_row = np.where(transform.is_bounded, sizes, of_one_row)
    powers = np.resize([1.0, 0.0, 0.5], count)[:, None]
    moves = _REACH * (2 * fractions - 1) * sizes**powers * of_one_row ** (1 - powers)
    is_interval = np.isfinite(objective.upper - objective.lower)  # which they cover evenly
    return centre, np.where(is_interval, np.log(fractions / (1 - fractions)) - centre, moves)


def _is_feasible(objective: Objective, x: Array) -> bool:
    if ((objective.lower < x) & (x < objective.upper)).all():
        with unless_refused():
            return math.isfinite(objective.comparable_value(x))
    return False
