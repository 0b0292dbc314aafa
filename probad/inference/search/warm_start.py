"""Two fast paths to a maximum: compiled steps for few rows, and a subsample's maximum for many.

Either counts only if it ends at a strict maximum. Otherwise the caller runs the full search.
"""

import numpy as np

from probad._typing import Array
from probad.engine.kernel import Kernel, pointer_kernel
from probad.inference.search import covariance
from probad.inference.search.maximizer import SHORT_SEARCH, Maximizer, SearchResult
from probad.inference.search.quasi_newton import quasi_newton_search
from probad.inference.search.refusals import unless_refused
from probad.modeling.objective import Objective
from probad.optim import damped
from probad.optim.status import Status

_SUBSAMPLE_EVALUATIONS = 50
_MOST_WIDTH_RATIO = 1.25  # between the peaks of a subsample and of all the rows
_QUADRATIC_TOLERANCE = 0.1  # the fraction of a gain by which the quadratic model may miss it
_CLEAR_GAIN = 5.0  # for each coordinate, ten times what fitting noise would gain
_MOST_COMPILED = 40  # coordinates, from which LAPACK's speed makes up for Python's overhead
_MOST_INTERPRETED = 20  # coordinates, up to which a search in Python is far quicker than compiling


def fast_path(maximizer: Maximizer, start: Array, max_log_step: float) -> SearchResult | None:
    """Return a strict maximum that was found cheaply, or None."""
    with unless_refused():
        if maximizer.objective.has_costly_hessian:
            return quasi_newton_search(maximizer, start, max_log_step) if start.size else None
        return _attempt(maximizer, start, max_log_step, is_warm_start=False)
    return None


def _attempt(
    maximizer: Maximizer, start: Array, max_log_step: float, is_warm_start: bool
) -> SearchResult | None:
    """Take the long steps on ever smaller subsamples. A warm start needs only one step more."""
    objective = maximizer.objective
    if (subsample := objective.subsample()) is None:
        return _compiled_search(maximizer, start, max_log_step)
    coarse = Maximizer(subsample)
    near = _attempt(coarse, start, max_log_step, is_warm_start=True)
    near = near or coarse.maximize(start, None, _SUBSAMPLE_EVALUATIONS, max_log_step)
    if near.cov_factor is None:
        return None
    if is_warm_start:
        result = _one_newton_step(objective, near.x)
    else:
        result = maximizer.maximize(near.x, None, SHORT_SEARCH, max_log_step)
    if result.cov_factor is None or not _is_same_peak(near.cov_factor, result.cov_factor):
        return None
    is_higher = _is_clear_gain(subsample, start, near)
    return result if is_higher or result.value >= objective.comparable_value(start) else None


@np.errstate(all="ignore")
def _one_newton_step(objective: Objective, x: Array) -> SearchResult:
    """Step from x. The result has a covariance only if the step is to a maximum within bounds."""
    value, gradient, hessian = objective.dense_hessian(x)
    factor = (
        covariance.covariance_factor(hessian)[0] if np.isfinite(value + hessian).all() else None
    )
    if factor is not None:
        whitened = gradient @ factor
        x, value = x + factor @ whitened, value + 0.5 * float(whitened @ whitened)
        factor = factor if ((objective.lower < x) & (x < objective.upper)).all() else None
    return SearchResult(Status.STEP_LIMIT, x, value, gradient, hessian, factor, [(x, value)])


def _is_clear_gain(subsample: Objective, start: Array, near: SearchResult) -> bool:
    """Tell from a subsample alone whether the start is far below the peak, or lies on it."""
    assert near.cov_factor is not None
    first, first_value = near.path[0]
    gain = near.value - (first_value if first is start else subsample.comparable_value(start))
    whitened = np.linalg.solve(near.cov_factor, start - near.x)
    square = float(whitened @ whitened)
    is_on_peak = abs(2 * gain - square) < _QUADRATIC_TOLERANCE * square
    return is_on_peak or subsample.sampled_fraction * gain > _CLEAR_GAIN * (10 + start.size)


def _is_same_peak(coarse_factor: Array, factor: Array) -> bool:
    """Compare two peaks' widths. A subsample can lose a weak signal, and peak sharply on noise."""
    ratios = np.linalg.svd(np.linalg.solve(coarse_factor, factor), compute_uv=False)
    return bool(ratios.min() > 1 / _MOST_WIDTH_RATIO and ratios.max() < _MOST_WIDTH_RATIO)


@np.errstate(all="ignore")
def _compiled_search(maximizer: Maximizer, x: Array, max_log_step: float) -> SearchResult | None:
    """Take a few damped Newton steps, whose algebra is compiled unless the model is new.

    A first fit has waited for its kernel, so it has no use for the microseconds that compiling
    would save. The results are the same to the last bit.
    """
    objective, callback = maximizer.objective, maximizer.callback
    if not (0 < x.size <= _MOST_COMPILED and objective.is_small):
        return None
    state = damped.first_state(x, objective.lower, objective.upper, max_log_step)
    trial = state[damped.TRIAL : damped.TRIAL + x.size]
    path: list[tuple[Array, float]] = []
    for _ in range(SHORT_SEARCH):
        value, gradient, hessian = objective.dense_hessian(x)
        path = path or [(x, value)]
        if callback:
            callback(x, value)
        state[damped.TRIAL_VALUE] = value
        is_first = Kernel.count > maximizer.kernels_before and x.size <= _MOST_INTERPRETED
        advance = damped.advance if is_first else pointer_kernel(damped.advance)
        advance(state, gradient.ravel(), hessian.ravel())
        last, x = x, trial.copy()
        if state.item(damped.STATUS) != damped.RUNNING:
            break
    if state.item(damped.STATUS) != damped.CONVERGED:
        return None
    (factor, condition), value = covariance.covariance_factor(hessian), state.item(damped.VALUE)
    if factor is None or condition > covariance.ILL_CONDITIONED:
        return None
    is_doubtful = covariance.has_huge_errors(factor, x)
    if is_doubtful and not covariance.is_real_curvature(objective, last, gradient, factor):
        return None
    path.append((x, value))
    return SearchResult(Status.CONVERGED, x, value, gradient, hessian, factor, path, was_easy=True)
