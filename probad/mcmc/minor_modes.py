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


def restart_trapped(
    chains: Sequence[Chain],
    new_chains: Callable[[], list[Chain]],
    advance: Callable[[list[Chain], int], list[Chain]],
) -> list[Array]:
    """Move the chains in minor modes to the best mode, and return the positions that they left.

    `advance` runs some chains up to a number of transitions, and returns them. Where there are
    several modes, the best that a few chains have found may be minor too. So more starts are
    tried, and a mode is trusted only if two of them reach it.
    """
    trials = list(chains)
    if not _any_trapped(trials):
        # All may have found the same mode, so a few short chains look for another.
        rivals = _rivals(advance(new_chains(), _SHORT_BURN_IN), chains)
        trials += (rivals := _rivals(advance(rivals, BURN_IN), chains))
        if not (rivals and _any_trapped(trials)):
            if rivals:
                chains[-1].move_to(rivals[0])  # so that R-hat reports the two modes
            return []
    while len(trials) < _MAX_STARTS and (len(trials) < _MIN_STARTS or len(_best(trials)) < 2):
        trials += advance(new_chains(), BURN_IN)
    best = _best(trials)
    trapped = [chain for chain in chains if chain not in best]
    spare = [chain for chain in best if chain not in chains]
    # If only one start found the best mode, one chain moves there, and R-hat reports the others.
    moved = trapped if len(best) > 1 else trapped[: len(spare)]
    left = [chain.recent_draws()[1][-1] for chain in moved]
    for index, chain in enumerate(moved):
        chain.move_to((spare or best)[index % len(spare or best)])
    return left


def _rivals(others: list[Chain], chains: Sequence[Chain]) -> list[Chain]:
    """Return the others that are far from where the chains have been, and not in a minor mode."""
    positions = np.concatenate([chain.recent_draws()[1] for chain in chains])
    middle, width = (positions.max(axis=0) + positions.min(axis=0)) / 2, np.ptp(positions, axis=0)
    far = [c for c in others if (np.abs(c.recent_draws()[1].mean(axis=0) - middle) > width).any()]
    return [each for each in far if each in _best([*chains, each])]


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
