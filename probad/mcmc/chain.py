"""One Markov chain, which is run a stretch at a time."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from probad._typing import Array
from probad.mcmc import sampling_loop
from probad.mcmc.adaptation import step_size
from probad.mcmc.adaptation.preconditioner import Geometry
from probad.mcmc.adaptation.warmup import Warmup
from probad.mcmc.kernels import simd
from probad.mcmc.kernels.metric import Metric
from probad.mcmc.kernels.nuts import new_spans
from probad.mcmc.kernels.skew_transform import straightened
from probad.mcmc.kernels.system import CURRENT, MOMENTUM, POSITION, STATS, Target

_STRETCHES = 8  # that the draws come in, so that chains which share a thread keep abreast
_MOST_STRETCH = 1000
_BRIEF_SECONDS = 0.05  # no stretch need be shorter
# A metric's width in any direction may change by this much, in logs, with no new search.
_SMALL_CHANGE = 0.7

Compiler = Callable[[Callable[..., Any], Callable[[], tuple[Any, ...]]], Any]


@dataclass(frozen=True)
class Settings:
    warmup: int
    method: str
    metric: str
    target_accept: float
    max_depth: int
    may_end_early: bool = False  # the warm-up

    def bytes_needed(self, draws: int, dim: int) -> int:
        """Roughly, by one chain, apart from the draws that it keeps."""
        vectors = 4 * self.warmup + min(draws, _MOST_STRETCH) + 3 * self.max_depth + 32
        vectors += 8 * dim if self.metric == "dense" else 0
        return 8 * dim * vectors + 2 * STATS.itemsize * (self.warmup + draws)


class Chain:
    """Its draws depend on its arguments alone. The first `kept` rows of `draws` are filled."""

    def __init__(
        self,
        target: Target,
        start: Array,
        gradient: Array,
        draws: Array,
        settings: Settings,
        random: np.random.Generator,
        compiler: Compiler,
    ) -> None:
        """`compiler` is given a function and one that lists its argument types."""
        self.target, self.draws, self.kept = target, draws, 0
        self.stats = np.zeros(len(draws), STATS)
        self.warmup_steps, self._seconds_each = 0, math.inf
        self._adopt(Geometry(Metric.diagonal(1 / np.sqrt(np.abs(gradient).clip(min=1.0)))))
        self._settings, self._random, self._dim = settings, random, start.size
        # Called directly, since Numba is slow to work out the types of a generator and a tuple.
        dispatcher = compiler(sampling_loop.run_transitions, sampling_loop.argument_types)
        (self._run,) = (each.entry_point for each in dispatcher.overloads.values())
        self._warmup: Warmup | None = None
        if settings.warmup:
            self._warmup = Warmup(
                settings.warmup, settings.may_end_early, settings.metric, start.size, STATS
            )
        self._points = simd.zeros(4, 4, start.size)
        self._points[CURRENT, POSITION, : start.size] = start
        self._spans = new_spans(settings.max_depth, start.size)
        self._states, self._tuners = np.zeros(1, sampling_loop.STATE), np.zeros(1, step_size.TUNER)
        self._state, self._tuner = self._states[0], self._tuners[0]
        self._state["max_depth"] = settings.max_depth
        self._state["needs_gradient"] = self._state["needs_search"] = True
        self._state["is_tuning"] = bool(settings.warmup)
        self._tuner["target"] = settings.target_accept
        self._use_hmc_if_asked(math.pi if not settings.warmup else 0.0)

    @property
    def done(self) -> int:
        """Transitions so far, with a finished warm-up counted in full. Any thread may ask."""
        return int(self._state["done"])

    def recent(self) -> tuple[Array, Array, Array]:
        """The log-densities, positions and gradients of the latter half of the warm-up so far."""
        warmup, half = self._warmup, slice(self.done // 2, self.done)
        assert warmup
        return warmup.stats["lp"][half], warmup.positions[half], warmup.gradients[half]

    def move_to(self, other: "Chain") -> None:
        """Go on with the warm-up from where another chain is, with what it has learnt."""
        self._points[CURRENT] = other._points[CURRENT]
        self._adopt(Geometry(other.metric))
        self._state["needs_gradient"] = self._state["needs_search"] = True
        assert self._warmup
        self._warmup.forget()

    def advance(self) -> None:
        if self._warmup is None:
            self._draw()
        else:
            self._warm_up(self._warmup)

    def _draw(self) -> None:
        brief = int(_BRIEF_SECONDS / self._seconds_each)  # lengths do not affect the draws
        length = min(max(-(-len(self.draws) // _STRETCHES), brief), _MOST_STRETCH)
        stats = self.stats[self.kept : self.kept + length]
        positions = np.empty((len(stats), self._dim))
        count = self._transitions(positions, positions[:0], stats)
        self.target.constrain(positions[:count], self.draws[self.kept : self.kept + count])
        self.kept += count

    def _warm_up(self, warmup: Warmup) -> None:
        # Not until now, so that chains which are compared or moved have the target's coordinates.
        if warmup.is_metric_final and warmup.window.stop:
            self._learn_for_good(warmup)
        window, self._state["most_steps"] = warmup.next_window()
        rows = warmup.positions[window], warmup.gradients[window], warmup.stats[window]
        count = self._transitions(*rows)
        if self.target.halt[0]:
            return
        warmup.close_window(count)
        if warmup.has_ended:
            self._use_hmc_if_asked(warmup.path_length())
            self.warmup_steps, self._state["done"] = warmup.total_steps, self._settings.warmup
            self._state["is_tuning"], self._warmup = False, None
        elif not warmup.is_metric_final:
            self._learn(warmup)

    def _learn(self, warmup: Warmup) -> None:
        old = self.metric
        self._adopt(warmup.learn(old))
        self._state["needs_search"] = has_changed = _change(old, self.metric) > _SMALL_CHANGE
        if warmup.has_arrived and not has_changed:
            step_size.steady(self._tuner)

    def _learn_for_good(self, warmup: Warmup) -> None:
        self._learn(warmup)
        if self._system.bends.size:
            position, gradient = self._points[CURRENT, :MOMENTUM, None]
            position[:] = straightened(self._system.bends, position, gradient)[0]
            self._state["needs_gradient"] = True
        self._tuner["mean_count"] = 0
        depth, extra = warmup.depth_and_shortfall()
        is_known = not self._state["needs_search"]  # or the metric was what slowed it
        if is_known and extra and depth + extra < self._settings.max_depth - 1:
            self._state["min_depth"] = depth + extra
        if warmup.has_arrived:
            self._state["patient_depth"] = min(depth + 1, self._settings.max_depth - 2)
        self._use_hmc_if_asked(warmup.path_length())

    def _adopt(self, geometry: Geometry) -> None:
        self.metric, curvature, bends = geometry
        self._system = self.metric.with_target(self.target, curvature, bends)

    def _use_hmc_if_asked(self, path_length: float) -> None:
        """Until then the warm-up runs NUTS, which finds how long a path should be."""
        if self._settings.method == "hmc" and not self._state["path_length"]:
            self._state["path_length"] = path_length

    def _transitions(self, positions: Array, gradients: Array, stats: Any) -> int:
        own = self._states, self._tuners, self._points, self._spans, self._random
        began = time.perf_counter()
        count = self._run(self._system, *own, positions, gradients, stats)
        self._seconds_each = max(time.perf_counter() - began, 1e-6) / max(count, 1)
        return count


def _change(old: Metric, new: Metric) -> float:
    narrowest = [math.log1p(each.stretches.min(initial=0.0)) for each in (old, new)]
    return max(np.abs(np.log(new.scale / old.scale)).max(), abs(narrowest[0] - narrowest[1]))
