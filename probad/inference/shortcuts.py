"""Quicker ways to the summit. Each counts only if it ends at a strict maximum."""

import numpy as np

from probad.engine.routine import routine
from probad.errors import CompileError
from probad.inference.ascent import ILL_CONDITIONED, SHORT_SEARCH, Ascent, Climber, is_vague
from probad.inference.covariance import covariance_root, is_real_curvature
from probad.optim import damped
from probad.optim.objective import Array, Status

_ROUGH_EVALUATIONS = 50
_WIDENING = 1.25
_PLAIN_RISE = 5.0  # for each coordinate, ten times what fitting noise would gain
_MOST_COMPILED = 40  # coordinates, from which LAPACK makes up for Python


def summit(climber: Climber, start: Array, stride: float) -> Ascent | None:
    """For many rows, the long steps are taken on a part of them."""
    if (density := climber.chart.density.thinned()) is None:
        return _by_compiled_steps(climber, start, stride)
    rough = Climber(climber.chart.over(density))
    try:
        near = summit(rough, start, stride)
        near = near or rough.ascend(start, evaluations=_ROUGH_EVALUATIONS, stride=stride)
        if near.root is None:
            return None
        top = climber.ascend(near.x, evaluations=SHORT_SEARCH, stride=stride)
        if top.root is None or not _is_same_peak(near.root, top.root):
            return None
        rise = density.row_share * (near.value - rough.value(start))
        is_higher = rise > _PLAIN_RISE * (10 + start.size) or top.value >= climber.value(start)
        return top if is_higher else None
    except CompileError:
        raise
    except Exception:  # the full search may never come here, and otherwise names the first row
        return None


def _is_same_peak(rough_root: Array, root: Array) -> bool:
    """A weak signal can be lost in a part of the rows, whose peak is then sharper, and noise."""
    widths = np.linalg.svd(np.linalg.solve(rough_root, root), compute_uv=False)
    return bool(widths.min() > 1 / _WIDENING and widths.max() < _WIDENING)


@np.errstate(all="ignore")
def _by_compiled_steps(climber: Climber, x: Array, stride: float) -> Ascent | None:
    chart, watch = climber.chart, climber.watch
    if not (0 < x.size <= _MOST_COMPILED and chart.density.is_quick):
        return None
    advance = routine(damped.advance)
    state = damped.first_state(x, chart.lower, chart.upper, stride)
    trial = state[damped.TRIAL : damped.TRIAL + x.size]
    for _ in range(SHORT_SEARCH):
        try:
            value, gradient, hessian = chart.hessian(x)
        except CompileError:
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
