"""The highest point of a log-density, with what can be said of it."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from probad.errors import DataError, ProbadWarning
from probad.inference.ascent import Ascent, Climber, Mask
from probad.inference.covariance import covariance_root
from probad.inference.explanations import describe_point, explain
from probad.inference.problems import Problem
from probad.inference.starting import repaired, why_not_at
from probad.inference.verdict import Fault, Verdict, examine
from probad.modeling.chart import Chart
from probad.optim.objective import Array, Status

# Faults that leave the other parameters their errors, and those that leave the point a maximum.
_LOCAL = {Fault.BOUND, Fault.WALL, Fault.RUNAWAY, Fault.RIDGE}
_AT_MAXIMUM = {Fault.BOUND, Fault.WALL}
_SAME_HEIGHT = 1e-6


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

    @property
    def theta(self) -> Array:
        return self.chart.theta(self.x)

    def covariance(self) -> Array:
        """That of theta, with NaN in the rows and columns that cannot be trusted."""
        root = self.chart.tangents(self.x, self.root)
        cov = root @ root.T
        cov[~self.is_trusted] = cov[:, ~self.is_trusted] = math.nan
        return cov


def find_optimum(chart: Chart, watch: Callable[[Array, float], None] | None = None) -> Optimum:
    """Only a start that cannot be repaired raises."""
    climber, density = Climber(chart, watch), chart.density
    verdict = examine(climber, _first_ascent(climber))
    for theta in density.other_starts:
        ascent = climber.ascend(chart.coordinates(theta))
        if ascent.status is not Status.BAD_START:
            verdict = _better(verdict, examine(climber, ascent))
    if set(verdict.faults) == {Fault.KINK}:
        verdict = _with_expected_curvature(chart, verdict)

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


def _first_ascent(climber: Climber) -> Ascent:
    chart = climber.chart
    ascent = climber.ascend(chart.start)
    if ascent.status is not Status.BAD_START:
        return ascent
    reason, x = why_not_at(chart, chart.start), None
    if chart.start.size:
        x = repaired(chart, chart.start, lambda x: _is_smooth(chart, x))
    if x is None:
        raise DataError(
            f"The fit cannot start from {reason}. No point nearby is better. Check the data, or "
            "give start or fixed values at which every row is possible and the density is smooth."
        )
    if chart.density.has_given_start:
        moved = describe_point(chart.density.layout, chart.theta(x))
        message = f"The fit cannot start from {reason}. It starts from {moved} instead."
        warnings.warn(message, ProbadWarning, stacklevel=4)
    return climber.ascend(x)


def _is_smooth(chart: Chart, x: Array) -> bool:
    return all(np.isfinite(part).all() for part in chart.hessian(x))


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


def _with_expected_curvature(chart: Chart, verdict: Verdict) -> Verdict:
    """A family's kink holds curvature that the Hessian misses, and the scores' variance has it."""
    top, density = verdict.ascent, chart.density
    parameters = density.family_parameters
    is_kinked = np.isin(density.layout.entry_names(), [p.name for p in parameters if p.has_kink])
    if density.has_prior or (verdict.faults[Fault.KINK] & ~is_kinked).any():
        return verdict
    tangents = chart.tangents(top.x, np.eye(top.x.size))
    expected = -tangents.T @ density.score_products(chart.theta(top.x)) @ tangents
    replaced = np.abs(tangents[is_kinked]).sum(axis=0) > 0
    root, _ = covariance_root(np.where(replaced[:, None] | replaced, expected, top.hessian))
    return verdict if root is None else Verdict(replace(top, root=root))
