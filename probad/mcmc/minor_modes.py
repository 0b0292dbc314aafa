"""Rescue chains that have settled in a local mode which holds next to none of the mass.

Chains in modes of like mass stay where they are, for R-hat to report.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from probad._typing import Array
from probad.mcmc.chain import Chain

SETTLING = 100  # transitions, after which chains are compared
_FEWEST_TRIALS, _MOST_TRIALS = 16, 32


class _Place(NamedTuple):
    height: float  # the mean log-density
    least_mass: float  # in logs, up to a constant
    most_mass: float
    is_rising: bool

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, chain: Chain) -> "_Place":
        lp, positions, gradients = chain.recent()
        earlier, later = lp[: len(lp) // 2].mean(), _later_half(lp).mean()
        least, most = chain.metric.log_volume_bounds(positions, gradients)
        return cls(later, later + least, later + most, later - earlier > _margin(chain) / 2)


def _later_half(values: Array) -> Array:
    return values[len(values) // 2 :]


def _margin(chain: Chain) -> float:
    """In logs. The error in a mode's volume grows with the dimension."""
    return 10 + chain.metric.scale.size / 2


def rescue(chains: Sequence[Chain], more_trials: Callable[[], list[Chain]]) -> list[Array]:
    """Returns where each chain was that has been moved. `more_trials` gives new, settled chains.

    Once there are several modes, the best that a few chains have found may be a poor one too. So
    more are tried, and a mode is trusted only if two of them come upon it.
    """
    if not any(not _Place.of(chain).is_rising for chain in _far_below(chains)):
        return []
    trials = list(chains)
    while len(trials) < _MOST_TRIALS and (len(trials) < _FEWEST_TRIALS or len(_best(trials)) < 2):
        trials += more_trials()
    best, stranded = _best(trials), [chain for chain in _far_below(trials) if chain in chains]
    spare = [chain for chain in best if chain not in chains]
    # With one witness, it takes one chain's place, and R-hat will tell of the rest.
    moved = stranded if len(best) > 1 else stranded[: len(spare)]
    left = [chain.recent()[1][-1] for chain in moved]
    for index, chain in enumerate(moved):
        chain.move_to((spare or best)[index % len(spare or best)])
    return left


def _best(chains: Sequence[Chain]) -> list[Chain]:
    lower = _far_below(chains)
    return [chain for chain in chains if chain not in lower]


def _far_below(chains: Sequence[Chain]) -> list[Chain]:
    """In both senses, since a funnel's neck is high and holds little, and its mouth is neither."""
    heights = [_later_half(chain.recent()[0]).mean() for chain in chains]
    margin = _margin(chains[0])
    if max(heights) - min(heights) <= margin:
        return []
    places = [_Place.of(chain) for chain in chains]
    return [
        chain
        for chain, own in zip(chains, places, strict=True)
        if any(min(p.height - own.height, p.least_mass - own.most_mass) > margin for p in places)
    ]
