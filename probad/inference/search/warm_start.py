"""Quicker ways to the summit. Each counts only if it ends at a strict maximum."""

import numpy as np

from probad._typing import Array
from probad.engine.pointer_kernel import pointer_kernel
from probad.errors import ProbadError
from probad.inference.search.covariance import covariance_root, is_real_curvature
from probad.inference.search.maximizer import (
    ILL_CONDITIONED,
    SHORT_SEARCH,
    Ascent,
    Climber,
    is_vague,
)
from probad.modeling.transforms.parameterization import Chart
from probad.optim import damped
from probad.optim.result import Status

_ROUGH_EVALUATIONS = 50
_WIDENING = 1.25
_OFF_THE_PEAK = 0.1  # the part of the rise that a parabola may miss
_PLAIN_RISE = 5.0  # for each coordinate, ten times what fitting noise would gain
_MOST_COMPILED = 40  # coordinates, from which LAPACK makes up for Python


def summit(climber: Climber, start: Array, stride: float, is_rough: bool = False) -> Ascent | None:
    """For many rows, the long steps are taken on a part of them. A rough one is only a start."""
    if (density := climber.chart.density.subsample()) is None:
        return _by_compiled_steps(climber, start, stride)
    rough = Climber(climber.chart.over(density))
    try:
        near = summit(rough, start, stride, is_rough=True)
        near = near or rough.ascend(start, evaluations=_ROUGH_EVALUATIONS, stride=stride)
        if near.root is None:
            return None
        if is_rough:
            top = _after_one_step(climber.chart, near.x)
        else:
            top = climber.ascend(near.x, evaluations=SHORT_SEARCH, stride=stride)
        if top.root is None or not _is_same_peak(near.root, top.root):
            return None
        is_higher = _is_plainly_below(rough, start, near) or top.value >= climber.value(start)
        return top if is_higher else None
    except ProbadError:
        raise
    except Exception:  # the full search may never come here, and otherwise names the first row
        return None


@np.errstate(all="ignore")
def _after_one_step(chart: Chart, x: Array) -> Ascent:
    """It has a root only if Newton's step is to a maximum within the limits."""
    value, gradient, hessian = chart.hessian(x)
    root = covariance_root(hessian)[0] if np.isfinite(value + hessian).all() else None
    if root is not None:
        slopes = gradient @ root
        x, value = x + root @ slopes, value + 0.5 * float(slopes @ slopes)
        root = root if ((chart.lower < x) & (x < chart.upper)).all() else None
    return Ascent(Status.STEP_LIMIT, x, value, gradient, hessian, root, [(x, value)])


def _is_plainly_below(rough: Climber, start: Array, near: Ascent) -> bool:
    """Whether the start is far lower than the peak or lies on it, which spares a pass to see."""
    assert near.root is not None
    rise, apart = near.value - rough.value(start), np.linalg.solve(near.root, start - near.x)
    is_on_the_peak = abs(2 * rise - (square := float(apart @ apart))) < _OFF_THE_PEAK * square
    return is_on_the_peak or rough.chart.density.sampled_fraction * rise > _PLAIN_RISE * (
        10 + start.size
    )


def _is_same_peak(rough_root: Array, root: Array) -> bool:
    """A weak signal can be lost in a part of the rows, whose peak is then sharper, and noise."""
    widths = np.linalg.svd(np.linalg.solve(rough_root, root), compute_uv=False)
    return bool(widths.min() > 1 / _WIDENING and widths.max() < _WIDENING)


@np.errstate(all="ignore")
def _by_compiled_steps(climber: Climber, x: Array, stride: float) -> Ascent | None:
    chart, watch = climber.chart, climber.watch
    if not (0 < x.size <= _MOST_COMPILED and chart.density.is_small):
        return None
    advance = pointer_kernel(damped.advance)
    state = damped.first_state(x, chart.lower, chart.upper, stride)
    trial = state[damped.TRIAL : damped.TRIAL + x.size]
    for _ in range(SHORT_SEARCH):
        try:
            value, gradient, hessian = chart.hessian(x)
        except ProbadError:
            raise
        except Exception:  # the full search may never come here
            return None
        if watch:
            watch(x, value)
        state[damped.TRIAL_VALUE] = value
        advance(state, np.ascontiguousarray(gradient), np.ascontiguousarray(hessian))
        last, x = x, trial.copy()
        if state[damped.OUTCOME] != damped.GOING:
            break
    if state[damped.OUTCOME] != damped.CONVERGED:
        return None
    (root, condition), value = covariance_root(hessian), float(state[damped.VALUE])
    if root is None or condition > ILL_CONDITIONED:
        return None
    if is_vague(root, x) and not is_real_curvature(chart, last, gradient, root):
        return None
    return Ascent(Status.CONVERGED, x, value, gradient, hessian, root, [(x, value)])
