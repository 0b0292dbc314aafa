"""Rescue chains that have settled in a local mode which holds next to none of the mass.

Chains in modes of like mass stay where they are, for R-hat to report.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from probad.mcmc.chain import Chain

SETTLING = 100  # transitions, after which chains are compared
_FEWEST_TRIALS, _MOST_TRIALS = 16, 32


class _Place(NamedTuple):
    height: float  # the mean log-density
    log_mass: float  # up to a constant, if the metric fits
    is_rising: bool

    @classmethod
    def of(cls, chain: Chain) -> "_Place":
        lp = chain.recent_heights()
        earlier, later = lp[: len(lp) // 2].mean(), lp[len(lp) // 2 :].mean()
        is_rising = later - earlier > _margin(chain) / 2
        return cls(later, later + chain.metric.log_volume(), is_rising)


def _margin(chain: Chain) -> float:
    """In logs. The error in a metric's volume grows with the dimension."""
    return 10 + chain.metric.scale.size / 2


def rescue(chains: Sequence[Chain], more_trials: Callable[[], list[Chain]]) -> None:
    """All have had time to settle, as have the new ones that `more_trials` gives.

    Once there are several modes, the best that a few chains have found may be a poor one too. So
    more are tried, and a mode is trusted only if two of them come upon it.
    """
    if not any(not _Place.of(chain).is_rising for chain in _far_below(chains)):
        return
    trials = list(chains)
    while len(trials) < _MOST_TRIALS and (len(trials) < _FEWEST_TRIALS or len(_best(trials)) < 2):
        trials += more_trials()
    best, stranded = _best(trials), [chain for chain in _far_below(trials) if chain in chains]
    spare = [chain for chain in best if chain not in chains]
    # With one witness, it takes one chain's place, and R-hat will tell of the rest.
    for index, chain in enumerate(stranded if len(best) > 1 else stranded[: len(spare)]):
        chain.move_to((spare or best)[index % len(spare or best)])


def _best(chains: Sequence[Chain]) -> list[Chain]:
    lower = _far_below(chains)
    return [chain for chain in chains if chain not in lower]


def _far_below(chains: Sequence[Chain]) -> list[Chain]:
    """In both senses, since a funnel's neck is high and holds little, and its mouth is neither."""
    places, margin = [_Place.of(chain) for chain in chains], _margin(chains[0])
    top = max(places, key=lambda each: each.log_mass if math.isfinite(each.log_mass) else -math.inf)
    return [
        chain
        for chain, place in zip(chains, places, strict=True)
        if min(top.height - place.height, top.log_mass - place.log_mass) > margin
    ]
