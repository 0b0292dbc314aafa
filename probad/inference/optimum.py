"""The highest point of a log-density, with what can be said of it."""

import math
import warnings
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from probad._typing import Array
from probad.data.names import listing
from probad.errors import DataError, ProbadWarning
from probad.inference.diagnosis.diagnose import Fault, Verdict, examine
from probad.inference.diagnosis.explanations import explain
from probad.inference.diagnosis.kinks import with_expected_curvature
from probad.inference.problems import Problem
from probad.inference.report.progress import watching
from probad.inference.search.feasible_start import repaired_start, why_not_at
from probad.inference.search.hessian_free import MOST_DENSE, climb_without_hessian, too_many
from probad.inference.search.maximizer import Climber, Mask
from probad.inference.search.warm_start import summit
from probad.modeling.density import Density
from probad.modeling.transforms.parameterization import Chart
from probad.optim.result import Status

# Faults that leave the other parameters their errors, and those that leave the point a maximum.
_LOCAL = {Fault.BOUND, Fault.WALL, Fault.RUNAWAY, Fault.RIDGE}
_AT_MAXIMUM = {Fault.BOUND, Fault.WALL}
_SAME_HEIGHT = 1e-6
_METHODS = ("auto", "newton", "newton-cg", "lbfgs")
_MOST_FOR_NEWTON = 100
# In e-folds. From a poor start, a step that gains by mending one parameter can throw another onto
# a plateau or a spurious peak.
_STRIDE = 2.0


@dataclass(frozen=True, eq=False)
class Optimum:
    """`root` times its transpose is the covariance of x, with the coordinates at fault held."""

    chart: Chart
    x: Array
    logp: float
    root: Array
    is_trusted: Mask  # the entries of theta that this covariance holds for
    problems: tuple[Problem, ...]
    converged: bool
    is_robust: ClassVar[bool] = False  # whether the covariance is the sandwich

    @property
    def model(self) -> Density:
        return self.chart.density

    @property
    def theta(self) -> Array:
        return self.chart.theta(self.x)

    @property
    def theta_cov_factor(self) -> Array:
        """`root` for the covariance of theta."""
        return self.chart.tangents(self.x, self.root)

    def covariance(self) -> Array:
        """That of theta, with NaN in the rows and columns that cannot be trusted."""
        if self.x.size > MOST_DENSE:  # this takes no memory
            return np.broadcast_to(math.nan, (self.is_trusted.size,) * 2)
        root = self.chart.tangents(self.x, self.root)
        cov = root @ root.T
        cov[~self.is_trusted] = cov[:, ~self.is_trusted] = math.nan
        return cov


def find_optimum(chart: Chart, method: str = "auto", progress: bool | None = None) -> Optimum:
    """Only a start that cannot be repaired raises."""
    density, size = chart.density, chart.start.size
    if method not in _METHODS:
        raise ValueError(f"method must be one of {listing(map(repr, _METHODS))}, not {method!r}.")
    if size > MOST_DENSE:
        if method == "newton":
            raise ValueError(f'{too_many(size)} Use method="auto".')
        message = f"{too_many(size)} The estimates will have no standard errors."
        warnings.warn(message, ProbadWarning, stacklevel=3)
    if method == "auto":
        method = "newton" if size <= _MOST_FOR_NEWTON else "newton-cg"
    with watching(chart, progress) as watch:
        verdict = _best_of_all_starts(Climber(chart, watch), method)

    top, faults = verdict.ascent, verdict.faults
    is_trusted, root = np.ones(density.layout.start.size, dtype=bool), top.root
    if root is None or faults.keys() - _LOCAL:
        is_trusted, root = ~density.layout.varying(), np.zeros((top.x.size, 0))
    for entries in faults.values():
        is_trusted &= ~entries
    if not faults:
        density.self_check(chart.theta(top.x))
    problems = explain(chart, verdict)
    return Optimum(
        chart, top.x, top.value, root, is_trusted, problems, faults.keys() <= _AT_MAXIMUM
    )


def _best_of_all_starts(climber: Climber, method: str) -> Verdict:
    chart = climber.chart
    verdict = _climb(climber, chart.start, method)
    if verdict is None:
        start = repaired_start(chart, lambda x: _is_smooth(chart, x), "The fit")
        verdict = _climb(climber, start, method, is_promising=False)
    if verdict is None:
        raise DataError(f"The fit cannot start from {why_not_at(chart, chart.start)}.")
    for theta in chart.density.other_starts:
        verdict = _better(verdict, _climb(climber, chart.coordinates(theta), method) or verdict)
    is_kink = set(verdict.faults) == {Fault.KINK}
    return with_expected_curvature(chart, verdict) if is_kink else verdict


def _climb(
    climber: Climber, start: Array, method: str, is_promising: bool = True
) -> Verdict | None:
    """None if it cannot start there. Newton's method has the last word wherever it can be run."""
    if method != "newton" and start.size:
        if not _is_smooth(climber.chart, start):
            return None
        verdict = climb_without_hessian(climber, start, method)
        if start.size > MOST_DENSE:
            return verdict
        # A run towards a limit must be seen by the climb that is judged.
        start = start if verdict.faults.keys() & _LOCAL else verdict.ascent.x
    elif is_promising and (top := summit(climber, start, _STRIDE)) is not None:
        return Verdict(top)
    ascent = climber.ascend(start, stride=_STRIDE)
    return None if ascent.status is Status.BAD_START else examine(climber, ascent)


def _is_smooth(chart: Chart, x: Array) -> bool:
    parts = chart.hessian(x) if x.size <= _MOST_FOR_NEWTON else chart.gradient(x)
    return all(np.isfinite(part).all() for part in parts)


def _better(first: Verdict, second: Verdict) -> Verdict:
    """Any real summit beats a pole, since shifted families and mixtures always have one."""
    ranks = [
        (Fault.UNBOUNDED not in each.faults and Fault.UNFINISHED not in each.faults)
        for each in (first, second)
    ]
    if ranks[0] != ranks[1] or not ranks[0]:
        return second if ranks[1] else first
    gain = second.ascent.value - first.ascent.value
    is_sounder = len(second.faults) < len(first.faults)
    return second if gain > (-_SAME_HEIGHT if is_sounder else _SAME_HEIGHT) else first
