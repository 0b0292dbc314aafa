"""Signs of a funnel in a sampler's draws, which have a column for each entry."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array, Mask
from probad.data.labels import parameter_of
from probad.data.names import listing
from probad.modeling.density import Density

_FUNNEL = 0.5  # the ratio of an entry's spreads, at the two ends of another's range
_MIN_DRAWS = 100  # for quartiles whose spreads can be compared
_TAIL = 0.01  # of the draws
_MANY_HALVINGS = 1.5  # on average: the posterior is about a third as wide as in its bulk


def stiffest_tail(
    draws: Array, halvings: NDArray[np.int64], among: Mask
) -> tuple[int, bool] | None:
    """Return the entry in whose tail the steps were halved most, and whether that is its upper one.

    Returns None if there is no tail in which they were halved much.
    """
    count, (entries,) = int(_TAIL * len(draws)), among.nonzero()
    if not (count and entries.size and halvings.max() > _MANY_HALVINGS):
        return None
    orders = (np.argpartition(draws[:, k], (count, -count)) for k in entries)
    means = np.array([(halvings[o[:count]].mean(), halvings[o[-count:]].mean()) for o in orders])
    index, side = np.unravel_index(means.argmax(), means.shape)
    return (int(entries[index]), bool(side)) if means.max() >= _MANY_HALVINGS else None


@np.errstate(over="ignore")  # an improper posterior's draws may be huge
def funnel_remedy(draws: Array, names: list[str], k: int, is_high: bool, density: Density) -> str:
    """Return the remedy, if other entries are squeezed at one end of entry k."""
    if len(draws) < _MIN_DRAWS:
        return ""
    order, quarter = np.argsort(-draws[:, k] if is_high else draws[:, k]), len(draws) // 4
    neck, mouth = (draws[part].std(axis=0) for part in (order[:quarter], order[-quarter:]))
    squeezed = [names[j] for j in np.flatnonzero(neck < _FUNNEL * mouth) if j != k]
    if len(squeezed) < 2:  # effects come in groups
        return ""
    remedy = (
        "If they are standardised effects that the data determine well, sample the effects "
        "themselves, in centred form."
        if is_high
        else effects_remedy(density, set(map(parameter_of, squeezed)))
    )
    return f"There the spread of {listing(squeezed)} narrows, as in a funnel. {remedy}"


def effects_remedy(density: Density, names: Collection[str]) -> str:
    """Return the advice for parameters that may be effects in centred form."""
    of_formulas = density.regression.state.effects.values() if density.regression else ()
    if any(name in own for own in of_formulas for name in names):
        return (
            "A formula's effects are sampled in centred form. Give their deviation a prior that "
            "keeps it from 0, or use laplace(), which integrates them out."
        )
    is_latent = not density.latents.keys().isdisjoint(names)
    return (
        "If they are effects in centred form, write each as mean + scale * z, with z standard "
        f"normal. Or {'' if is_latent else 'declare them with probad.latent, and '}use laplace(), "
        "which integrates them out."
    )
