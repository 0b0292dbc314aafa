"""Finding the distinct labels of a column in any container, and the one that each entry has."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad.data.containers import block_columns, unpack
from probad.data.row_names import Mask


def factorize(given: Any) -> tuple[NDArray[np.intp], Any]:
    """Return each entry's position among the distinct labels, or -1 if it is missing, and those.

    The positions have the shape of `given`. A label that cannot be hashed raises `TypeError`.
    """
    import pandas as pd

    values, null = _label_values(given)
    present = values if null is None else values[~null]
    found, distinct = pd.factorize(present if present.ndim == 1 else present.ravel())
    if null is None:
        return found.reshape(values.shape), distinct
    positions = np.full(values.shape, -1)
    positions[~null] = found
    return positions, distinct


def _label_values(given: Any) -> tuple[Any, Mask | None]:
    """Return an array that pandas can factorize, and a mask for nulls that it would not see."""
    import pandas as pd

    if isinstance(given, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return given, None
    if columns := block_columns(given):  # such as the two players of each game
        parts = (_label_values(column) for _, column in columns)
        masked = (
            np.ma.array(np.asarray(own, object), mask=False if null is None else null)
            for own, null in parts
        )
        matrix = np.ma.column_stack(list(masked))
        return matrix.data, np.ma.getmaskarray(matrix)
    values, null, _ = unpack(given)
    # NumPy would turn a NaN in a list of texts into "nan".
    array = np.asarray(values, object if isinstance(values, list | tuple) else None)
    is_native = array.dtype.kind in "biufmM" and array.dtype.isnative
    return array if is_native else array.astype(object), null
