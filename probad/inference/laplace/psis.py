"""Check the Laplace approximation by importance sampling, with the Pareto k of PSIS."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from probad._typing import Array, Mask
from probad.inference.problems import Problem
from probad.inference.progress import StatusLine
from probad.modeling.objective import Objective

# Each draw is a pass over the data, so more are taken only while the check is inconclusive.
_FIRST_DRAWS, _USUAL_DRAWS, _MAX_DRAWS = 50, 1000, 4000
_UNIFORM_ESS = 0.995  # the relative effective sample size at which the first draws are enough
_INCONCLUSIVE_K = (0.4, 1.3)  # for which the usual draws are not enough
_MAX_K = 0.7
# A Gaussian's own draws seldom reach a heavy tail, and a small k says nothing of a posterior that
# is too narrow. So the moments are also estimated, with more draws from a Student's t.
_T_DRAWS, _T_DF = 500, 3
_MAX_SHIFT = 1.0  # of a mean, in standard deviations
_MAX_SD_RATIO = 1.5  # or its reciprocal
_PROBE = 2.5  # standard deviations from the mean, at which each coordinate's fit is tested
# From this relative effective sample size on, the ratios are nearly equal.
_NEAR_UNIFORM = 0.9
# The estimate of k is shrunk as if there were this many more points from a tail of shape 1/2.
_PRIOR_POINTS = 10


def check_gaussian(
    objective: Objective, mean: Array, cov_factor: Array, line: StatusLine
) -> tuple[float, tuple[Problem, ...]]:
    """Return the Pareto k, and a problem if the Gaussian is a poor approximation."""
    if not mean.size:
        return 0.0, ()
    draws = _ImportanceSample(objective, mean, cov_factor, line)
    for count in (_FIRST_DRAWS, _USUAL_DRAWS, _MAX_DRAWS):
        log_ratios = draws.extend_gaussian(count)
        k = pareto_k(log_ratios)
        if count == _FIRST_DRAWS:
            if math.isfinite(k) and _relative_ess(_normalised(log_ratios)) > _UNIFORM_ESS:
                return k, ()
        elif not _INCONCLUSIVE_K[0] < k < _INCONCLUSIVE_K[1]:
            break
    if k > _MAX_K:
        evidence = f"the Pareto k of its importance ratios is {k:.2f}, above {_MAX_K}"
    elif not (evidence := _moment_mismatch(*draws.with_student_t())):
        return k, ()
    entries, layout = _least_gaussian(objective, mean, cov_factor), objective.layout
    message = (
        f"The Gaussian is a poor approximation of the posterior: {evidence}. It is furthest off in "
        f"{layout.listed(entries)}. Its errors, draws and evidence may mislead. Use sample(), or "
        "give stronger priors or another parametrisation."
    )
    return k, (Problem("poor_approximation", layout.names_of(entries), message),)


class _ImportanceSample:
    """Points `z` in the coordinates that whiten the Gaussian, and the log-density at each."""

    def __init__(
        self, objective: Objective, mean: Array, cov_factor: Array, line: StatusLine
    ) -> None:
        self._objective, self._mean, self._cov_factor = objective, mean, cov_factor
        self._line, self._random = line, np.random.default_rng(0)
        self._z, self._lp = np.zeros((0, mean.size)), np.zeros(0)

    def extend_gaussian(self, count: int) -> Array:
        """Extend the sample to `count` Gaussian draws, and return their log importance ratios."""
        self._add(self._random.standard_normal((count - len(self._z), self._mean.size)))
        return self._lp + 0.5 * np.square(self._z).sum(axis=1)

    def with_student_t(self) -> tuple[Array, Array]:
        """Add Student's t draws. Returns all the draws, standardised, and their mixture weights."""
        (count, dim), df = self._z.shape, _T_DF
        scales = np.sqrt(df / self._random.chisquare(df, (_T_DRAWS, 1)))
        self._add(scales * self._random.standard_normal((_T_DRAWS, dim)))
        squares = np.square(self._z).sum(axis=1)
        constant = math.lgamma((df + dim) / 2) - math.lgamma(df / 2) - dim / 2 * math.log(df / 2)
        log_t = math.log(_T_DRAWS) + constant - (df + dim) / 2 * np.log1p(squares / df)
        weights = _normalised(self._lp - np.logaddexp(math.log(count) - squares / 2, log_t))
        return self._z @ self._cov_factor.T / np.linalg.norm(self._cov_factor, axis=1), weights

    def _add(self, z: Array) -> None:
        self._objective.evaluate_batch(points := self._mean + z @ self._cov_factor.T)
        values = _log_densities(self._objective, self._with_progress(points))
        self._z, self._lp = np.vstack([self._z, z]), np.concatenate([self._lp, values])

    def _with_progress(self, points: Array) -> Iterator[Array]:
        for number, point in enumerate(points, len(self._z) + 1):
            if self._line.is_due():
                self._line.show(f"{self._objective.name}: checking the Gaussian, draw {number}")
            yield point


def _log_densities(objective: Objective, points: Iterable[Array]) -> Array:
    """Evaluate the log-density at each point, with -inf for NaN or overflow."""
    values = np.array([objective.value(point) for point in points])
    return np.where(np.isfinite(values), values, -math.inf)


def _moment_mismatch(standardised: Array, weights: Array) -> str:
    """Describe how the weights change the draws' means or sds, or return '' if only a little."""
    shifts = weights @ standardised
    if (shift := np.abs(shifts).max()) > _MAX_SHIFT:
        return f"importance weights move a mean by {shift:.1f} standard deviations"
    sds = np.sqrt(weights @ np.square(standardised - shifts))
    sd = sds.max() if sds.max() * sds.min() > 1 else sds.min()
    if not 1 / _MAX_SD_RATIO < sd < _MAX_SD_RATIO:
        return f"importance weights multiply a standard deviation by {sd:.2g}"
    return ""


def _least_gaussian(objective: Objective, mean: Array, cov_factor: Array) -> Mask:
    """Mark the least Gaussian entries, moving each with the rest at their conditional mean."""
    moves = _PROBE * (cov_factor / np.linalg.norm(cov_factor, axis=1, keepdims=True)) @ cov_factor.T
    objective.evaluate_batch([mean, *(mean - moves), *(mean + moves)])
    expected = objective.value(mean) - 0.5 * _PROBE**2
    errors = np.abs([_log_densities(objective, mean + side * moves) - expected for side in (-1, 1)])
    worst = errors.clip(max=_PROBE**2).sum(axis=0)  # larger errors count as equally bad
    layout, chosen = objective.layout, np.eye(mean.size)[:, worst >= 0.5 * worst.max()]
    return objective.tangents(mean, chosen).any(axis=1) & layout.varying()


def _normalised(log_ratios: Array) -> Array:
    """Return weights that sum to 1. At least one log-ratio must be finite."""
    ratios = np.exp(log_ratios - log_ratios.max())
    return ratios / ratios.sum()


def _relative_ess(weights: Array) -> float:
    """Return the effective sample size of normalised weights, as a fraction of their number."""
    return float(1 / (weights @ weights) / weights.size)


def pareto_k(log_ratios: Array) -> float:
    """Return the shape of a generalised Pareto fit to the largest ratios, as in PSIS.

    That shape ignores the ratios' spread, so it would find a tail in their rounding
    errors. Where they hardly differ, Hill's estimate is given, which tends to 0 with their spread.
    """
    count = math.ceil(min(log_ratios.size / 5, 3 * math.sqrt(log_ratios.size)))
    largest = np.sort(log_ratios)[-count - 1 :]
    if not np.isfinite(largest).all():
        return math.inf
    ratios = np.exp(largest - largest[-1])
    excesses = ratios[1:] - ratios[0]
    # Ties with the threshold, or a tail so steep that it underflows, leave nothing to fit.
    if _relative_ess(_normalised(log_ratios)) >= _NEAR_UNIFORM or _quartile(excesses) < 1e-300:
        return float(np.mean(largest[1:] - largest[0]))
    return (count * _pareto_shape(excesses) + 0.5 * _PRIOR_POINTS) / (count + _PRIOR_POINTS)


def _pareto_shape(excesses: Array) -> float:
    """Estimate the shape from the posterior mean of shape / scale (Zhang and Stephens 2009)."""
    size = 30 + math.isqrt(excesses.size)
    steps = np.sqrt(size / (np.arange(size) + 0.5)) - 1
    grid = steps / (3 * _quartile(excesses)) - 1 / excesses[-1]
    shapes = np.log1p(grid[:, None] * excesses).mean(axis=1)
    profile = excesses.size * (np.log(grid / shapes) - shapes - 1)
    return float(np.log1p((_normalised(profile) @ grid) * excesses).mean())


def _quartile(ordered: Array) -> float:
    return float(ordered[int(ordered.size / 4 + 0.5) - 1])
