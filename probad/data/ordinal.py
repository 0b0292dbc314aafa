"""Read an ordinal response: an ordered categorical, or codes from 0."""

from typing import Any

import numpy as np

from probad.data.columns import ParsedColumn, read_column
from probad.data.containers import ordered_categories, row_labels, unpack
from probad.data.groups.factorization import factorize
from probad.errors import DataError


def read_ordinal(given: Any, label: str) -> tuple[ParsedColumn, list[Any] | None]:
    """Return the codes, and the categories in their order if the column has any."""
    if not unpack(given).is_categorical:
        return read_column(given, label), None
    if (categories := ordered_categories(given)) is None:
        raise DataError(
            f"{label} is categorical, but its categories have no order. Give them one, as in "
            "pd.Categorical(values, categories, ordered=True) or a Polars Enum."
        )
    (positions, distinct), code_of = factorize(given), {c: k for k, c in enumerate(categories)}
    codes = np.array([*(code_of.get(each, -1) for each in distinct), -1], np.int64)[positions]
    null = codes < 0
    column = ParsedColumn(label, codes.clip(0), null if null.any() else None, row_labels(given))
    return column, categories
