"""The test for a second peak that is high enough to make the first one's intervals misleading."""

from collections.abc import Iterable

import numpy as np

from probad._typing import Array
from probad.data.names import listing
from probad.inference.problems import Problem
from probad.inference.search.maximizer import SearchResult
from probad.modeling.objective import Objective

_RIVAL_DROP = 2.0  # a peak this near in height is in a 95% likelihood interval
_RIVAL_LOG_MASS = 3.0  # and one this near in log mass has about 5% of a posterior
_APART, _SAME_MODEL = 2.0, 1.0  # in standard errors
_SAME_VALUE = 1e-6


@np.errstate(all="ignore")
def rival_peaks(
    objective: Objective, best: SearchResult, others: Iterable[SearchResult], is_posterior: bool
) -> list[SearchResult]:
    """Return the other maxima that rival the best, the highest first.

    If `is_posterior`, the objective is a proper density, and the mass under each peak counts too.
    """
    rivals = []
    for other in sorted(others, key=lambda each: -each.value):
        if other is best or best.cov_factor is None or other.cov_factor is None or other.faults:
            continue
        drop = best.value - other.value
        is_rival = drop < _RIVAL_DROP
        if is_posterior and not best.faults:
            log_ratio = _log_width(best.cov_factor) - _log_width(other.cov_factor)
            is_rival = drop + log_ratio < _RIVAL_LOG_MASS
        is_rival = is_rival and bool(_entries_apart(objective, best, other))
        if is_rival and (is_posterior or not _is_copy(objective, best, other)):
            rivals.append(other)
    return rivals


def multimodality(objective: Objective, best: SearchResult, rival: SearchResult) -> Problem:
    """Return the problem `multimodal`."""
    entries, theta = _entries_apart(objective, best, rival), objective.theta(rival.x)
    names = objective.layout.entry_names(display=True)
    message = (
        f"There is another peak, at {listing([f'{names[i]} = {theta[i]:.6g}' for i in entries])}, "
        f"whose log-density is lower by only {max(best.value - rival.value, 0.0):.3g}. The "
        "estimates and their errors describe the highest peak that was found, so they understate "
        "the uncertainty, and a higher one may exist. Choose between the peaks with bounds or a "
        "prior, or report each."
    )
    return Problem("multimodal", objective.layout.names_of(entries), message)


def is_same_by_rows(objective: Objective, x: Array, other: Array) -> bool | None:
    """Tell whether two points give every row about the same value, or None if there are no rows."""
    distance = objective.distance_by_rows(x, other)
    return None if distance is None else distance < _SAME_MODEL


@np.errstate(all="ignore")
def _entries_apart(objective: Objective, best: SearchResult, other: SearchResult) -> list[int]:
    assert best.cov_factor is not None
    errors = np.linalg.norm(objective.tangents(best.x, best.cov_factor), axis=1)
    gaps = np.abs(objective.theta(other.x) - objective.theta(best.x))
    return np.flatnonzero((gaps > _APART * errors) & (errors > 0)).tolist()


def _log_width(cov_factor: Array) -> float:
    return float(np.linalg.slogdet(cov_factor).logabsdet)


def _is_copy(objective: Objective, best: SearchResult, other: SearchResult) -> bool:
    """Tell whether two peaks are one model, as with relabelled components or a whole turn."""
    if (is_same := is_same_by_rows(objective, best.x, other.x)) is not None:
        return is_same
    # Without rows, only a period shows.
    values = other.value, objective.comparable_value(2 * other.x - best.x)
    return all(abs(value - best.value) < _SAME_VALUE for value in values)
