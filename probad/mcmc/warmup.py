"""The warm-up's schedule: when the metric is learnt anew, and from which draws."""

import math
import statistics
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad.mcmc.estimation import estimate
from probad.mcmc.metric import Metric

_FINAL_SHARE = 0.15  # of the warm-up, which tunes the step size alone
_FEWEST_FINAL = 10
_FORGOTTEN_SHARE = 0.4  # of the draws so far, which are too old to learn from
_FEWEST_DRAWS = 3
_MOST_DRAWS = 1000  # unless there are more dimensions than that to span
# Trajectories of more steps than this are worth frequent, searching updates.
_MANY_STEPS = 12
# In so few, "auto" warms up with all directions. Proving each one takes draws that have mixed.
_FEW_DIMENSIONS = 32
_SLOW_CORRELATIONS = (0.6, 0.75)  # between successive draws; each one passed doubles the paths
_DRAWS_FOR_MIXING = 120


def default_length(dim: int, kind: str) -> int:
    if kind == "diag":
        return 400
    return max(400, 4 * dim if kind == "dense" else min(4 * dim, 800))


class Warmup:
    """It keeps the warm-up's draws, which come in windows."""

    def __init__(self, length: int, kind: str, dim: int, stats: np.dtype[Any]) -> None:
        self.length, self._kind = length, kind
        self._last_update = length - max(_FEWEST_FINAL, round(_FINAL_SHARE * length))
        self.positions, self.gradients = np.empty((2, length, dim))
        self.stats = np.zeros(length, stats)
        self.window = slice(0, 0)
        self._steps, self._first_useful = math.inf, 0

    def forget(self) -> None:
        self._first_useful = self.window.stop

    def next_window(self) -> slice:
        start = self.window.stop
        stop = start + max(4, round(start * (0.3 if self._steps > _MANY_STEPS else 1.0)))
        if start >= self._last_update:
            stop = self.length
        elif 1.15 * stop > self._last_update:
            stop = self._last_update
        self.window = slice(start, stop)
        return self.window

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
        jumps = np.square(np.diff(positions, axis=0)).mean(axis=0)
        limits = (2 * (1 - each) * positions.var(axis=0) for each in _SLOW_CORRELATIONS)
        return depth, sum(bool((jumps < limit).any()) for limit in limits)

    def path_length(self) -> float:
        """The mean length of the last window's trajectories, in whitened coordinates."""
        stats = self.stats[self.window]
        return float((stats["n_steps"] * stats["step_size"]).mean())

    def learn(self, old: Metric) -> Metric:
        """A metric from the recent draws."""
        self._steps = statistics.median(self.stats["n_steps"][self.window].tolist())
        chosen = self._recent_draws()
        if len(chosen) < _FEWEST_DRAWS:
            return old
        rank, most_rank = len(old.stretches), 0
        if rank or self._steps > _MANY_STEPS or self.is_metric_final:
            most_rank = max(16, 2 * rank, int(self._steps))
        positions, gradients = self.positions[chosen], self.gradients[chosen]
        is_cheap = most_rank and positions.shape[1] <= _FEW_DIMENSIONS and not self.is_metric_final
        kind = "dense" if self._kind == "auto" and is_cheap else self._kind
        return estimate(kind, positions, gradients, old, most_rank)

    def _recent_draws(self) -> NDArray[np.intp]:
        stop, dim = self.window.stop, self.positions.shape[1]
        first = self._first_recent
        stats = self.stats[first:stop]
        # Draws far below the latest are from the climb to the posterior, not from its bulk.
        lowest = stats["lp"][len(stats) // 2 :].min() - 10 - 3 * math.sqrt(dim)
        (chosen,) = (stats["has_moved"] & (stats["lp"] >= lowest)).nonzero()
        most = max(_MOST_DRAWS, 3 * dim if self._kind == "dense" else 0)
        return first + chosen[:: 1 + len(chosen) // most]
