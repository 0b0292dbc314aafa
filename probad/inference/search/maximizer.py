"""Trust-region Newton maximisation of an objective within its bounds, and its result."""

import bisect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array, Mask
from probad.engine.kernel import Kernel
from probad.inference.search import covariance
from probad.modeling.objective import Objective
from probad.optim.bounds import BoundsTransform
from probad.optim.newton import minimize
from probad.optim.result import Evaluation
from probad.optim.status import Status

Callback = Callable[[Array, float], None]

SHORT_SEARCH = 10  # evaluations
PROFILE_EVALUATIONS = 100
NOISY = 1e-5  # from this error in the value, a search may be following the error alone
# From this condition number, columns that are collinear but for rounding would pass for distinct.
_NUMERICALLY_SINGULAR = 1e24
_PRECONDITIONED_EVALUATIONS = 40
# Evaluations until the Hessian's condition is checked, since its rounding can prevent convergence.
_FIRST_STAGE = 100


@dataclass(frozen=True, eq=False)
class SearchResult:
    """Where a search ended, in the coordinates of its objective.

    Attributes:
        status: Why the optimiser stopped.
        gradient, hessian: The derivatives in all coordinates, the fixed ones too.
        cov_factor: An R with R·Rᵀ the covariance, with zero rows for the fixed coordinates. None
            unless the other coordinates are at a strict maximum whose curvature is reliable.
        path: The accepted points, with their values.
        met_infinity: Whether one of the last trial points had the value +inf.
        was_easy: Whether a few plain Newton steps sufficed.
        faults: From diagnosis, each cause of failure with the entries of theta that it affects.
            `cov_factor` then holds for the other entries only.
        direction: From diagnosis, how theta changes as the value rises.
        evidence: From diagnosis, what the self-check says of a derivative in doubt.
        redundant: From diagnosis, how many coordinates the model would be the same without.
    """

    status: Status
    x: Array
    value: float
    gradient: Array
    hessian: Array
    cov_factor: Array | None
    path: list[tuple[Array, float]]
    met_infinity: bool = False
    was_easy: bool = False
    faults: Mapping[Status, Mask] = field(default_factory=dict)
    direction: Array | None = None
    evidence: str = ""
    redundant: int = 0

    @property
    def start(self) -> Array:
        """The point at which the search began."""
        return self.path[0][0]


class Maximizer:
    """Trust-region Newton under box bounds. `callback` gets each point and value evaluated."""

    def __init__(self, objective: Objective, callback: Callback | None = None) -> None:
        self.objective, self.callback = objective, callback
        self.kernels_before = Kernel.count

    @np.errstate(all="ignore")
    def maximize(
        self,
        start: Array,
        fixed: Mask | None = None,
        evaluations: int = 1000,
        max_log_step: float = math.inf,
    ) -> SearchResult:
        """Search from `start`, with the `fixed` coordinates kept there.

        In the first stage, no step changes the log of a gap to a bound by over `max_log_step`.
        """
        free = np.arange(start.size) if fixed is None else np.flatnonzero(~fixed)
        if not free.size:
            value, gradient, hessian = self.objective.dense_hessian(start)
            status = Status.CONVERGED if math.isfinite(value) else Status.BAD_START
            factor = np.zeros((start.size, 0)) if math.isfinite(value) else None
            return SearchResult(status, start, value, gradient, hessian, factor, [(start, value)])
        first = _NewtonRun(self, start, free, max_log_step=max_log_step)
        result = self._refined(first, min(evaluations, _FIRST_STAGE))
        if result.status is Status.STEP_LIMIT and evaluations > _FIRST_STAGE:
            further = self._refined(_NewtonRun(self, result.x, free), evaluations - _FIRST_STAGE)
            if further.status is not Status.BAD_START:
                result = replace(further, path=result.path + further.path[1:])
        if result.cov_factor is not None or result.status is Status.BAD_START:
            return result
        return self._before_noise(result)

    def _refined(self, run: "_NewtonRun", evaluations: int) -> SearchResult:
        """Solve, and if the Hessian is ill-conditioned, go on along its principal axes.

        There nearly collinear terms cancel row by row. Summed as a matrix they lose as many
        digits as the condition number has, and along the axes half as many.
        """
        result, condition = run.solve(evaluations)
        if result.status is Status.BAD_START or not condition > covariance.ILL_CONDITIONED:
            return result
        if self.objective.has_costly_hessian:  # its differences were along those axes already
            return result
        free, transform = run.free, run.transform
        derivative = transform.constrain(transform.unconstrain(result.x[free])).derivative
        hessian = result.hessian[np.ix_(free, free)]
        curvatures, axes, scale = covariance.principal_axes(hessian)
        is_concave = curvatures[0] > -curvatures[-1] / covariance.ILL_CONDITIONED
        if not (is_concave and hessian.diagonal().all() and derivative.all()):
            return result
        lengths = np.maximum(curvatures, 1e-15 * curvatures[-1]) ** -0.5
        basis = axes * lengths / (scale * derivative)[:, None]
        better, _ = _NewtonRun(self, result.x, free, basis).solve(_PRECONDITIONED_EVALUATIONS)
        factor = better.cov_factor
        if factor is None or np.abs(factor[free].T * scale).max() ** 2 > _NUMERICALLY_SINGULAR:
            return result
        return replace(better, path=result.path)

    def _before_noise(self, result: SearchResult) -> SearchResult:
        """Cut the path back to where its gains were not rounding error, as on a far plateau."""
        most, path, noise = NOISY + 1e-12 * abs(result.value), result.path, self.objective.noise
        if noise(result.x) <= most or noise(result.start) > most:
            return result
        count = bisect.bisect(path, False, lo=1, key=lambda point: noise(point[0]) > most)
        x = path[count - 1][0]
        return SearchResult(result.status, x, *self.objective.dense_hessian(x), None, path[:count])


class _NewtonRun:
    """One run of the minimiser, on minus the objective in unconstrained free coordinates.

    Its variable z is the unconstrained vector u, or with a `basis` the coefficients of that
    matrix's columns in the change of u.
    """

    def __init__(
        self,
        maximizer: Maximizer,
        start: Array,
        free: NDArray[np.intp],
        basis: Array | None = None,
        max_log_step: float = math.inf,
    ) -> None:
        self._objective, self._callback = maximizer.objective, maximizer.callback
        self._start, self.free, self._basis, self._max_log_step = start, free, basis, max_log_step
        self.transform = BoundsTransform(self._objective.lower[free], self._objective.upper[free])
        self._origin = self.transform.unconstrain(start[free])
        self._block = np.ix_(free, free) if free.size < start.size else ...
        self._values: list[float] = []
        self._best, self._highest = self._origin, -math.inf

    def solve(self, evaluations: int) -> tuple[SearchResult, float]:
        """Return the result, and the condition number of its Hessian in the free coordinates."""
        first = self._origin if self._basis is None else np.zeros(self.free.size)
        solution = minimize(self._evaluate, first, max_evaluations=evaluations)
        assert solution.last is not None
        last, gradient, hessian, reduced, jacobian = solution.last.extra
        status, factor, condition = solution.status, None, math.inf
        if status is not Status.BAD_START:
            factor, condition = covariance.covariance_factor(reduced)
        if status is not Status.CONVERGED:
            factor = None
        elif factor is not None:
            factor = self._embedded_rows(factor) if jacobian is None else jacobian @ factor
            # A short search that ends with modest standard errors has been on no plateau.
            is_short = len(self._values) <= SHORT_SEARCH and self._basis is None
            if covariance.has_huge_errors(factor, last) or not is_short:
                is_real = covariance.is_real_curvature(self._objective, last, gradient, factor)
                factor = factor if is_real else None
        needs_path = factor is None or condition > covariance.ILL_CONDITIONED
        path = [(self._point(z), -value) for z, value in solution.path[0 if needs_path else -1 :]]
        x, value, met_inf = self._point(solution.x), -solution.value, math.inf in self._values[-20:]
        return SearchResult(status, x, value, gradient, hessian, factor, path, met_inf), condition

    def _evaluate(self, z: Array) -> Evaluation:
        if (np.abs(z - self._best)[self.transform.is_bounded] > self._max_log_step).any():
            return Evaluation(math.inf, np.zeros(z.size), np.zeros((z.size, z.size)), None)
        at = self._in_u(z) if self._basis is None else self._in_basis(z, self._basis)
        if -at.value > self._highest and at.is_finite():
            self._best, self._highest = z, -at.value
        self._values.append(-at.value)
        if self._callback:
            self._callback(at.extra[0], -at.value)
        return at

    def _in_u(self, u: Array) -> Evaluation:
        point = self.transform.constrain(u)
        x = self._exact_at_start(u, point.value)
        value, gradient, hessian = self._objective.dense_hessian(x)
        reduced = hessian[self._block]
        first, second = point.pull_back(gradient[self.free], reduced)
        return Evaluation(-value, -first, -second, (x, gradient, hessian, reduced, None))

    def _in_basis(self, z: Array, basis: Array) -> Evaluation:
        """Take the Hessian from its products with the basis, which cancel row by row."""
        objective, free = self._objective, self.free
        point = self.transform.constrain(self._origin + basis @ z)
        x = self._embedded(point.value, self._start)
        value, gradient, hessian = objective.dense_hessian(x)
        jacobian = self._embedded_rows((point.derivative * basis.T).T)
        products = np.array([objective.hvp(x, column)[1][free] for column in jacobian.T])
        reduced = jacobian[free].T @ products.T
        reduced = 0.5 * (reduced + reduced.T)
        second = reduced + (basis.T * (gradient[free] * point.second_derivative)) @ basis
        first = gradient[free] @ jacobian[free]
        return Evaluation(-value, -first, -second, (x, gradient, hessian, reduced, jacobian))

    def _point(self, z: Array) -> Array:
        u = z if self._basis is None else self._origin + self._basis @ z
        return self._exact_at_start(u, self.transform.constrain(u).value)

    def _exact_at_start(self, u: Array, bounded: Array) -> Array:
        """Undo the transform's rounding, which could move a start outside the support."""
        exact = np.where(u == self._origin, self._start[self.free], bounded)
        return self._embedded(exact, self._start)

    def _embedded_rows(self, rows: Array) -> Array:
        return self._embedded(rows, np.zeros((self._start.size, self.free.size)))

    def _embedded(self, part: Array, whole: Array) -> Array:
        """Return `whole` with `part` in the places of the free coordinates."""
        if self.free.size == self._start.size:
            return part
        whole = whole.copy()
        whole[self.free] = part
        return whole
