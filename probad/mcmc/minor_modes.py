"""Look for other modes in the warm-up, and restart chains that are trapped in a minor one.

A minor mode has negligible mass. Chains are left in modes of comparable mass, for R-hat to report.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from probad._typing import Array
from probad.mcmc.chain import Chain

BURN_IN = 100  # transitions before the chains are compared
_SHORT_BURN_IN = 16  # enough to tell where a chain has gone
_MIN_STARTS, _MAX_STARTS = 16, 32

Runner = Callable[[Sequence[Chain], Callable[[Chain], bool]], None]


class _Mode(NamedTuple):
    """A summary of the mode that a chain is in. The log masses omit a common constant."""

    mean_lp: float
    min_log_mass: float
    max_log_mass: float
    is_transient: bool  # the log-density is still rising

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, chain: Chain) -> "_Mode":
        """Estimate the log mass as the mean log-density plus the entropy.

        In any coordinates, the gradients' sizes bound the entropy from below and the variances
        from above. The bounds meet for a Gaussian that the metric whitens.
        """
        (_, positions, gradients), metric = chain.recent_draws(), chain.metric
        x, g = metric.whiten(positions - positions.mean(axis=0), gradients)
        log_det = np.log(metric.scale).sum() + np.log1p(metric.eigenvalues).sum()
        # Draws that have not mixed understate a variance, and a flat direction has no gradient.
        below, above = (np.log(np.square(v).mean(axis=0).clip(min=1)).sum() / 2 for v in (g, x))
        earlier, later = _half_means(chain)
        is_transient = later - earlier > _margin(chain) / 2
        return cls(later, later + (log_det - below), later + (log_det + above), is_transient)

    def lead_over(self, other: "_Mode") -> float:
        """Return the smaller of the leads in log-density and in log mass.

        Neither is enough alone: a funnel's neck has a high density and little mass.
        """
        return min(self.mean_lp - other.mean_lp, self.min_log_mass - other.max_log_mass)


def is_burnt_in(chain: Chain) -> bool:
    return chain.done >= BURN_IN


def restart_trapped(
    chains: Sequence[Chain],
    new_chains: Callable[[], list[Chain]],
    run: Runner,
) -> list[Array]:
    """Move the chains in minor modes to the best mode, and return the positions that they left.

    `run` advances each of some chains until a condition holds for it. Where there are
    several modes, the best that a few chains have found may be minor too. So more starts are
    tried, and a mode is trusted only if two of them reach it.
    """
    trials = list(chains)
    if not _any_trapped(trials):
        # All may have found the same mode, so a few more chains look for another.
        trials += (rivals := _rivals(new_chains(), chains, run))
        if not (rivals and _any_trapped(trials)):
            if rivals:
                chains[-1].move_to(rivals[0])  # so that R-hat reports the two modes
            return []
    while len(trials) < _MAX_STARTS and (len(trials) < _MIN_STARTS or len(_best(trials)) < 2):
        run(more := new_chains(), is_burnt_in)
        trials += more
    best = _best(trials)
    trapped = [chain for chain in chains if chain not in best]
    spare = [chain for chain in best if chain not in chains]
    # If only one start found the best mode, one chain moves there, and R-hat reports the others.
    moved = trapped if len(best) > 1 else trapped[: len(spare)]
    left = [chain.recent_draws()[1][-1] for chain in moved]
    for index, chain in enumerate(moved):
        chain.move_to((spare or best)[index % len(spare or best)])
    return left


def _rivals(others: list[Chain], chains: Sequence[Chain], run: Runner) -> list[Chain]:
    """Run other chains, and return those that settle far from `chains`, but not in a minor mode."""
    positions = np.concatenate([chain.recent_draws()[1] for chain in chains])
    middle, width = (positions.max(axis=0) + positions.min(axis=0)) / 2, np.ptp(positions, axis=0)

    def has_joined(chain: Chain) -> bool:
        return bool((np.abs(chain.recent_draws()[1][-1] - middle) <= width).all())

    def remaining(group: list[Chain], length: int) -> list[Chain]:
        if group:
            run(group, lambda chain: chain.done >= length or has_joined(chain))
        return [each for each in group if not has_joined(each) and each in _best([*chains, each])]

    return remaining(remaining(others, _SHORT_BURN_IN), BURN_IN)


def _any_trapped(chains: Sequence[Chain]) -> bool:
    return not all(_Mode.of(chain).is_transient for chain in _in_minor_modes(chains))


def _half_means(chain: Chain) -> tuple[float, float]:
    lp = chain.recent_draws()[0]
    return lp[: len(lp) // 2].mean(), lp[len(lp) // 2 :].mean()


def _margin(chain: Chain) -> float:
    """Return the lead that makes another mode minor. The entropy's error grows with dimension."""
    return 10 + chain.metric.scale.size / 2


def _best(chains: Sequence[Chain]) -> list[Chain]:
    trapped = _in_minor_modes(chains)
    return [chain for chain in chains if chain not in trapped]


def _in_minor_modes(chains: Sequence[Chain]) -> list[Chain]:
    means, margin = [_half_means(chain)[1] for chain in chains], _margin(chains[0])
    if max(means) - min(means) <= margin:  # the usual case, which needs no entropy
        return []
    modes = {chain: _Mode.of(chain) for chain in chains}
    return [c for c in chains if any(m.lead_over(modes[c]) > margin for m in modes.values())]
