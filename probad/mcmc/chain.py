"""One Markov chain, which is advanced one warm-up window or one batch of draws at a time."""

import functools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from probad._typing import Array
from probad.mcmc import sampling_loop
from probad.mcmc.adaptation.preconditioner import Preconditioner
from probad.mcmc.adaptation.warmup import Warmup
from probad.mcmc.kernels import simd
from probad.mcmc.kernels.metric import Metric
from probad.mcmc.kernels.nuts import new_subtree_stack
from probad.mcmc.kernels.system import CURRENT, MOMENTUM, POINTS, POSITION, STATS, Target
from probad.mcmc.kernels.transform import from_target, has_stretch

_BATCHES = 8  # of draws, so that chains that share a thread advance together
_MAX_BATCH = 1000
_MIN_BATCH_SECONDS = 0.05  # a shorter batch would only add overhead
# If the log of a metric's scale changes by more than this, the step size is searched for again.
_SMALL_CHANGE = 0.7
# The energy error above which a step is halved, on a posterior that is nearly normal. A tighter
# tolerance carries more trajectories into narrow tails, but there would only waste gradients.
_TOLERANCE = 4.0
_CAUTIOUS_TARGET = 0.9  # the highest acceptance rate that caution alone asks for

Compiler = Callable[[Callable[..., Any], Callable[[], tuple[Any, ...]]], Any]


@dataclass(frozen=True)
class Settings:
    """The options of `sample` that one chain needs."""

    warmup: int
    method: str
    metric: str
    target_accept: float
    max_depth: int
    is_flexible: bool = False  # whether the warm-up may be shorter or longer

    def bytes_needed(self, draws: int, dim: int) -> int:
        """Estimate one chain's working memory, apart from the draws that it keeps."""
        vectors = 6 * self.warmup + min(draws, _MAX_BATCH) + 3 * self.max_depth + 32
        vectors += 8 * dim if self.metric == "dense" else 0
        return 8 * dim * vectors + 2 * STATS.itemsize * (2 * self.warmup + draws)


class Chain:
    """A chain whose draws depend on its arguments alone. It has filled `kept` rows of `draws`."""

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
        """`compiler` is called with a function, and another that returns its argument types."""
        self.target, self.draws, self.kept = target, draws, 0
        self.stats = np.zeros(len(draws), STATS)
        self.warmup_steps, self._seconds_per_draw = 0, math.inf
        self.settings, self._random, self._dim = settings, random, start.size
        self._run = _entry_point(compiler)
        schedule = settings.warmup, settings.is_flexible, settings.metric
        self._warmup = Warmup(*schedule, start.size) if settings.warmup else None
        self._points = simd.zeros(len(POINTS), 4, start.size)
        self._points[CURRENT, POSITION, : start.size] = start
        self._subtrees = new_subtree_stack(settings.max_depth, start.size)
        self._states = np.zeros(1, sampling_loop.STATE)
        self._state = self._states[0]
        self._state["max_depth"] = settings.max_depth
        self._state["needs_gradient"] = self._state["needs_search"] = True
        self._state["is_adapting"] = bool(settings.warmup)
        scale = 1 / np.sqrt(np.abs(gradient).clip(min=1.0))
        self._precondition(Preconditioner(Metric.diagonal(scale)))
        self._switch_to_hmc(math.pi if not settings.warmup else 0.0)

    @property
    def done(self) -> int:
        """The transitions so far, with a finished warm-up counted in full. It is thread-safe."""
        return int(self._state["done"])

    def recent_draws(self) -> tuple[Array, Array, Array]:
        """Return the log-densities, positions and gradients of the later half of the warm-up."""
        warmup = self._warmup
        assert warmup
        half = slice(warmup.window.stop - self.done // 2, warmup.window.stop)
        return warmup.stats["lp"][half], warmup.positions[half], warmup.gradients[half]

    def move_to(self, other: "Chain") -> None:
        """Continue the warm-up from another chain's position, with its metric."""
        self._points[CURRENT] = other._points[CURRENT]
        self._state["needs_gradient"] = self._state["needs_search"] = True
        assert self._warmup
        self._warmup.restart(self._warmup.window.stop)
        self._precondition(Preconditioner(other.metric))

    def advance(self) -> None:
        if self._warmup is None:
            self._draw()
        else:
            self._warm_up(self._warmup)

    def _draw(self) -> None:
        shortest = int(_MIN_BATCH_SECONDS / self._seconds_per_draw)  # no effect on the draws
        length = min(max(-(-len(self.draws) // _BATCHES), shortest), _MAX_BATCH)
        stats = self.stats[self.kept : self.kept + length]
        positions = np.empty((len(stats), self._dim))
        count = self._transitions(positions, positions[:0], stats)
        self.target.constrain(positions[:count], self.draws[self.kept : self.kept + count])
        self.kept += count

    def _warm_up(self, warmup: Warmup) -> None:
        # Deferred to here, so that no chain has a transform when it is compared or moved.
        if warmup.is_metric_final and warmup.window.stop:
            self._adapt_finally(warmup)
        window, self._state["step_budget"] = warmup.next_window()
        gradients = warmup.gradients[slice(0) if warmup.is_metric_final else window]
        count = self._transitions(warmup.positions[window], gradients, warmup.stats[window])
        if self.target.halt[0]:
            return
        warmup.close_window(count)
        if warmup.has_ended:
            self._switch_to_hmc(warmup.trajectory_length())
            self.warmup_steps, self._state["done"] = warmup.total_steps, self.settings.warmup
            self._state["is_adapting"], self._warmup = False, None
        elif not warmup.is_metric_final:
            self._adapt(warmup)
            self._state["done"] = warmup.done

    def _adapt(self, warmup: Warmup) -> None:
        old = self.metric
        self._precondition(warmup.fit_preconditioner(old))
        self._state["needs_search"] = _log_change(old, self.metric) > _SMALL_CHANGE

    def _adapt_finally(self, warmup: Warmup) -> None:
        position, gradient = self._points[CURRENT, :MOMENTUM, None]
        if was_extended := bool(self._system.transform.size):
            position[:, : self._dim] = warmup.positions[warmup.window.stop - 1]
            self._state["needs_gradient"] = True
        self._adapt(warmup)
        transform = self._system.transform
        if transform.size:
            position[:] = from_target(transform, position, gradient)[0]
            self._state["needs_gradient"] = True
        # The draws so far fell short of any heavy tail, so all is fitted again once it is reached.
        if has_stretch(transform) and warmup.extend():
            self._state["done"] = warmup.done
            return
        self._state["mean_count"] = 0
        depth, extra = warmup.depth_and_extra_doublings(transform)
        is_outdated = was_extended and self._state["needs_search"]  # by a very different metric
        if extra and not is_outdated and depth + extra < self.settings.max_depth - 1:
            self._state["min_depth"] = depth + extra
        if warmup.is_stationary:
            self._state["max_forced_depth"] = min(depth + 1, self.settings.max_depth - 2)
        self._switch_to_hmc(warmup.trajectory_length())

    def _precondition(self, preconditioner: Preconditioner) -> None:
        """Adopt a preconditioner. The less normal the posterior, the more accurate the steps."""
        self.metric, curvature, caution, transform = preconditioner
        tolerance, target = _TOLERANCE / caution, self.settings.target_accept
        warmup = self._warmup
        if warmup and not (warmup.is_stationary or warmup.is_metric_final):
            tolerance = math.inf  # far from the posterior, energy errors are huge and harmless
        elif self.settings.metric == "auto":  # others may leave correlations that are harmless
            target = max(target, min(1 - (1 - target) / caution, _CAUTIOUS_TARGET))
        self._state["target_accept"] = target
        self._system = self.metric.system(self.target, curvature, tolerance, transform)

    def _switch_to_hmc(self, length: float) -> None:
        """Start static HMC, if it was requested. NUTS runs until then, to find a good length."""
        if self.settings.method == "hmc" and not self._state["hmc_length"]:
            self._state["hmc_length"] = length

    def _transitions(self, positions: Array, gradients: Array, stats: Any) -> int:
        own = self._system, self._states, self._points, self._subtrees, self._random
        began = time.perf_counter()
        count = self._run(*own, positions, gradients, stats)
        self._seconds_per_draw = max(time.perf_counter() - began, 1e-6) / max(count, 1)
        return count


@functools.cache
def _entry_point(compiler: Compiler) -> Callable[..., int]:
    """Return the compiled loop itself, since Numba is slow to type a generator and a tuple."""
    dispatcher = compiler(sampling_loop.run_transitions, sampling_loop.argument_types)
    (overload,) = dispatcher.overloads.values()
    return overload.entry_point


def _log_change(old: Metric, new: Metric) -> float:
    """Return the largest change in a log scale: of a coordinate, or of the narrowest direction."""
    narrowest = [math.log1p(each.eigenvalues.min(initial=0.0)) for each in (old, new)]
    return max(np.abs(np.log(new.scale / old.scale)).max(), abs(narrowest[0] - narrowest[1]))
