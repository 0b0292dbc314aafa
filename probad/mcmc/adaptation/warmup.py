"""The warm-up's schedule: when the metric is learnt anew, and from which draws."""

import functools
import math
import statistics
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.mcmc.adaptation.mass_matrix import estimate
from probad.mcmc.adaptation.preconditioner import Geometry, with_useful_bends, without_bends
from probad.mcmc.kernels.metric import Metric

_FINAL_SHARE = 0.15  # of the warm-up, which tunes the step size alone
_FEWEST_FINAL = 10
_FORGOTTEN_SHARE = 0.4  # of the draws so far, which are too old to learn from
_FEWEST_DRAWS = 3
_MOST_DRAWS = 1000  # unless there are more dimensions than that to span
_FEWEST_TO_SEE_CLIMB, _FEWEST_TO_ARRIVE = 5, 16  # draws
# Trajectories of more steps than this are worth frequent, searching updates.
_MANY_STEPS = 8
# A window is cut short past so many steps a draw, and this share of all the steps before it.
_USUAL_STEPS, _COSTLY_SHARE = 10, 0.3
# In so few, "auto" warms up with all directions. Proving each one takes draws that have mixed.
_FEW_DIMENSIONS = 32
# In so few it always does, and keeps them if short trajectories gave so many draws for each.
_FEWEST_DIMENSIONS, _DRAWS_FOR_TRUST = 6, 12
_SLOW_CORRELATIONS = (0.6, 0.75)  # between successive draws; each one passed doubles the paths
_DRAWS_FOR_MIXING = 120

# After this share of a default warm-up, a metric under which enough draws mix well is final.
_EARLIEST_SHARE, _FEWEST_TO_JUDGE, _QUICK_CORRELATION = 0.35, 75, 0.5
_EARLY_FINAL = 60  # transitions that then tune the step size


def default_length(dim: int, kind: str) -> int:
    if kind == "diag":
        return 400
    return max(400, 4 * dim if kind == "dense" else min(4 * dim, 800))


class Warmup:
    """It keeps the warm-up's draws, which come in windows."""

    def __init__(
        self, length: int, may_end_early: bool, kind: str, dim: int, stats: np.dtype[Any]
    ) -> None:
        self._kind, self._may_end_early = kind, may_end_early
        self._earliest = round(_EARLIEST_SHARE * length)
        self.positions, self.gradients = np.empty((2, length, dim))
        self.stats = np.zeros(length, stats)
        self.window = slice(0, 0)
        self.total_steps, self._steps = 0, math.inf
        self.forget()

    def forget(self) -> None:
        self._is_climbing = True
        self._first_useful, self._end = self.window.stop, len(self.stats)
        self._last_update = self._end - max(_FEWEST_FINAL, round(_FINAL_SHARE * self._end))

    def next_window(self) -> tuple[slice, int]:
        """Also the steps after which it is to be cut short, since a new metric may save many."""
        start = self.window.stop
        if start >= self._last_update:
            return slice(start, self._end), sys.maxsize
        growth = 0.3 if self._steps > _MANY_STEPS else 1.0 if self._is_climbing else 3.0
        stop = start + max(4, round(start * growth))
        limit = min(each for each in (self._earliest, self._last_update) if each > start)
        stop = limit if 1.25 * stop > limit else stop
        usual_steps = _USUAL_STEPS * max(start, stop - start)
        return slice(start, stop), max(usual_steps, round(_COSTLY_SHARE * self.total_steps))

    def close_window(self, length: int) -> None:
        self.window = slice(self.window.stop, self.window.stop + length)
        steps = self.stats["n_steps"][self.window].tolist()
        self.total_steps += sum(steps)
        # The median alone would miss a few very long trajectories.
        self._steps = max(statistics.median(steps), sum(steps) / length / 2)
        is_due = self._may_end_early and self._earliest <= self.window.stop < self._last_update
        if is_due and self._mixes_well():
            self._last_update, self._end = self.window.stop, self.window.stop + _EARLY_FINAL

    @property
    def has_ended(self) -> bool:
        return self.window.stop == self._end

    @property
    def has_arrived(self) -> bool:
        """Whether the draws last learnt from were clearly past the climb to the posterior."""
        return not self._is_climbing and self.window.stop - self._first_recent >= _FEWEST_TO_ARRIVE

    @property
    def is_metric_final(self) -> bool:
        return self.window.stop >= self._last_update

    @property
    def _first_recent(self) -> int:
        return max(self._first_useful, int(_FORGOTTEN_SHARE * self.window.stop))

    def depth_and_shortfall(self) -> tuple[int, int]:
        """The usual depth of the recent trees, and by how much they should grow.

        Along a curved ridge the quick directions make a U-turn long before the slow ones have got
        anywhere. Longer paths then give more to each draw, at the same cost per effective draw.
        """
        # The latest alone, since the earlier ones had a worse metric.
        positions = self.positions[self._first_recent : self.window.stop][-_DRAWS_FOR_MIXING:]
        depth = round(statistics.median(self.stats["tree_depth"][self.window].tolist()))
        if len(positions) < _DRAWS_FOR_MIXING:
            return depth, 0
        correlation = _highest_correlation(positions)
        return depth, sum(correlation > each for each in _SLOW_CORRELATIONS)

    def _mixes_well(self) -> bool:
        """Whether short trajectories already give good draws, so that little is left to learn."""
        recent = slice(self._first_recent, self.window.stop)
        if self._steps > _MANY_STEPS or recent.stop - recent.start < _FEWEST_TO_JUDGE:
            return False
        return _highest_correlation(self.positions[recent]) < _QUICK_CORRELATION

    def path_length(self) -> float:
        """The mean length of the last window's trajectories, in whitened coordinates."""
        stats = self.stats[self.window]
        return float((stats["n_steps"] * stats["step_size"]).mean())

    def learn(self, old: Metric) -> Geometry:
        """From the recent draws. Only the final geometry may have bends."""
        chosen = self._recent_draws()
        if len(chosen) < _FEWEST_DRAWS:
            return Geometry(old)
        dim, rank, most_rank = old.scale.size, len(old.stretches), 0
        if rank or dim <= _FEWEST_DIMENSIONS or self._steps > _MANY_STEPS or self.is_metric_final:
            most_rank = max(16, 2 * rank, int(self._steps))
        draws = self.positions[chosen], self.gradients[chosen]
        is_cheap = most_rank and dim <= _FEW_DIMENSIONS and not self.is_metric_final
        kind = "dense" if self._kind == "auto" and is_cheap else self._kind
        has_plenty = dim <= min(_FEWEST_DIMENSIONS, len(chosen) / _DRAWS_FOR_TRUST)
        is_trusted = has_plenty and self._steps <= _MANY_STEPS
        estimator = functools.partial(
            estimate, kind, old=old, most_rank=most_rank, is_trusted=is_trusted
        )
        if self.is_metric_final:
            return with_useful_bends(estimator, *draws, old)
        return without_bends(estimator, *draws)

    def _recent_draws(self) -> NDArray[np.intp]:
        stop, dim = self.window.stop, self.positions.shape[1]
        first = self._first_recent
        stats = self.stats[first:stop]
        # Draws far below the latest are from the climb to the posterior, not from its bulk.
        lowest = stats["lp"][len(stats) // 2 :].min() - 10 - 3 * math.sqrt(dim)
        is_high = stats["lp"] >= lowest
        self._is_climbing = len(stats) < _FEWEST_TO_SEE_CLIMB or not is_high[0]
        (chosen,) = (stats["has_moved"] & is_high).nonzero()
        most = max(_MOST_DRAWS, 3 * dim if self._kind == "dense" else 0)
        return first + chosen[:: 1 + len(chosen) // most]


@np.errstate(all="ignore")
def _highest_correlation(positions: Array) -> float:
    """Between successive draws of any coordinate. It is NaN if one never moves."""
    jumps, centred = (positions[1:] - positions[:-1]).T, (positions - positions.mean(axis=0)).T
    ratios = np.vecdot(jumps, jumps) / np.vecdot(centred, centred)
    return 1 - 0.5 * float(ratios.min()) * len(positions) / (len(positions) - 1)
