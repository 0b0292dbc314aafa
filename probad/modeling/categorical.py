"""The categorical family as a model: its size comes from the call or from the data."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad.backends.hardware import Hardware
from probad.data.censored import as_censored
from probad.data.dask.sample import category_witnesses
from probad.data.dataset import Data
from probad.data.rows import Marks
from probad.data.selection import read_weights
from probad.data.signature import Signature
from probad.distributions._categorical import categorical
from probad.distributions._core.vector_family import FrozenVector
from probad.errors import DataError
from probad.modeling.density import Density
from probad.modeling.family_data import only_column
from probad.modeling.layout import Choices, Layout, settle
from probad.modeling.parameters import simplex
from probad.modeling.priors import Prior
from probad.modeling.terms import function_term

_NUMBERING = "Number the categories 0, 1, 2 and so on."


def _row(k: float, p: NDArray[Any]) -> float:
    return categorical.logpmf(k, p)


def bind_categorical(
    data: Any, choices: Choices, prior: Prior, weights: Any, hardware: Hardware, nan_policy: str
) -> Density:
    name, row = categorical.name, Signature(_row)
    choices.require_known(["p"], name)
    prior.require_known(["p"], name)
    if as_censored(data, has_weights=False) is not None:
        raise DataError("For censored categories, use categorical.log_mass in a likelihood.")
    column = only_column(name, data, "k", weights)
    checked = Data(
        {"k": column},
        row,
        ["k"],
        read_weights(weights, data),
        nan_policy=nan_policy,
        witnesses=category_witnesses,
    )
    size = _size(checked, column.label, choices, prior)
    layout = Layout([settle("p", simplex(size), choices, checked.size)])
    term = function_term(
        "the log-density",
        row,
        layout,
        checked.arguments,
        checked.weights,
        checked.hardware(hardware),
    )
    return Density(name, [term], checked, layout, prior, bool(choices.start), categorical)


def _size(data: Data, label: str, choices: Choices, prior: Prior) -> int:
    """The number of categories, which every row must be one of."""
    k = data.arguments["k"].values  # type: ignore[union-attr]

    def refuse(is_bad: Callable[[NDArray[Any]], Marks], fault: str) -> None:
        if found := data.find(lambda columns, _: is_bad(columns[0])):
            raise DataError(f"{label} {fault} {found.where()}. {_NUMBERING}")

    refuse(lambda k: (k < 0) | (k % 1 != 0), "is not a category")
    given: Any = {**choices.start, **choices.fixed}.get("p")
    if given is None and isinstance(frozen := prior.distributions.get("p"), FrozenVector):
        given = frozen._params.get("alpha")
    if np.ndim(given):
        size = np.shape(given)[-1]
        refuse(lambda k: k >= size, f"is beyond the {size} categories of p")
        return size
    size, seen = int(k.max()) + 1, len(np.unique(k))
    if size > 2 * seen:
        raise DataError(
            f"{label} reaches {size - 1}, but has only {seen} different values. {_NUMBERING} "
            "If so many are empty, pass a start or a prior for p."
        )
    return size
