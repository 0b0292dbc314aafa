"""One Markov chain, which is run a stretch at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from probad.mcmc import lanes, step_size, transitions
from probad.mcmc.metric import Metric
from probad.mcmc.system import CURRENT, POSITION, STATS, Array, Target
from probad.mcmc.tree import new_spans
from probad.mcmc.warmup import Warmup

_STRETCHES = 8  # that the draws come in, so that chains which share a thread keep abreast
_MOST_STRETCH = 1000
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
        self.warmup_steps = 0
        self.metric = Metric.diagonal(1 / np.sqrt(np.abs(gradient).clip(min=1.0)))
        self._settings, self._random, self._dim = settings, random, start.size
        self._run = compiler(transitions.run_transitions, transitions.argument_types)
        self._warmup: Warmup | None = None
        if settings.warmup:
            self._warmup = Warmup(settings.warmup, settings.metric, start.size, STATS)
        self._points = lanes.zeros(4, 4, start.size)
        self._points[CURRENT, POSITION, : start.size] = start
        self._spans = new_spans(settings.max_depth, start.size)
        self._states, self._tuners = np.zeros(1, transitions.STATE), np.zeros(1, step_size.TUNER)
        self._state, self._tuner = self._states[0], self._tuners[0]
        self._state["max_depth"] = settings.max_depth
        self._state["needs_gradient"] = self._state["needs_search"] = True
        self._state["is_tuning"] = bool(settings.warmup)
        self._tuner["target"] = settings.target_accept
        self._use_hmc_if_asked(math.pi if not settings.warmup else 0.0)

    @property
    def done(self) -> int:
        """Transitions so far, the warm-up's included. Any thread may ask."""
        return int(self._state["done"])

    def recent(self) -> tuple[Array, Array, Array]:
        """The log-densities, positions and gradients of the latter half of the warm-up so far."""
        warmup, half = self._warmup, slice(self.done // 2, self.done)
        assert warmup
        return warmup.stats["lp"][half], warmup.positions[half], warmup.gradients[half]

    def move_to(self, other: "Chain") -> None:
        """Go on with the warm-up from where another chain is, with what it has learnt."""
        self._points[CURRENT], self.metric = other._points[CURRENT], other.metric
        self._state["needs_gradient"] = self._state["needs_search"] = True
        assert self._warmup
        self._warmup.forget()

    def advance(self) -> None:
        if self._warmup is None:
            self._draw()
        else:
            self._warm_up(self._warmup)

    def _draw(self) -> None:
        length = min(-(-len(self.draws) // _STRETCHES), _MOST_STRETCH)
        stats = self.stats[self.kept : self.kept + length]
        positions = np.empty((len(stats), self._dim))
        count = self._transitions(positions, positions[:0], stats)
        self.target.constrain(positions[:count], self.draws[self.kept : self.kept + count])
        self.kept += count

    def _warm_up(self, warmup: Warmup) -> None:
        window = warmup.next_window()
        self._transitions(warmup.positions[window], warmup.gradients[window], warmup.stats[window])
        if self.target.halt[0]:
            return
        if window.stop == warmup.length:
            self._use_hmc_if_asked(warmup.path_length())
            self.warmup_steps = int(warmup.stats["n_steps"].sum())
            self._state["is_tuning"], self._warmup = False, None
            return
        old, self.metric = self.metric, warmup.learn(self.metric)
        self._state["needs_search"] = _change(old, self.metric) > _SMALL_CHANGE
        if warmup.is_metric_final:
            self._tuner["mean_count"] = 0
            depth, extra = warmup.depth_and_shortfall()
            is_known = not self._state["needs_search"]  # or the metric was what slowed it
            if is_known and extra and depth + extra < self._settings.max_depth - 1:
                self._state["min_depth"] = depth + extra
            self._use_hmc_if_asked(warmup.path_length())

    def _use_hmc_if_asked(self, path_length: float) -> None:
        """Until then the warm-up runs NUTS, which finds how long a path should be."""
        if self._settings.method == "hmc" and not self._state["path_length"]:
            self._state["path_length"] = path_length

    def _transitions(self, positions: Array, gradients: Array, stats: Any) -> int:
        own = self._states, self._tuners, self._points, self._spans, self._random
        return self._run(self.metric.with_target(self.target), *own, positions, gradients, stats)


def _change(old: Metric, new: Metric) -> float:
    narrowest = [math.log1p(each.stretches.min(initial=0.0)) for each in (old, new)]
    return max(np.abs(np.log(new.scale / old.scale)).max(), abs(narrowest[0] - narrowest[1]))
