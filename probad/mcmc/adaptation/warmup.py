"""The warm-up schedule: when the metric is re-estimated, and from which draws."""

import math
import statistics
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.mcmc.adaptation.mass_matrix import estimate, strongest_part
from probad.mcmc.adaptation.preconditioner import (
    HIGH_CAUTION,
    Preconditioner,
    fit_linear,
    fit_with_transform,
)
from probad.mcmc.kernels.metric import Metric
from probad.mcmc.kernels.system import STATS
from probad.mcmc.kernels.transform import from_target, has_stretch

_FINAL_FRACTION = 0.15  # of the warm-up, which tunes the step size alone
_MIN_FINAL = 10
_DISCARDED_FRACTION = 0.4  # of the draws so far, which are too old to estimate from
_LARGE_CHANGE = math.log(10.0)  # in the log of a scale, which makes earlier draws useless
# Windows grow even across restarts, since a slow approach may need a metric with correlations.
_MIN_GROWTH, _SLOW_APPROACH = 0.2, 40
_MIN_DRAWS = 3
_MAX_DRAWS = 1000  # unless there are more dimensions than that to span
_MIN_TO_DETECT_TRANSIENT, _MIN_STATIONARY, _MIN_TO_DETECT_FUNNEL = 5, 16, 50  # draws
# Trajectories of more steps than this make frequent updates of a high rank worthwhile.
_LONG_TRAJECTORY = 8
# A window ends early once it exceeds this many steps per draw and this fraction of earlier steps.
_BUDGET_PER_DRAW, _BUDGET_FRACTION = 10, 0.3
# Up to this dimension "auto" warms up with a dense metric: validating a rank needs mixed draws.
_MAX_DENSE_DIM = 32
# Up to this one it does so even for short trajectories, and with enough draws skips validation.
_MAX_UNVALIDATED_DIM, _DRAWS_PER_DIM = 6, 12
_HIGH_AUTOCORRELATIONS = (0.6, 0.75, 0.9)  # at lag 1; each one exceeded doubles the trajectories
_DRAWS_FOR_LAG_1 = 120

# After this fraction of a default warm-up, a metric under which enough draws mix well is final.
_EARLIEST_FRACTION, _MIN_TO_END_EARLY, _LOW_AUTOCORRELATION = 0.35, 75, 0.5
_EARLY_FINAL = 60  # transitions that then tune the step size
_EXTENSION, _MIN_EXTENSION = 200, 60  # transitions that explore the tails under a first stretch


def default_length(dim: int, kind: str) -> int:
    if kind == "diag":
        return 400
    return max(400, 4 * dim if kind == "dense" else min(4 * dim, 800))


class Warmup:
    """The draws of one chain's warm-up, and the adaptation windows that they come in.

    A flexible warm-up may end early. It also starts to count again, up to twice its length in all,
    for as long as the chain is approaching the posterior or finding its scales, and may be
    extended within that limit to explore heavy tails.
    """

    def __init__(self, length: int, is_flexible: bool, kind: str, dim: int) -> None:
        self._kind, self._is_flexible, self._length = kind, is_flexible, length
        capacity = 2 * length if is_flexible else length
        self.positions, self.gradients = np.empty((2, capacity, dim))
        self.stats = np.zeros(capacity, STATS)
        self.window = slice(0, 0)
        self.total_steps, self._typical_steps, self._is_costly = 0, math.inf, True
        self._extended_at = 0  # where the added window begins, if there is one
        self.restart(0)

    def restart(self, origin: int) -> None:
        """Begin the windows again, without the draws before `origin`."""
        self._in_transient, self._correlations_vary, self._origin = True, False, origin
        self._end = min(origin + self._length, len(self.stats))
        self._earliest = self._end - round((1 - _EARLIEST_FRACTION) * self._length)
        self._last_update = self._end - max(_MIN_FINAL, round(_FINAL_FRACTION * self._length))

    def extend(self) -> bool:
        """Add a window and another final update, once and if there is room. Say whether it did."""
        stop = self.window.stop
        end = max(self._end, min(stop + _EXTENSION + _EARLY_FINAL, len(self.stats)))
        if self._extended_at or end - _EARLY_FINAL - stop < _MIN_EXTENSION:
            return False
        self._last_update, self._end = end - _EARLY_FINAL, end
        self._extended_at, self._correlations_vary = stop, False
        return True

    @property
    def done(self) -> int:
        """The transitions so far that count towards the length."""
        uncounted = min(self._origin, len(self.stats) - self._length)
        return self.window.stop - max(uncounted, self._end - self._length)

    def next_window(self) -> tuple[slice, int]:
        """Return the next window and its budget of leapfrog steps. A new metric may save many."""
        start = self.window.stop
        if start >= self._last_update:
            return slice(start, self._end), sys.maxsize
        if self._extended_at:
            return slice(start, self._last_update), sys.maxsize
        growth = 0.3 if self._is_costly else 1.0 if self._in_transient else 3.0
        stop = start + max(4, round((start - self._origin) * growth), round(start * _MIN_GROWTH))
        limit = min(each for each in (self._earliest, self._last_update) if each > start)
        stop = limit if stop + 0.25 * (stop - self._origin) > limit else stop
        budget = _BUDGET_PER_DRAW * max(start - self._origin, stop - start)
        return slice(start, stop), max(budget, round(_BUDGET_FRACTION * self.total_steps))

    def close_window(self, length: int) -> None:
        self.window = slice(self.window.stop, self.window.stop + length)
        steps = self.stats["n_steps"][self.window].tolist()
        self.total_steps += sum(steps)
        # The median alone would miss a few very long trajectories.
        self._typical_steps = max(statistics.median(steps), sum(steps) / length / 2)
        self._is_costly = self._typical_steps > _LONG_TRAJECTORY
        is_due = self._is_flexible and self._earliest <= self.window.stop < self._last_update
        if is_due and self._mixes_well():
            self._last_update, self._end = self.window.stop, self.window.stop + _EARLY_FINAL

    @property
    def has_ended(self) -> bool:
        return self.window.stop == self._end

    @property
    def is_stationary(self) -> bool:
        """Whether the draws behind the last estimate were clearly past the initial transient."""
        return not self._in_transient and self.window.stop - self._first_recent >= _MIN_STATIONARY

    @property
    def is_metric_final(self) -> bool:
        return self.window.stop >= self._last_update

    @property
    def _first_recent(self) -> int:
        stop = self._extended_at or self.window.stop
        return self._origin + int(_DISCARDED_FRACTION * (stop - self._origin))

    def depth_and_extra_doublings(self, transform: Any) -> tuple[int, int]:
        """Return the median depth of the recent trees, and how many doublings to add to it.

        Along a curved ridge the fast directions make a U-turn long before the slow ones have moved.
        Longer trajectories then give less correlated draws, at the same cost per effective draw.
        """
        # The latest alone, since the earlier ones had a worse metric.
        positions = self.positions[self._first_recent : self.window.stop][-_DRAWS_FOR_LAG_1:]
        depth = round(statistics.median(self.stats["tree_depth"][self.window].tolist()))
        if len(positions) < _DRAWS_FOR_LAG_1:
            return depth, 0
        if self._extended_at:  # in a heavy tail, one excursion would decide the correlation
            positions = from_target(transform, positions, positions)[0]
        correlation = _max_autocorrelation(positions)
        return depth, sum(correlation > each for each in _HIGH_AUTOCORRELATIONS)

    def _mixes_well(self) -> bool:
        """Whether short trajectories already give good draws, so that adaptation can end."""
        recent = slice(self._first_recent, self.window.stop)
        if self._is_costly or recent.stop - recent.start < _MIN_TO_END_EARLY:
            return False
        return _max_autocorrelation(self.positions[recent]) < _LOW_AUTOCORRELATION

    def trajectory_length(self) -> float:
        """Return the mean length of the last window's trajectories, in whitened coordinates."""
        stats = self.stats[self.window]
        return float((stats["n_steps"] * stats["step_size"]).mean())

    def fit_preconditioner(self, old: Metric) -> Preconditioner:
        """Fit a preconditioner to the recent draws. Only a final one has a transform.

        If the posterior is far from normal under the metric, its correlations change from place to
        place, as in a funnel. A metric that fits them in the bulk makes the tails hard to reach,
        so "auto" then keeps only the strongest.
        """
        chosen = self._recent_draws()
        if len(chosen) < _MIN_DRAWS:
            return Preconditioner(old)
        dim, rank, max_rank = old.scale.size, len(old.eigenvalues), 0
        is_slow = self._is_costly or self._origin > _SLOW_APPROACH
        if rank or dim <= _MAX_UNVALIDATED_DIM or is_slow or self.is_metric_final:
            max_rank = max(16, 2 * rank, int(self._typical_steps))
        draws = self.positions[chosen], self.gradients[chosen]
        is_cheap = max_rank and dim <= _MAX_DENSE_DIM and not self.is_metric_final
        kind = "dense" if self._kind == "auto" and is_cheap else self._kind
        has_plenty = dim <= min(_MAX_UNVALIDATED_DIM, len(chosen) / _DRAWS_PER_DIM)
        skip_validation = has_plenty and not self._is_costly

        def estimator(positions: Array, gradients: Array) -> Metric:
            metric = estimate(kind, positions, gradients, old, max_rank, skip_validation)
            return strongest_part(metric) if self._correlations_vary else metric

        def fit() -> Preconditioner:
            if self.is_metric_final:
                return fit_with_transform(estimator, *draws, old)
            return fit_linear(estimator, *draws)

        fitted = fit()
        if self._correlations_vary and has_stretch(fitted.transform):
            self._correlations_vary = False  # the heavy tails may have been all that was not normal
            full = fit()
            fitted = full if has_stretch(full.transform) else fitted
        can_tell = self._kind == "auto" and len(chosen) >= _MIN_TO_DETECT_FUNNEL
        if can_tell and fitted.caution >= HIGH_CAUTION and not self._correlations_vary:
            self._correlations_vary = True
            fitted = fit()
        if not self.is_metric_final and self._is_approaching(old, fitted.metric):
            self.restart(self.window.start)
        return fitted

    def _is_approaching(self, old: Metric, new: Metric) -> bool:
        """Whether the last window changed the log-density or a scale too much to be typical."""
        lp, change = self.stats["lp"][self.window], np.abs(np.log(new.scale / old.scale)).max()
        return change > _LARGE_CHANGE or lp[-1] - lp[0] > _typical_range(old.scale.size)

    def _recent_draws(self) -> NDArray[np.intp]:
        stop, dim = self.window.stop, self.positions.shape[1]
        first = self._first_recent
        stats = self.stats[first:stop]
        # Draws far below the latest are from the initial transient, not the typical set.
        lowest = stats["lp"][len(stats) // 2 :].min() - _typical_range(dim)
        is_high = stats["lp"] >= lowest
        self._in_transient = len(stats) < _MIN_TO_DETECT_TRANSIENT or not is_high[0]
        (chosen,) = (stats["has_moved"] & is_high).nonzero()
        limit = max(_MAX_DRAWS, 3 * dim if self._kind == "dense" else 0)
        return first + chosen[:: 1 + len(chosen) // limit]


def _typical_range(dim: int) -> float:
    """Return a difference of log-densities that is too large for two draws from the posterior."""
    return 10 + 3 * math.sqrt(dim)


@np.errstate(all="ignore")
def _max_autocorrelation(positions: Array) -> float:
    """Return the highest lag-1 autocorrelation of any coordinate, or NaN if one never moves."""
    jumps, centred = (positions[1:] - positions[:-1]).T, (positions - positions.mean(axis=0)).T
    ratios = np.vecdot(jumps, jumps) / np.vecdot(centred, centred)
    return 1 - 0.5 * float(ratios.min()) * len(positions) / (len(positions) - 1)
