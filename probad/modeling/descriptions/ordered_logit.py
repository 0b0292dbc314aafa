"""The description of the ordered logit family, whose size comes from the options or the data."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad.data.censored import as_censored
from probad.data.columns import ParsedColumn
from probad.data.dataset import Data
from probad.data.ordinal import read_ordinal
from probad.data.sample import category_rows
from probad.data.signature import Signature
from probad.distributions._ordered_logit import ordered_logit
from probad.errors import DataError
from probad.modeling.descriptions.base import Declarations, ModelDescription
from probad.modeling.descriptions.categorical import NUMBERING, refuse_codes, require_codes
from probad.modeling.descriptions.family import hold_defaults
from probad.modeling.descriptions.observations import read_observations
from probad.modeling.layout import Layout
from probad.modeling.options import Options
from probad.modeling.parameters import ordered, real
from probad.modeling.terms import Term, TermRole, function_term


def _row(k: float, eta: float, cuts: NDArray[Any]) -> float:
    return ordered_logit.logpmf(k, eta, cuts)


ROW = Signature(_row)


class OrderedLogitDescription(ModelDescription[Data]):
    """One ordinal column, with ordered `cuts`. `eta` is held at 0, since the cuts can absorb it."""

    name, family, parameter_names = ordered_logit.name, ordered_logit, ("eta", "cuts")
    _categories: list[Any] | None = None

    def with_defaults(self, options: Options) -> Options:
        return hold_defaults(self.name, {"eta": 0.0}, options)

    def read(self, data: Any, options: Options) -> tuple[Data, Declarations]:
        if as_censored(data, has_weights=False) is not None:
            raise DataError("For censored categories, use ordered_logit.log_mass in a likelihood.")
        checked, label = read_observations(
            self.name, ROW, data, options, category_rows, read=self._read_column
        )
        size = count_cuts(checked, label, self._categories, options)
        return checked, {"eta": real(), "cuts": ordered(size)}

    def starts(self, data: Data, layout: Layout, options: Options) -> list[Layout]:
        eta, cuts = layout.parameters.values()
        if cuts.is_fixed or "cuts" in options.start:
            return [layout]
        value = eta.value + start_of_cuts(data.rows.columns[0], data.weights, cuts.value.size)
        return [Layout([eta, replace(cuts, value=value)])]

    def responses(self, data: Data) -> Collection[str]:
        return data.given_names

    def terms(self, data: Data, layout: Layout) -> list[Term]:
        return [function_term(TermRole.ROWS, ROW, layout, data)]

    def _read_column(self, given: Any, label: str) -> ParsedColumn:
        column, self._categories = read_ordinal(given, label)
        return column


def start_of_cuts(codes: NDArray[Any], weights: NDArray[Any] | None, size: int) -> NDArray[Any]:
    """Return the empirical cumulative log-odds. They are strictly increasing, whatever is empty."""
    counts = np.bincount(codes.astype(np.intp), weights, minlength=size + 1)
    counts = np.maximum(counts, counts.sum() * 0.5 / len(codes))
    return np.log(np.cumsum(counts)[:-1] / np.cumsum(counts[::-1])[-2::-1])


def count_cuts(data: Data, label: str, categories: list[Any] | None, options: Options) -> int:
    """Return the number of cuts. Check the codes, and that the data can tell the cuts apart."""
    require_codes(data, label)
    seen = np.unique(data.rows.columns[0])
    size = len(categories) - 1 if categories else int(seen[-1])
    if np.ndim(given := {**options.start, **options.fixed}.get("cuts", 0.0)):
        if categories and np.shape(given)[-1] != size:
            raise DataError(f"{label} has {size + 1} categories, so cuts needs {size} entries.")
        size = np.shape(given)[-1]
        refuse_codes(
            data, label, lambda k: k > size, f"is beyond the {size + 1} categories of cuts"
        )
    if size == 0:
        raise DataError(f"{label} has only one category, so there are no cuts to fit.")
    if len(seen) <= size and "cuts" not in options.fixed and "cuts" not in options.prior.names:
        empty = int((seen == np.arange(len(seen))).sum())
        name, remedy = (categories[empty], "Remove it.") if categories else (empty, NUMBERING)
        raise DataError(
            f"{label} has no row in the category {name!r}, so the cuts have no estimate. {remedy} "
            "To keep an empty category, give cuts a prior."
        )
    return size
