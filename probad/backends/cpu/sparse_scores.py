"""The scores of a function whose designs are mostly zeros, as sparse matrices."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from probad._typing import Array
from probad.backends.arguments import Argument, Arguments, Predictor, Variable
from probad.backends.design import DesignBlock, IndexedBlock, InterceptBlock


def entries_per_row(arguments: Arguments) -> int:
    """Return the most entries of a row's gradient that can be nonzero."""
    count = 0
    for each in arguments:
        if isinstance(each, Predictor):
            count += sum(map(_width, each.blocks))
        elif isinstance(each, Variable):
            count += each.size
    return count


def sparse_scores(
    arguments: Arguments,
    n_rows: int,
    theta: Array,
    row_gradients: Callable[[list[Argument], Array], Array],
) -> Any:
    """Return a (rows, dim) sparse array, given a way to get the dense one for other arguments.

    Each predictor becomes an intercept of 0 with its value as the offset. The derivative in that
    intercept then multiplies the design.
    """
    from scipy import sparse

    reduced, points, designs = list(arguments), [], []
    for position, each in enumerate(arguments):
        if not isinstance(each, Variable):
            continue
        point, theta = np.split(theta, [each.size])
        design = None
        if isinstance(each, Predictor):
            parts = [_as_sparse(block, n_rows) for block in each.blocks]
            design = sparse.hstack([sparse.csr_array((n_rows, 0)), *parts], format="csr")
            offset = design @ point + (0.0 if each.offset is None else each.offset)
            reduced[position] = replace(each, blocks=[InterceptBlock()], offset=offset)
            point = np.zeros(1)
        points.append(point)
        designs.append(design)
    gradients = row_gradients(reduced, np.concatenate(points))
    by_variable = np.split(gradients, np.cumsum([len(point) for point in points])[:-1], axis=1)
    scores = [
        sparse.csr_array(own if design is None else design.multiply(own))
        for design, own in zip(designs, by_variable, strict=True)
    ]
    return sparse.hstack(scores, format="csr")


def _width(block: DesignBlock) -> int:
    return int(np.prod(block.codes.shape[1:])) if isinstance(block, IndexedBlock) else block.size


def _as_sparse(block: DesignBlock, n_rows: int) -> Any:
    from scipy import sparse

    shape = n_rows, _width(block)
    values = getattr(block, "values", None)
    values = np.ones(shape) if values is None else values.reshape(shape).astype(np.float64)
    if not isinstance(block, IndexedBlock):
        return sparse.csr_array(values)
    codes = block.codes.reshape(shape).astype(np.int64)
    is_used = (codes >= 0) & (values != 0)
    positions = is_used.nonzero()[0], codes[is_used]
    return sparse.csr_array((values[is_used], positions), shape=(n_rows, block.size))
