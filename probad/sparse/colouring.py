"""The recovery of a sparse symmetric matrix from a few of its products with vectors."""

import numpy as np

from probad._typing import Indices
from probad.sparse.compiled import compiled
from probad.sparse.pattern import Pattern


class Colouring:
    """A star colouring of the columns, by Powell and Toint's direct method.

    The product with the sum of one colour's columns has some entries of the matrix, each in its own
    row. The other entries are transposes of those. So a dense row costs only one more colour.

    Attributes:
        colours: That of each column, from 0 to `count`.
        entries: For each colour, the positions in the pattern of the entries that it gives.
    """

    def __init__(self, pattern: Pattern) -> None:
        self.colours, marks = np.full((2, pattern.size), -1)
        order = np.argsort(-np.diff(pattern.starts), kind="stable")
        self.count = _colour(pattern.starts, pattern.columns, order, self.colours, marks)
        of_column = self.colours[pattern.columns]
        given = np.flatnonzero(of_column <= self.colours[pattern.rows])
        given = given[np.argsort(of_column[given], kind="stable")]
        self.entries = np.split(given, np.searchsorted(of_column[given], np.arange(1, self.count)))


@compiled
def _colour(
    starts: Indices, columns: Indices, order: Indices, colours: Indices, marks: Indices
) -> int:
    """Give each colour in turn to columns that share no row, among the rows that have none yet."""
    colour, remaining = 0, len(order)
    while remaining:
        kept = 0
        for k in range(remaining):
            column = order[k]
            at, stop = starts[column], starts[column + 1]
            while at < stop and marks[columns[at]] != colour:
                at += 1
            if at < stop:
                order[kept] = column
                kept += 1
                continue
            for at in range(starts[column], stop):
                if colours[columns[at]] < 0:
                    marks[columns[at]] = colour
            colours[column] = colour
        colour, remaining = colour + 1, kept
    return colour
