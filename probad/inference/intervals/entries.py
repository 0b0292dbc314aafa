"""The entries of theta that a user's names stand for, and the bounds of each."""

from collections.abc import Iterable

import numpy as np

from probad._typing import Array
from probad.data.names import entry_names, listing, suggestion
from probad.modeling.layout import Layout
from probad.modeling.transforms.constraints import CHOLESKY_CORR


def chosen_entries(layout: Layout, names: str | Iterable[str] | None) -> list[int]:
    """Return the indices in theta of some names. A whole parameter gives the entries that vary."""
    varying = layout.varying()
    if names is None:
        return np.flatnonzero(varying).tolist()
    places = {entry: [index] for index, entry in enumerate(layout.entry_names())}
    places |= {name: list(span) for name, span in layout.positions.items()}
    fixed = [parameter for parameter in layout.parameters.values() if parameter.is_fixed]
    places |= {e: [] for s in fixed for e in (s.name, *entry_names(s.name, s.value.shape))}
    chosen = []
    for name in names if isinstance(names, Iterable) and not isinstance(names, str) else [names]:
        found = places.get(name.replace(" ", "")) if isinstance(name, str) else None
        if found is None:
            known = listing(layout.entry_names())
            raise ValueError(
                f"{name!r} is not among the fitted parameters: {known}.{suggestion(name, places)}"
            )
        if not varying[found].any():
            raise ValueError(f"{name} is fixed, so it has no interval.")
        chosen += [index for index in found if varying[index]]
    return chosen


def entry_bounds(layout: Layout) -> tuple[Array, Array]:
    """Return the lower and upper bound of each entry, taken alone."""
    lower = layout.lower.copy()
    for name, span in layout.positions.items():
        if (parameter := layout.parameters[name]).constraint is CHOLESKY_CORR:
            is_diagonal = np.broadcast_to(np.eye(parameter.value.shape[-1]), parameter.value.shape)
            lower[np.array(span)[is_diagonal.ravel() == 1]] = 0.0
    return lower, layout.upper
