"""Sample from a posterior by Hamiltonian Monte Carlo."""

import numbers
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from probad._typing import Array
from probad.backends.threads import thread_count
from probad.engine.runtime.precompiled import precompiled
from probad.engine.runtime.resources import memory_size
from probad.engine.runtime.solver_failures import FailureWatch
from probad.errors import ProbadWarning
from probad.inference.diagnosis.failed_solvers import with_solver_failures
from probad.inference.problems import warn_of
from probad.inference.progress import StatusLine
from probad.inference.report.text import counted
from probad.inference.sampling.initial_points import InitialPoints
from probad.inference.sampling.posterior import Posterior
from probad.inference.sampling.problems import doubtful_derivative, multimodal, sampling_problems
from probad.inference.sampling.running_chains import raise_any_failure, run_chains
from probad.mcmc.adaptation.mass_matrix import METRICS
from probad.mcmc.adaptation.warmup import default_length
from probad.mcmc.chain import Chain, Settings
from probad.mcmc.kernels.system import PRIVATE_STATS, STATS
from probad.modeling.binding import bind
from probad.modeling.latent.declaration import require_spread
from probad.modeling.native.density import NativeDensity
from probad.modeling.options import Options
from probad.modeling.transforms.unconstrained import Unconstrained

_MAX_DEPTH = 30

_NEEDS_MEMORY = (
    "sample() needs a gradient at each of many thousands of steps, each of which would be a pass "
    "over it. laplace() needs a few passes, and with many rows its Gaussian is usually close"
)


def sample(
    model: Any,
    data: Any = None,
    *,
    draws: int = 1000,
    warmup: int | None = None,
    chains: int = 4,
    seed: Any = None,
    method: str = "nuts",
    metric: str = "auto",
    target_accept: float = 0.8,
    max_depth: int = 10,
    start: Mapping[str, ArrayLike] | None = None,
    fixed: Mapping[str, ArrayLike] | None = None,
    free: Iterable[str] = (),
    bounds: Mapping[str, tuple[float | str | None, float | str | None]] | None = None,
    prior: Mapping[str, Any] | Callable[..., Any] | None = None,
    weights: ArrayLike | None = None,
    weight_kind: str = "frequency",
    nan_policy: str = "raise",
    device: str = "cpu",
    threads: int | None = None,
    progress: bool | None = None,
) -> Posterior:
    """Draw from the posterior of a model. Without a prior it is flat on the declared scale.

    Args:
        draws: How many to keep from each chain.
        warmup: Adaptation iterations before those. By default about 400, or more for a model
            of over 100 dimensions. That is halved once a chain mixes well, and up to doubled if
            it starts far from the posterior.
        chains: How many to run. Each has its own stream of random numbers.
        seed: An integer or a NumPy `Generator`. It gives the same draws on any number of threads.
        method: "nuts", or "hmc" for static HMC with a random number of steps.
        metric: The mass matrix: "diag", "dense" or "low_rank". "auto" chooses the rank itself.
        target_accept: The acceptance rate to tune the step size for. Higher means smaller steps.
        max_depth: The maximum tree depth. A trajectory stops growing at about 2**max_depth steps.
        start: Values by name. The first chain begins at them, and the others around them.
        threads: The most threads to use, for the chains and then for their rows.

    The other arguments are those of `fit`, except that sampling weights are refused. Failed
    diagnostics are in the result's `problems`, and are also issued as a `ProbadWarning`. Ctrl-C
    returns the draws so far.
    """
    draws, chains = _count("draws", draws, 1), _count("chains", chains, 1)
    max_depth = _count("max_depth", max_depth, 1)
    warmup = None if warmup is None else _count("warmup", warmup, 0)
    _check_options(method, metric, target_accept, max_depth, weight_kind)
    line, random, threads = StatusLine(progress), _generator(seed), thread_count(threads)
    options = Options.parse(
        start, fixed, free, bounds, prior, weights, weight_kind, nan_policy, device, threads
    )
    density = bind(model, data, options, needs_memory=_NEEDS_MEMORY)
    require_spread(density.latents, density.layout)
    objective = Unconstrained(density, jacobian=True)
    dim, size = objective.start.size, density.layout.start.size
    if not dim:
        raise ValueError(f"{density.name} has no free parameter, so there is nothing to sample.")
    is_default = warmup is None
    warmup = default_length(dim, metric) if warmup is None else warmup
    settings = Settings(warmup, method, metric, float(target_accept), max_depth, is_default)
    _require_memory(chains, draws, size, settings.bytes_needed(draws, dim))

    threads_each = [max(1, (threads + k) // chains) for k in range(chains)]
    targets = [NativeDensity(density, objective.inner, count) for count in threads_each]
    theta = np.empty((chains, draws, size))
    starts = InitialPoints(objective, targets[0], options.start, density, random)

    def new_chains() -> list[Chain]:
        """Start a chain for each target. All sets share `theta`, and only the first writes it."""
        return [
            Chain(target, *starts.draw(stream), out, settings, stream, precompiled)
            for target, out, stream in zip(targets, theta, random.spawn(chains), strict=True)
        ]

    runs, watch = new_chains(), FailureWatch()
    is_interrupted, minor_modes = run_chains(runs, new_chains, targets, threads, line)
    raise_any_failure(targets, density.layout)
    if is_interrupted:
        runs, theta = _completed_part(runs)
        kept = f"{counted(theta.shape[1], 'draw')} of {draws:,} from {counted(len(runs), 'chain')}"
        message = f"Sampling was interrupted. The result has {kept}."
        warnings.warn(message, ProbadWarning, stacklevel=2)
    stats = np.array([run.stats[: theta.shape[1]] for run in runs])
    problems = multimodal(objective, minor_modes)
    found = sampling_problems(theta, stats, objective, density, settings)
    problems += with_solver_failures(found, watch)
    problems += doubtful_derivative(density, theta)
    result = Posterior(theta, _public_stats(stats, method), problems, density)
    result._warmup_steps = sum(run.warmup_steps for run in runs)
    warn_of(problems)
    return result


def _count(name: str, given: Any, minimum: int) -> int:
    if isinstance(given, bool) or not isinstance(given, numbers.Integral) or given < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, not {given!r}.")
    return int(given)


def _check_options(
    method: str, metric: str, target_accept: Any, max_depth: int, weight_kind: str
) -> None:
    if method not in ("nuts", "hmc"):
        raise ValueError(f"method must be 'nuts' or 'hmc', not {method!r}.")
    if not isinstance(metric, str) or metric not in METRICS:
        raise ValueError(f"metric must be one of {', '.join(map(repr, METRICS))}, not {metric!r}.")
    if not isinstance(target_accept, numbers.Real) or not 0 < float(target_accept) < 1:
        raise ValueError(f"target_accept must lie strictly between 0 and 1, not {target_accept!r}.")
    if max_depth > _MAX_DEPTH:
        raise ValueError(f"max_depth must be at most {_MAX_DEPTH}, not {max_depth}.")
    if weight_kind == "sampling":
        raise ValueError(
            "sample() takes no sampling weights: they give no likelihood, so the posterior's "
            "spread would mean nothing. Use fit(), whose sandwich errors allow for them."
        )


def _generator(seed: Any) -> np.random.Generator:
    if isinstance(seed, np.random.RandomState):  # which cannot spawn streams
        seed = seed.randint(2**31, size=4)
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ValueError(
            f"seed must be a non-negative integer, a NumPy Generator or None, not {seed!r}."
        ) from None


def _require_memory(chains: int, draws: int, size: int, working_bytes: int) -> None:
    needed = chains * (8 * draws * size + working_bytes)
    if needed > (available := memory_size()):
        raise MemoryError(
            f"{counted(chains, 'chain')} of {counted(draws, 'draw')} of {counted(size, 'number')} "
            f"need {needed / 1e9:,.1f} GB with their warm-up, and there are {available / 1e9:,.1f} "
            "GB of memory. Ask for fewer draws, chains or warmup."
        )


def _completed_part(runs: Sequence[Chain]) -> tuple[list[Chain], Array]:
    """Choose the chains, and their common length, that keep the most draws after Ctrl-C."""
    length = max((run.kept for run in runs), key=lambda n: n * sum(r.kept >= n for r in runs))
    chosen = [run for run in runs if run.kept >= length]
    return chosen, np.array([run.draws[:length] for run in chosen])


def _public_stats(stats: NDArray[Any], method: str) -> dict[str, NDArray[Any]]:
    left_out = {*PRIVATE_STATS, "tree_depth"} if method == "hmc" else PRIVATE_STATS
    return {name: stats[name].copy() for name in STATS.names or () if name not in left_out}
