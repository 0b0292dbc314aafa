"""The sparse Hessian of a sum over rows that takes its latents through linear predictors.

Each row is differentiated in its predictors alone, so a pass costs the same for any pattern.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from probad._typing import Array, Indices
from probad.backends.arguments import Argument, Column, Constant, Predictor, Variable
from probad.backends.codegen.row_function import packed_positions
from probad.backends.design import DenseBlock, InterceptBlock
from probad.backends.design_matrix import block_entries, linear_values
from probad.modeling.latent.term_derivatives import LatentTerm, taking_third_derivatives
from probad.modeling.terms import Term
from probad.sparse.compiled import compiled
from probad.sparse.pattern import Pattern, require_room

_ONES = np.zeros(0)  # stands for a column of ones, which need not be read


def variable_spans(term: Term) -> dict[int, tuple[Variable, slice]]:
    """Return each variable among a term's arguments by position, with its place in `entries`."""
    spans, start = {}, 0
    for position, each in enumerate(term.arguments.values()):
        if isinstance(each, Variable):
            spans[position], start = (each, slice(start, start + each.size)), start + each.size
    return spans


class PredictorTerm(LatentTerm):
    """A term whose *inputs*, the predictors with latents, have a few of those in each row.

    Rows that have the same latents share a *cell*, which lists them.
    """

    @staticmethod
    def suits(term: Term, numbers: Indices) -> bool:
        is_latent = numbers[term.entries] >= 0
        spans = variable_spans(term).values()
        return all(isinstance(each, Predictor) for each, span in spans if is_latent[span].any())

    def __init__(self, term: Term, numbers: Indices) -> None:
        super().__init__(term, numbers)
        self._inputs: dict[int, tuple[Any, slice]] = {}
        self._others: dict[int, tuple[Any, slice]] = {}
        for position, (each, span) in variable_spans(term).items():
            kind = self._inputs if self.numbers[span].max(initial=-1) >= 0 else self._others
            kind[position] = each, span
        columns = list(self._latent_columns())
        self._owners, n_rows = [owner for owner, _, _ in columns], self.row_sum.n_rows
        self._values = [np.array(each, float) if np.ndim(each) else _ONES for _, _, each in columns]
        self._cell_of_row, self._cells = _cells([each for _, each, _ in columns], n_rows)
        self._later, self._earlier = np.tril_indices(len(columns))
        require_room(
            self._cells.shape[1] * self._later.size, "the rows' parts of their Hessian", 64
        )
        # Each pair of columns, with its share of an entry to which the transpose will be added.
        self._pairs = [
            (a, b, 0.5 if a == b else 1.0) for a in range(len(columns)) for b in range(a + 1)
        ]
        self._packed = packed_positions(len(self._inputs), 2) - 1
        self._input_entries = np.concatenate(
            [term.entries[span] for _, span in self._inputs.values()]
        )
        self._in_inputs = self.row_sum  # the sum with constants for its other variables
        self._in_inputs = self.prepare(np.zeros(numbers.size))

    def pairs(self) -> tuple[Indices, Indices]:
        rows, columns = self._cells[self._later].ravel(), self._cells[self._earlier].ravel()
        are_latents = (rows >= 0) & (columns >= 0)
        return rows[are_latents], columns[are_latents]

    def positions_in(self, pattern: Pattern) -> Indices:
        rows, columns = self._cells[self._later].ravel(), self._cells[self._earlier].ravel()
        return np.where((rows >= 0) & (columns >= 0), pattern.find(rows, columns), -1)

    def latent_of_rows(self) -> Indices:
        return self._cells.max(axis=0)[self._cell_of_row]

    def input_names(self) -> list[Any]:
        """Return the names of the term's arguments that have latents."""
        return [name for k, name in enumerate(self.term.arguments) if k in self._inputs]

    def prepare(self, point: Array) -> Any:
        changes: dict[int, Argument] = {}
        for position, (each, span) in self._others.items():
            values = point[self.term.entries[span]]
            if isinstance(each, Predictor):
                changes[position] = Column(linear_values(each, values, self.row_sum.n_rows))
            else:
                changes[position] = Constant(
                    values.reshape(each.shape) if each.shape else values.item()
                )
        return self._in_inputs.with_arguments(changes) if changes else self.row_sum

    def add_second_order(
        self, prepared: Any, positions: Indices, point: Array, gradient: Array, half: Array
    ) -> Array:
        lines = self._row_derivatives(prepared, point)
        self._add_rows_to_latents(lines, gradient)
        for (a, b, share), own in self._by_pair(positions):
            line = lines[self._packed[self._owners[a], self._owners[b]]]
            _scatter(self._cell_of_row, own, self._values[a], self._values[b], line, share, half)
        return lines

    def trace_gradient(
        self, positions: Indices, point: Array, covariance: Array, evidence: Array
    ) -> Array:
        """Differentiate along each input, and along each row's own covariances with that input.

        Both directions become further columns of the designs, whose coefficients are 0.
        """
        count, theta = len(self._inputs), point[self.term.entries]
        by_row = self._row_covariances(positions, covariance)
        changes = {
            position: replace(each, blocks=[*each.blocks, InterceptBlock(), DenseBlock(own.T)])
            for (position, (each, _)), own in zip(self._inputs.items(), by_row, strict=True)
        }
        extended = self.row_sum.with_arguments(changes)
        stops = np.array([span.stop for _, span in self._inputs.values()])
        added = stops + (1 + count) * np.arange(count)  # each input's first new coefficient
        theta, total = np.insert(theta, stops.repeat(1 + count), 0.0), np.zeros(extended.dim)
        for k in range(count):
            first, second = np.zeros((2, theta.size))
            first[added[k]], second[added + 1 + k] = 1.0, 0.5
            with taking_third_derivatives(self.term):
                total += extended.third_product(theta, first, second)
        return np.delete(total, (added[:, None] + np.arange(1 + count)).ravel())

    def _row_derivatives(self, prepared: Any, point: Array) -> Array:
        return prepared.input_derivatives(point[self._input_entries], order=2)

    def _by_pair(self, positions: Indices) -> Any:
        return zip(self._pairs, positions.reshape(len(self._pairs), -1), strict=True)

    def _add_rows_to_latents(self, lines: Any, sums: Array) -> None:
        """Add each design's transpose times a line for its input."""
        for cells, owner, values in zip(self._cells, self._owners, self._values, strict=True):
            _scatter(self._cell_of_row, cells, values, _ONES, lines[owner], 1.0, sums)

    def _add_latents_to_rows(self, vector: Array, line: Array) -> None:
        """Add the designs times a vector of latents."""
        for cells, values in zip(self._cells, self._values, strict=True):
            _gather(self._cell_of_row, cells, values, _ONES, vector, 1.0, line)

    def _row_covariances(self, positions: Indices, covariance: Array) -> Array:
        """Return the covariance matrix of each row's inputs, with the rows along the last axis."""
        count, covariance = len(self._inputs), np.append(covariance, 0.0)
        found = np.zeros((count, count, self.row_sum.n_rows))
        for (a, b, share), own in self._by_pair(positions):
            first, second = self._owners[a], self._owners[b]
            factors = self._values[a], self._values[b], covariance, share * (1 + (first == second))
            _gather(self._cell_of_row, own, *factors, found[first, second])
        for first in range(1, count):
            found[:first, first] = found[first, :first]
        return found

    def _latent_columns(self) -> Any:
        """Yield each column of a design that has latents: its input, their numbers, its values."""
        for owner, (predictor, span) in enumerate(self._inputs.values()):
            start = span.start
            for block in predictor.blocks:
                numbers, start = self.numbers[start : start + block.size], start + block.size
                if numbers.max(initial=-1) >= 0:
                    codes, values = block_entries(block)
                    for own, column in zip(numbers[codes].T, values.T, strict=True):
                        if np.max(own) >= 0:
                            yield owner, own, 1.0 if (column == 1).all() else column


def _cells(columns: list[Any], n_rows: int) -> tuple[Indices, Indices]:
    """Return the cell of each row, and the cells' latents by column. A column may be one number."""
    import pandas as pd

    keys, count = np.zeros(n_rows, np.intp), min(n_rows, 1)
    for numbers in filter(np.ndim, columns):
        keys, distinct = pd.factorize(keys * (int(numbers.max()) + 2) + numbers + 1)
        count = len(distinct)
    examples = np.empty(count, np.intp)
    examples[keys] = np.arange(n_rows)
    return keys, np.stack([np.broadcast_to(each, n_rows)[examples] for each in columns])


@compiled
def _scatter(
    cell_of_row: Indices,
    targets: Indices,
    first: Array,
    second: Array,
    line: Array,
    share: float,
    sums: Array,
) -> None:
    """Add each row's product to its cell's target among the sums. -1 is the spare entry."""
    for row in range(len(cell_of_row)):
        product = (
            share * (first[row] if len(first) else 1.0) * (second[row] if len(second) else 1.0)
        )
        sums[targets[np.uintp(cell_of_row[row])]] += product * line[row]


@compiled
def _gather(
    cell_of_row: Indices,
    sources: Indices,
    first: Array,
    second: Array,
    entries: Array,
    share: float,
    line: Array,
) -> None:
    """Add to each row its product with its cell's source among some entries."""
    for row in range(len(cell_of_row)):
        product = (
            share * (first[row] if len(first) else 1.0) * (second[row] if len(second) else 1.0)
        )
        line[row] += product * entries[sources[np.uintp(cell_of_row[row])]]
