"""The description of the categorical family, whose size comes from the options or the data."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad.data.censored import as_censored
from probad.data.dataset import Data
from probad.data.row_names import Mask
from probad.data.sample import category_rows
from probad.data.signature import Signature
from probad.distributions._categorical import categorical
from probad.distributions._core.vector_family import FrozenVector
from probad.errors import DataError
from probad.modeling.descriptions.base import Declarations, ModelDescription
from probad.modeling.descriptions.observations import read_observations
from probad.modeling.layout import Layout
from probad.modeling.options import Options
from probad.modeling.parameters import simplex
from probad.modeling.terms import Term, TermRole, function_term

NUMBERING = "Number the categories 0, 1, 2 and so on."


def _row(k: float, p: NDArray[Any]) -> float:
    return categorical.logpmf(k, p)


_ROW = Signature(_row)


class CategoricalDescription(ModelDescription[Data]):
    """One column of category codes, with a simplex `p` of probabilities."""

    name, family, parameter_names = categorical.name, categorical, ("p",)

    def read(self, data: Any, options: Options) -> tuple[Data, Declarations]:
        if as_censored(data, has_weights=False) is not None:
            raise DataError("For censored categories, use categorical.log_mass in a likelihood.")
        checked, label = read_observations(self.name, _ROW, data, options, category_rows)
        return checked, {"p": simplex(_count_categories(checked, label, options))}

    def responses(self, data: Data) -> Collection[str]:
        return data.given_names

    def terms(self, data: Data, layout: Layout) -> list[Term]:
        return [function_term(TermRole.ROWS, _ROW, layout, data)]


def refuse_codes(
    data: Data, label: str, is_bad: Callable[[NDArray[Any]], Mask], fault: str
) -> None:
    """Raise `DataError` for the first row whose category is bad."""
    if found := data.rows.find(lambda columns, _: is_bad(columns[0])):
        raise DataError(f"{label} {fault} {found.where()}. {NUMBERING}")


def require_codes(data: Data, label: str) -> None:
    refuse_codes(data, label, lambda k: (k < 0) | (k % 1 != 0), "is not a category")


def _count_categories(data: Data, label: str, options: Options) -> int:
    """Return the number of categories, and check that every row is one of them."""
    require_codes(data, label)
    given: Any = {**options.start, **options.fixed}.get("p")
    if given is None and isinstance(prior := options.prior.distributions.get("p"), FrozenVector):
        given = prior._params.get("alpha")
    if np.ndim(given):
        size = np.shape(given)[-1]
        refuse_codes(data, label, lambda k: k >= size, f"is beyond the {size} categories of p")
        return size
    (codes,) = data.rows.columns
    size, seen = int(codes.max()) + 1, len(np.unique(codes))
    if size > 2 * seen:
        raise DataError(
            f"{label} reaches {size - 1}, but has only {seen} different values. {NUMBERING} "
            "If so many are empty, pass a start or a prior for p."
        )
    return size
