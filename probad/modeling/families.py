"""A family of distributions as a model: held parameters, a check of the support, and a start."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad.backends.arguments import Column
from probad.backends.cpu import RowSum
from probad.distributions._family import Family
from probad.errors import DataError
from probad.modeling.arrays import as_numbers, blocks, find_rows, in_rows
from probad.modeling.data import Data, column_names
from probad.modeling.density import Density
from probad.modeling.layout import Choices, Layout, Slot, move_inside, settle
from probad.modeling.model import Model
from probad.modeling.names import listing
from probad.modeling.parameters import Parameter
from probad.modeling.priors import Prior
from probad.modeling.transforms import BoundsTransform
from probad.optim.objective import Array


def bind_family(
    family: Family, data: Any, choices: Choices, prior: Prior, weights: Any, threads: int | None
) -> Density:
    model = _model_of(family)
    declared = model._parameters
    choices.require_known(declared, family.name)
    prior.require_known(declared, family.name)
    choices = _with_held(family, choices, prior)

    variate = model._row.arguments[0]
    label, given = _only_column(family, data, variate)
    checked = Data({variate: given}, model._row, [variate], weights, {variate: label})
    column = checked.arguments[variate]
    assert isinstance(column, Column)

    slots = [settle(name, declared[name], choices, checked.size) for name in declared]
    for slot in slots:
        if slot.is_fixed and slot.value in (declared[slot.name].lower, declared[slot.name].upper):
            raise ValueError(f"{family.name} is not defined at {slot.name} = {slot.value}.")
    _require_support(family, Layout(slots), column.values, checked.weights, label)
    slots = _with_start(family, slots, choices, column.values, checked.weights)
    return Density(model, checked, Layout(slots), prior, threads, family)


@functools.lru_cache(maxsize=128)
def _model_of(family: Family) -> Model:
    return Model(family.logpdf, {p.name: Parameter(p.lower, p.upper) for p in family.parameters})


def _with_held(family: Family, choices: Choices, prior: Prior) -> Choices:
    """Fix what the family holds by default, unless the call says otherwise."""
    held = {
        name: value
        for name, value in family.held.items()
        if name not in choices.free and name not in choices.fixed
    }
    for name, value in held.items():
        is_meant_to_vary = name in choices.bounds or name in prior.distributions
        if is_meant_to_vary or np.any(choices.start.get(name, value) != value):
            raise ValueError(
                f"{family.name} holds {name} at {value:g}, so it takes no start, bounds or prior. "
                f"Pass free=[{name!r}] to fit it, or put another value in fixed."
            )
    return replace(choices, fixed={**held, **choices.fixed})


def _only_column(family: Family, data: Any, variate: str) -> tuple[str, Any]:
    """What messages should call the observations, and the observations as a 1-D array-like."""
    if data is None:
        raise DataError(f"Fitting {family.name} needs data.")
    name = getattr(data, "name", None)
    names = column_names(data)
    if names is not None:
        if len(names) != 1 and variate not in names:
            raise DataError(
                f"{family.name} is fitted to one column, but the data has {len(names)}: "
                f"{listing(names)}. Pass the one that you mean, as in data[name]."
            )
        name = variate if variate in names else names[0]
        data = data[name]
    label = f"Column {name!r}" if isinstance(name, str) else "The data"
    values = as_numbers(data, label)
    if values.ndim == 1:
        # A Series goes on as it is, so that its index can be compared with that of the weights.
        return label, data if hasattr(data, "iloc") else values
    if values.shape[1:] not in ((), (1,)):
        raise DataError(f"{family.name} is fitted to one column, not to shape {values.shape}.")
    return label, values.reshape(-1)


def _require_support(
    family: Family, layout: Layout, x: NDArray[Any], weights: Array | None, label: str
) -> None:
    """Refuse data beyond an end of the support that no free parameter moves."""
    # An end that is the same at two unrelated points does not depend on the free parameters.
    transform = BoundsTransform(layout.lower, layout.upper)
    spread = np.sqrt(np.arange(2.0, layout.start.size + 2))
    probes = [transform.constrain(u).theta for u in (-0.3 * spread, 0.7 * spread)]
    first, second = (family.support(**layout.values(theta)) for theta in probes)
    lower = float(first[0]) if first[0] == second[0] else -np.inf
    upper = float(first[1]) if first[1] == second[1] else np.inf
    if (lower == -np.inf or lower < float(x.min())) and (upper == np.inf or float(x.max()) < upper):
        return

    def has_density(end: float) -> bool:
        arguments = [Column(np.array([end])), *map(layout.argument, layout.slots)]
        at_end = RowSum(family.logpdf, arguments)
        return all(np.isfinite(at_end.value(theta)) for theta in probes)

    open_ends = [end for end in (lower, upper) if np.isfinite(end) and not has_density(end)]

    def is_outside(rows: slice) -> NDArray[np.bool_]:
        block = x[rows].astype(np.float64)
        outside = (block < lower) | (block > upper) | np.isin(block, open_ends)
        return outside if weights is None else outside & (weights[rows] > 0)

    row, count = find_rows(blocks(x), is_outside)
    if count:
        fixed = listing(f"{s.name} = {s.value:g}" for s in layout.slots.values() if s.is_fixed)
        raise DataError(
            f"{label} is outside the support ({lower:g}, {upper:g}) of {family.name} "
            f"{in_rows(row, count)}: {x[row]}. The fixed parameters ({fixed}) set that support: "
            "change or free them, drop such rows, or choose another family."
        )


def _with_start(
    family: Family, slots: list[Slot], choices: Choices, x: NDArray[Any], weights: Array | None
) -> list[Slot]:
    """Let the family choose the starts that the call leaves open, to suit those that it gives."""
    known = {s.name: float(s.value) for s in slots if s.is_fixed or s.name in choices.start}
    while len(known) < len(slots):
        guess = family.start(x, weights, known)
        inside = {
            s.name: move_inside(guess[s.name], s.lower, s.upper)
            for s in slots
            if s.name not in known
        }
        # A guess that had to move within its bounds is kept, and the others are guessed again.
        known |= {name: value for name, value in inside.items() if value != guess[name]} or inside
    return [replace(slot, value=np.array(known[slot.name])) for slot in slots]
