"""A linear predictor's design and values in NumPy and SciPy, for rows in the host's memory."""

from typing import Any

import numpy as np

from probad._typing import Array
from probad.backends.arguments import Predictor
from probad.backends.design import DenseBlock, DesignBlock, IndexedBlock


def sparse_matrix(predictor: Predictor, n_rows: int) -> Any:
    """Return the design as a CSR array."""
    from scipy import sparse

    width = row_width(predictor)
    positions, values = np.empty((n_rows, width), np.intp), np.empty((n_rows, width))
    start = first = 0
    for block in predictor.blocks:
        own = slice(first, first + _width(block))
        codes, values[:, own] = block_entries(block)
        positions[:, own] = start + codes
        start, first = start + block.size, own.stop
    parts = values.ravel(), positions.ravel(), width * np.arange(n_rows + 1)
    matrix = sparse.csr_array(parts, shape=(n_rows, predictor.size))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def linear_values(predictor: Predictor, coefficients: Array, n_rows: int) -> Array:
    """Return the predictor in each row, with its offset."""
    total, start = np.zeros(n_rows), 0
    for block in predictor.blocks:
        total += block_product(block, coefficients[start : start + block.size])
        start += block.size
    return total if predictor.offset is None else total + predictor.offset


def block_product(block: DesignBlock, coefficients: Array) -> Any:
    """Return a block times its coefficients, which broadcasts to the rows."""
    codes, values = block_entries(block)
    if isinstance(block, IndexedBlock):
        return (values * coefficients[codes]).sum(axis=1)
    return values[:, 0] * coefficients[0] if block.size == 1 else values @ coefficients


def block_transposed_product(block: DesignBlock, by_row: Array) -> Any:
    """Return a block's transpose times a number for each row."""
    codes, values = block_entries(block)
    if isinstance(block, IndexedBlock):
        return np.bincount(codes.ravel(), (values * by_row[:, None]).ravel(), block.size)
    return by_row @ values if isinstance(block, DenseBlock) else by_row.sum()


def row_width(predictor: Predictor) -> int:
    """Return the most entries in a row of the design that can be nonzero."""
    return sum(map(_width, predictor.blocks))


def _width(block: DesignBlock) -> int:
    if not isinstance(block, IndexedBlock):
        return block.size
    return 1 if block.codes.ndim == 1 else block.codes.shape[1]


def block_entries(block: DesignBlock) -> tuple[Any, Any]:
    """Return the positions and values of each row's entries, which broadcast to (rows, width)."""
    if isinstance(block, DenseBlock):
        return np.arange(block.size), block.values.reshape(len(block.values), block.size)
    if not isinstance(block, IndexedBlock):
        return np.zeros(1, np.intp), np.ones((1, 1))
    codes = block.codes.reshape(len(block.codes), _width(block)).astype(np.intp, copy=False)
    values = 1.0 if block.values is None else block.values.reshape(codes.shape)
    if block.values is None and codes.min(initial=0) >= 0:
        return codes, np.ones((1, codes.shape[1]))
    return codes.clip(0), np.where(codes < 0, 0.0, values)
