"""Climb a log-density by Newton's method, in all its coordinates or with some of them held."""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.inference.search.covariance import covariance_root, is_real_curvature, principal_axes
from probad.modeling.transforms.parameterization import Chart
from probad.optim.bounds import BoundsTransform
from probad.optim.newton import minimize
from probad.optim.result import Evaluation, Status

Mask = NDArray[np.bool_]

SHORT_SEARCH = 10  # passes over the data
_VAGUE = 10.0  # a standard error over the size of its estimate
# From this condition number, rounding in the Hessian's entries shows in the standard errors.
ILL_CONDITIONED = 1e9
# From this one, columns that are collinear but for their own rounding would pass for distinct.
_HOPELESS = 1e24
_REBASED_EVALUATIONS = 40
# Rounding in an ill-conditioned Hessian can keep a search wandering, so it is looked at this soon.
_FIRST_LEG = 100
PROFILE_EVALUATIONS = 100
NOISY = 1e-5  # rounding error in the value, from which a climb may be feeding on it


@dataclass(frozen=True, eq=False)
class Ascent:
    """Where a climb ended, in a chart's coordinates. The derivatives include the held ones."""

    status: Status
    x: Array
    value: float
    gradient: Array
    hessian: Array
    # At a true and strict maximum, an R with R·Rᵀ the covariance. Held coordinates have zero rows.
    root: Array | None
    path: list[tuple[Array, float]]  # the points that were accepted, with their values
    met_infinity: bool = False  # whether one of the last trials had the value +inf


def is_vague(root: Array, x: Array) -> bool:
    return bool(np.count_nonzero(np.abs(root.T) > _VAGUE * np.abs(x)))


class Climber:
    """`watch` is told the value after each pass over the data."""

    def __init__(self, chart: Chart, watch: Callable[[Array, float], None] | None = None) -> None:
        self.chart, self.watch = chart, watch

    @np.errstate(all="ignore")
    def ascend(
        self,
        start: Array,
        held: Mask | None = None,
        evaluations: int = 1000,
        stride: float = math.inf,
    ) -> Ascent:
        """On the first leg, no step changes the gap to a limit by more than `stride` e-folds."""
        free = np.arange(start.size) if held is None else np.flatnonzero(~held)
        if not free.size:
            value, gradient, hessian = self.chart.hessian(start)
            status = Status.CONVERGED if math.isfinite(value) else Status.BAD_START
            root = np.zeros((start.size, 0)) if math.isfinite(value) else None
            return Ascent(status, start, value, gradient, hessian, root, [(start, value)])
        ascent, condition = self._newton(start, free, min(evaluations, _FIRST_LEG), stride=stride)
        if ascent.status is Status.BAD_START:
            return ascent
        if condition > ILL_CONDITIONED:
            ascent = self._rebased(ascent, free)
        if ascent.status is Status.STEP_LIMIT and evaluations > _FIRST_LEG:
            further, condition = self._newton(ascent.x, free, evaluations - _FIRST_LEG)
            if further.status is not Status.BAD_START:
                ascent = replace(further, path=ascent.path + further.path[1:])
                ascent = self._rebased(ascent, free) if condition > ILL_CONDITIONED else ascent
        return ascent if ascent.root is not None else self._before_the_noise(ascent)

    @np.errstate(all="ignore")
    def value(self, x: Array) -> float:
        """-inf where the log-density is undefined."""
        value = self.chart.value(x)
        return -math.inf if math.isnan(value) else value

    def noise(self, x: Array) -> float:
        """How much rounding error the value has near x."""
        room = np.minimum(np.abs(x), np.minimum(x - self.chart.lower, self.chart.upper - x))
        self.chart.foresee(points := [x + k * 1.3e-11 * room for k in range(-2, 3)])
        values = np.array([self.value(point) for point in points])
        if not np.isfinite(values).all():
            return 0.0
        scatter = np.abs(np.diff(values, 3)).max()
        is_smooth = scatter < 1e-3 * np.ptp(values)  # then it is only the rounding of x
        return float(1e-15 * abs(values[2]) + (0.0 if is_smooth else scatter))

    def _before_the_noise(self, ascent: Ascent) -> Ascent:
        """Far out on a plateau, a climb can feed on rounding error. Go back to where it did not."""
        most, path = NOISY + 1e-12 * abs(ascent.value), ascent.path
        if self.noise(ascent.x) <= most or self.noise(path[0][0]) > most:
            return ascent
        count = bisect.bisect(path, False, lo=1, key=lambda point: self.noise(point[0]) > most)
        x = path[count - 1][0]
        return Ascent(ascent.status, x, *self.chart.hessian(x), None, path[:count])

    def _newton(
        self,
        start: Array,
        free: NDArray[np.intp],
        evaluations: int,
        basis: Array | None = None,
        stride: float = math.inf,
    ) -> tuple[Ascent, float]:
        """Also the condition number. With a `basis`, the search moves along its columns."""
        chart, is_whole = self.chart, free.size == start.size
        transform = BoundsTransform(chart.lower[free], chart.upper[free])
        origin, corner = transform.unconstrain(start[free]), np.ix_(free, free)

        def embedded(part: Array, around: Array) -> Array:
            if is_whole:
                return part
            around = around.copy()
            around[free] = part
            return around

        def unrounded(u: Array, theta: Array) -> Array:
            """A start on the very edge of the support would not survive the transform."""
            return embedded(np.where(u == origin, start[free], theta), start)

        def place(z: Array) -> Array:
            u = z if basis is None else origin + basis @ z
            return unrounded(u, transform.constrain(u).theta)

        def plain(u: Array) -> Evaluation:
            point = transform.constrain(u)
            x = unrounded(u, point.theta)
            value, gradient, hessian = chart.hessian(x)
            own = hessian if is_whole else hessian[corner]
            slopes, curvatures = point.pull_back(gradient[free], own)
            return Evaluation(-value, -slopes, -curvatures, (x, gradient, hessian, own, None))

        def along_basis(z: Array) -> Evaluation:
            assert basis is not None
            point = transform.constrain(origin + basis @ z)
            x = embedded(point.theta, start)
            value, gradient, hessian = chart.hessian(x)
            moves = embedded(point.scale(basis.T).T, np.zeros((start.size, free.size)))
            own = moves[free].T @ np.array([chart.hvp(x, move)[1][free] for move in moves.T]).T
            own = 0.5 * (own + own.T)
            curvatures = own + (basis.T * point.bend(gradient[free])) @ basis
            slopes = gradient[free] @ moves[free]
            return Evaluation(-value, -slopes, -curvatures, (x, gradient, hessian, own, moves))

        values: list[float] = []
        has_limit = np.isfinite(chart.lower[free]) | np.isfinite(chart.upper[free])
        best, highest = origin, -math.inf

        def objective(z: Array) -> Evaluation:
            nonlocal best, highest
            if (np.abs(z - best)[has_limit] > stride).any():
                return Evaluation(math.inf, np.zeros(z.size), np.zeros((z.size, z.size)), None)
            at = plain(z) if basis is None else along_basis(z)
            if -at.value > highest and at.is_finite():
                best, highest = z, -at.value
            values.append(-at.value)
            if self.watch:
                self.watch(at.extra[0], -at.value)
            return at

        first = origin if basis is None else np.zeros(free.size)
        solution = minimize(objective, first, max_evaluations=evaluations)
        last, gradient, hessian, own, moves = solution.last.extra
        status, root, condition = solution.status, None, math.inf
        if status is not Status.BAD_START:
            root, condition = covariance_root(own)
        if root is not None and status is Status.CONVERGED:
            zeros = np.zeros((start.size, free.size))
            root = embedded(root, zeros) if moves is None else moves @ root
            # A short search that pins its estimates down has been on no plateau.
            is_plain = len(values) <= SHORT_SEARCH and basis is None
            is_doubtful = is_vague(root, last) or not is_plain
            if is_doubtful and not is_real_curvature(chart, last, gradient, root):
                root = None
        else:
            root = None
        x = place(solution.x)
        path = solution.path if root is None or condition > ILL_CONDITIONED else solution.path[-1:]
        path = [(place(z), -value) for z, value in path]
        met_infinity = math.inf in values[-20:]
        ascent = Ascent(status, x, -solution.value, gradient, hessian, root, path, met_infinity)
        return ascent, condition

    def _rebased(self, ascent: Ascent, free: NDArray[np.intp]) -> Ascent:
        """Go on along the principal axes, where nearly collinear terms cancel row by row.

        Summed as a matrix they lose as many digits as the condition number has, and here half.
        """
        transform = BoundsTransform(self.chart.lower[free], self.chart.upper[free])
        slope = transform.constrain(transform.unconstrain(ascent.x[free])).scale(np.ones(free.size))
        own = ascent.hessian[np.ix_(free, free)]
        curvatures, axes, scale = principal_axes(own)
        is_concave = curvatures[0] > -curvatures[-1] / ILL_CONDITIONED
        if not (is_concave and own.diagonal().all() and slope.all()):
            return ascent
        lengths = np.maximum(curvatures, 1e-15 * curvatures[-1]) ** -0.5
        basis = axes * lengths / (scale * slope)[:, None]
        better, _ = self._newton(ascent.x, free, _REBASED_EVALUATIONS, basis)
        if better.root is None or np.abs(better.root[free].T * scale).max() ** 2 > _HOPELESS:
            return ascent
        return replace(better, path=ascent.path)
