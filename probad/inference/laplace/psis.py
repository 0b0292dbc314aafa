"""Check a Gaussian against the density that it stands for, by weighing its draws."""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from probad._typing import Array
from probad.data.names import listing
from probad.inference.problems import Problem
from probad.inference.report.progress import StatusLine
from probad.mcmc.diagnostics.pareto import normalised, pareto_k, relative_ess
from probad.modeling.transforms.parameterization import Chart

# Each draw is a pass over the data, so more are taken only while the answer is in doubt.
_FIRST_DRAWS, _USUAL_DRAWS, _MOST_DRAWS = 50, 1000, 4000
_ALIKE = 0.995  # the relative_ess at which the first draws are enough
_IN_DOUBT = (0.4, 1.3)  # the k for which the usual ones are not
_MOST_K = 0.7
# A Gaussian's own draws seldom reach a heavy tail, and a small k says nothing of a posterior that
# is too narrow. So the moments are also worked out, with more draws from a Student's t.
_WIDE_DRAWS, _WIDE_DF = 500, 3
_MOST_SHIFT = 1.0  # of a mean, in standard deviations
_MOST_STRETCH = 1.5  # of a standard deviation, either way
_PROBE = 2.5  # in standard deviations


def check_gaussian(
    chart: Chart, mean: Array, cov_factor: Array, line: StatusLine
) -> tuple[float, tuple[Problem, ...]]:
    """Pareto k, and a problem if the Gaussian with this covariance factor is a poor one."""
    if not mean.size:
        return 0.0, ()
    draws = _Draws(chart, mean, cov_factor, line)
    for count in (_FIRST_DRAWS, _USUAL_DRAWS, _MOST_DRAWS):
        log_ratios = draws.extend_gaussian(count)
        k = pareto_k(log_ratios)
        if count == _FIRST_DRAWS:
            if math.isfinite(k) and relative_ess(normalised(log_ratios)) > _ALIKE:
                return k, ()
        elif not _IN_DOUBT[0] < k < _IN_DOUBT[1]:
            break
    if k > _MOST_K:
        evidence = f"the Pareto k of its importance ratios is {k:.2f}, above {_MOST_K}"
    elif not (evidence := _moved(*draws.with_wide_ones())):
        return k, ()
    names = _least_gaussian(chart, mean, cov_factor)
    message = (
        f"The Gaussian is a poor approximation of the posterior: {evidence}. It is furthest off in "
        f"{listing(names)}. Its errors, draws and evidence may mislead. Use sample(), or give "
        "stronger priors or another parametrisation."
    )
    return k, (Problem("poor_approximation", names, message),)


class _Draws:
    """Points `z` in the coordinates that whiten the Gaussian, and the log-density at each."""

    def __init__(self, chart: Chart, mean: Array, cov_factor: Array, line: StatusLine) -> None:
        self._chart, self._mean, self._cov_factor, self._line = chart, mean, cov_factor, line
        self._random = np.random.default_rng(0)
        self._z, self._values = np.zeros((0, mean.size)), np.zeros(0)

    def extend_gaussian(self, count: int) -> Array:
        """Draw until there are so many, and give the log of each one's importance ratio."""
        self._add(self._random.standard_normal((count - len(self._z), self._mean.size)))
        return self._values + 0.5 * np.square(self._z).sum(axis=1)

    def with_wide_ones(self) -> tuple[Array, Array]:
        """All draws in standard deviations from the mean, weighed as one sample of a mixture."""
        (count, dim), df = self._z.shape, _WIDE_DF
        stretches = np.sqrt(df / self._random.chisquare(df, (_WIDE_DRAWS, 1)))
        self._add(stretches * self._random.standard_normal((_WIDE_DRAWS, dim)))
        squares = np.square(self._z).sum(axis=1)
        constant = math.lgamma((df + dim) / 2) - math.lgamma(df / 2) - dim / 2 * math.log(df / 2)
        wide = math.log(_WIDE_DRAWS) + constant - (df + dim) / 2 * np.log1p(squares / df)
        weights = normalised(self._values - np.logaddexp(math.log(count) - squares / 2, wide))
        return self._z @ self._cov_factor.T / np.linalg.norm(self._cov_factor, axis=1), weights

    def _add(self, z: Array) -> None:
        self._chart.foresee(points := self._mean + z @ self._cov_factor.T)
        values = _values(self._chart, self._counted(points))
        self._z, self._values = np.vstack([self._z, z]), np.concatenate([self._values, values])

    def _counted(self, points: Array) -> Iterator[Array]:
        for number, point in enumerate(points, len(self._z) + 1):
            if self._line.is_due():
                self._line.show(f"{self._chart.density.name}: checking the Gaussian, draw {number}")
            yield point


def _values(chart: Chart, points: Iterable[Array]) -> Array:
    """Like a sampler, it rejects a point where the density is undefined or has overflowed."""
    values = np.array([chart.value(point) for point in points])
    return np.where(np.isfinite(values), values, -math.inf)


def _moved(standardised: Array, weights: Array) -> str:
    """A clause on how the weights change the draws' means or spreads. Empty if only a little."""
    shifts = weights @ standardised
    if (shift := np.abs(shifts).max()) > _MOST_SHIFT:
        return f"importance weights move a mean by {shift:.1f} standard deviations"
    spreads = np.sqrt(weights @ np.square(standardised - shifts))
    spread = spreads.max() if spreads.max() * spreads.min() > 1 else spreads.min()
    if not 1 / _MOST_STRETCH < spread < _MOST_STRETCH:
        return f"importance weights multiply a standard deviation by {spread:.2g}"
    return ""


def _least_gaussian(chart: Chart, mean: Array, cov_factor: Array) -> tuple[str, ...]:
    """Move each coordinate to either side, with the rest following as the Gaussian expects."""
    moves = _PROBE * (cov_factor / np.linalg.norm(cov_factor, axis=1, keepdims=True)) @ cov_factor.T
    chart.foresee([mean, *(mean - moves), *(mean + moves)])
    expected = chart.value(mean) - 0.5 * _PROBE**2
    misses = np.abs([_values(chart, mean + side * moves) - expected for side in (-1, 1)])
    worst = misses.clip(max=_PROBE**2).sum(axis=0)  # beyond that, all are simply wrong
    layout, chosen = chart.density.layout, np.eye(mean.size)[:, worst >= 0.5 * worst.max()]
    is_named = chart.tangents(mean, chosen).any(axis=1) & layout.varying()
    return tuple(itertools.compress(layout.entry_names(), is_named))
