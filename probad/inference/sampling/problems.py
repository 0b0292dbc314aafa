"""Turn the diagnostics of a sampler's draws into problems for the user."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.data.names import listing
from probad.inference.problems import Problem
from probad.inference.report.text import counted
from probad.inference.sampling.divergences import divergences
from probad.inference.sampling.funnels import effects_remedy, funnel_remedy, stiffest_tail
from probad.mcmc import convergence
from probad.mcmc.chain import Settings
from probad.modeling.density import Density
from probad.modeling.layout import Layout
from probad.modeling.objective import Objective
from probad.modeling.transforms.unconstrained import Unconstrained
from probad.optim.status import Status

_MAX_R_HAT = 1.01
_VERY_HIGH_R_HAT = 1.1
_MIN_ESS_PER_CHAIN = 100
_MIN_STIFF_TAIL_ESS = 1000  # or ten effective draws in the outer 1%
_MAX_CUT_SHORT = 0.01  # of the transitions; a few cost little, and bias nothing
_MIN_BFMI = 0.3


def sampling_problems(
    theta: Array,
    stats: NDArray[Any],
    objective: Unconstrained,
    density: Density,
    settings: Settings,
) -> list[Problem]:
    _, draws = objective.layout.reported_part(theta)
    return [
        *divergences(objective, density, theta, stats["diverging"], settings.target_accept),
        *_depth(stats, settings),
        *_mixing(draws, density, stats["halvings"]),
        *_energy(stats["energy"], density),
    ]


def multimodal(objective: Unconstrained, left: Sequence[Array]) -> list[Problem]:
    """Report the minor modes that chains left during the warm-up, given a position in each."""
    if not left:
        return []
    message = (
        f"In the warm-up, {counted(len(left), 'chain')} settled far below the best mode found, as "
        f"at {objective.layout.describe(objective.theta(left[0]))}. Such a mode seems to hold "
        "almost none of the posterior, so the draws leave it out. There may be others that no "
        "chain found: compare runs with other seeds."
    )
    return [Problem("multimodal", (), message)]


def doubtful_derivative(objective: Objective, theta: Array) -> list[Problem]:
    """Run the self-check at the last draw of each chain."""
    for chain in theta if theta.size else ():
        if error := objective.self_check(chain[-1]):
            layout = objective.layout
            entries = error.entries & layout.varying()
            message = (
                f"The derivative in {layout.listed(entries)} is not that of the log-density, so "
                f"the chains may have explored the posterior poorly. {error.explanation}"
            )
            return [Problem(Status.DOUBTFUL_DERIVATIVE.code, layout.names_of(entries), message)]
    return []


def _depth(stats: NDArray[Any], settings: Settings) -> Iterator[Problem]:
    reached = stats["reached_max_treedepth"]
    if (count := int(reached.sum())) > _MAX_CUT_SHORT * reached.size:
        yield Problem(
            "max_depth",
            (),
            f"{count:,} of {counted(reached.size, 'transition')} were cut short by "
            f"max_depth={settings.max_depth}, so the chains move slowly. Raise max_depth or "
            "warmup, and check that the data and the prior identify every parameter.",
        )


def _mixing(draws: Array, density: Density, halvings: NDArray[np.int64]) -> Iterator[Problem]:
    """Check R-hat and ESS. An entry that is constant or not finite has NaN, and fails both."""
    layout, (bulk, tail, r_hat) = density.layout, convergence.mixing(draws)
    is_long_enough = draws.shape[1] >= convergence.MIN_DRAWS
    r_hat = np.nan_to_num(r_hat, nan=math.inf if is_long_enough else 1.0, posinf=math.inf)
    if worst := _worst_first(layout, r_hat, _MAX_R_HAT):
        remedy = "Run longer, with more warmup and draws."
        if r_hat.max() > _VERY_HIGH_R_HAT:
            remedy += " Look for several modes or an improper posterior."
        yield Problem(
            "high_rhat",
            layout.names_of(worst),
            f"The chains have not mixed in {layout.listed(worst)}: R-hat reaches "
            f"{r_hat.max():.3f}, and should be at most {_MAX_R_HAT}. {remedy}",
        )
    ess, minimum = np.nan_to_num(np.fmin(bulk, tail)), _MIN_ESS_PER_CHAIN * len(draws)
    worst, causes = _worst_first(layout, -ess, -minimum), []
    if worst:
        causes.append(
            f"The effective sample size of {layout.listed(worst)} is as low as {ess.min():.0f}, "
            f"and should be at least {minimum}. Means and quantiles are imprecise."
        )
    # A chain enters a funnel's neck rarely and stays long, so a run may look sound and miss it.
    rows = draws.reshape(halvings.size, tail.size)
    if stiff := stiffest_tail(rows, halvings.ravel(), tail < _MIN_STIFF_TAIL_ESS):
        (k, is_high), entries = stiff, np.flatnonzero(layout.reported()).tolist()
        worst = list(dict.fromkeys([*worst, entries[k]]))
        names = np.array(layout.entry_names(display=True))[entries].tolist()
        causes.append(
            f"Where {names[k]} is {'high' if is_high else 'low'}, the posterior is so narrow that "
            f"the draws may miss that tail: its tail ESS is {tail[k]:.0f}, and should be at least "
            f"{_MIN_STIFF_TAIL_ESS:,}. {funnel_remedy(rows, names, k, is_high, density)}".rstrip()
        )
    if worst:
        yield Problem("low_ess", layout.names_of(worst), f"{' '.join(causes)} Take more draws.")


def _worst_first(layout: Layout, values: Array, limit: float) -> list[int]:
    """Return the indices in theta of the reported entries whose value exceeds the limit."""
    order = np.argsort(-values, kind="stable")
    return np.flatnonzero(layout.reported())[order[values[order] > limit]].tolist()


def _energy(energy: Array, density: Density) -> Iterator[Problem]:
    fractions = convergence.bfmi(energy)
    if (low := np.flatnonzero(fractions < _MIN_BFMI)).size:
        yield Problem(
            "low_bfmi",
            (),
            f"The energy changes slowly in chain{'s' * (low.size > 1)} {listing(low)}: E-BFMI is "
            f"as low as {fractions[low].min():.2f}, and should be at least {_MIN_BFMI}. The "
            "tails may be unexplored. Use priors with lighter tails, and look at any effects of "
            "groups. " + effects_remedy(density, density.latents),
        )
