"""The scores of a function whose designs are mostly zeros, as sparse matrices."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from probad._typing import Array
from probad.backends.arguments import Argument, Arguments, Predictor, Variable
from probad.backends.design import InterceptBlock
from probad.backends.design_matrix import row_width, sparse_matrix


def entries_per_row(arguments: Arguments) -> int:
    """Return the most entries of a row's gradient that can be nonzero."""
    count = 0
    for each in arguments:
        if isinstance(each, Predictor):
            count += row_width(each)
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
            design = sparse_matrix(each, n_rows)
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
