"""A Jacobian with few entries in each row, recovered from its products with a few vectors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from probad._typing import Array, Indices

MOST_DENSE_ENTRIES = 1 << 20  # of a Jacobian that is formed as a dense matrix
_MODULI = 1, 2, 3, 5, 7, 11, 13, 17, 31
_ROUNDING = 1e-10  # in a product, relative to the sum of its terms' sizes

Product = Callable[[Array, Indices], Array]  # with a vector, in some rows


def sparse_jacobian(
    product: Product, gradients: Callable[[Indices], Array], n_rows: int, sizes: Sequence[int]
) -> Any:
    """Return a CSR array, whose columns are the entries of variables of some `sizes`.

    `gradients` gives some rows as a dense matrix. It is called only for those with many entries.
    """
    from scipy import sparse

    width, parts, is_dense = sum(sizes), [], np.zeros(n_rows, bool)
    for stop, size in zip(np.cumsum(sizes), sizes, strict=True):
        own, left = _recovered(product, np.flatnonzero(~is_dense), range(stop - size, stop), width)
        parts += own
        is_dense[left] = True
    parts = [[each[~is_dense[part[0]]] for each in part] for part in parts]
    left, step = np.flatnonzero(is_dense), max(1, MOST_DENSE_ENTRIES // width)
    for rows in (left[start : start + step] for start in range(0, left.size, step)):
        dense = gradients(rows)
        within, columns = dense.nonzero()
        parts.append([rows[within], columns, dense[within, columns]])
    rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
    return sparse.csr_array((values, (rows, columns)), shape=(n_rows, width))


def _recovered(
    product: Product, rows: Indices, span: range, width: int
) -> tuple[list[list[Any]], Indices]:
    """Return the rows, columns and values of entries in a span, and the rows that are left.

    Of the columns with one remainder by a modulus, a row is taken to have at most one. The product
    with ones then gives its value, and that with the columns' numbers its place. A product with a
    random vector tells in which rows that was true, and the others go on to the next modulus.
    """
    if not (span and rows.size):
        return [], rows[:0]
    probe, parts = np.zeros(width), []
    probe[span.start : span.stop] = np.random.default_rng(0).uniform(1.0, 2.0, len(span))
    expected = product(probe, rows)
    for modulus in _MODULI if len(span) > _MODULI[-1] else (len(span),):
        values, places = np.zeros((2, modulus, rows.size))
        for remainder in range(modulus):
            own, vector = np.arange(span.start + remainder, span.stop, modulus), np.zeros(width)
            vector[own] = 1.0
            values[remainder], places[remainder] = product(vector, rows), own[0]
            if own.size > 1:
                vector[own] = own
                places[remainder] = product(vector, rows) / values[remainder]
        columns = np.rint(np.nan_to_num(places).clip(span.start, span.stop - 1)).astype(np.intp)
        errors = np.abs((values * probe[columns]).sum(axis=0) - expected)
        is_right = errors <= _ROUNDING * np.abs(values).sum(axis=0)
        is_kept = is_right & (values != 0)
        parts.append([rows[is_kept.nonzero()[1]], columns[is_kept], values[is_kept]])
        if not (rows := rows[~is_right]).size:
            break
        expected = expected[~is_right]
    return parts, rows
