"""The sparse Hessian of a sum over rows that takes its latents through linear predictors.

Each row is differentiated in its predictors alone, so a pass costs the same for any pattern.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from probad._typing import Array, Indices
from probad.backends.arguments import Argument, Column, Constant, Predictor, Variable
from probad.backends.codegen.row_function import packed_positions
from probad.backends.design import DenseBlock, InterceptBlock
from probad.backends.design_matrix import block_entries, linear_values
from probad.modeling.latent.term_derivatives import LatentTerm
from probad.modeling.terms import Term
from probad.sparse.compiled import compiled
from probad.sparse.pattern import Pattern, require_room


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
            (self._inputs if self.numbers[span].max(initial=-1) >= 0 else self._others)[
                position
            ] = each, span
        columns = list(self._latent_columns())
        self._owners = np.array([owner for owner, _, _ in columns], np.intp)
        self._values = np.empty((self.row_sum.n_rows, len(columns)))
        for k, (_, _, values) in enumerate(columns):
            self._values[:, k] = values
        self._cell_of_row, self._cells = _cells([each for _, each, _ in columns], len(self._values))
        self._later, self._earlier = np.tril_indices(len(columns))
        require_room(len(self._cells) * self._later.size, "the rows' parts of their Hessian", 64)
        packed = packed_positions(len(self._inputs), 2)
        self._lines = packed[self._owners[self._later], self._owners[self._earlier]]
        self._input_entries = np.concatenate(
            [term.entries[span] for _, span in self._inputs.values()]
        )
        self._in_inputs = self.row_sum  # the sum with constants for its other variables
        self._in_inputs = self.prepare(np.zeros(numbers.size))

    def pairs(self) -> tuple[Indices, Indices]:
        rows, columns = self._cells[:, self._later].ravel(), self._cells[:, self._earlier].ravel()
        are_latents = (rows >= 0) & (columns >= 0)
        return rows[are_latents], columns[are_latents]

    def positions_in(self, pattern: Pattern) -> Indices:
        rows, columns = self._cells[:, self._later].ravel(), self._cells[:, self._earlier].ravel()
        return np.where((rows >= 0) & (columns >= 0), pattern.find(rows, columns), -1)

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
    ) -> tuple[float, None]:
        lines = prepared.input_derivatives(point[self._input_entries])
        if math.isfinite(value := float(lines[0].sum())):
            design = self._cell_of_row, self._values.ravel(), self._owners, positions
            _add_rows(*design, self._cells.ravel(), self._lines, lines.ravel(), gradient, half)
        return value + self.term.constant, None

    def trace_gradient(self, positions: Indices, point: Array, covariance: Array) -> Array:
        """Differentiate along each input, and along each row's own covariances with that input.

        Both directions become further columns of the designs, whose coefficients are 0.
        """
        count, theta = len(self._inputs), point[self.term.entries]
        by_row = np.zeros((count, count, self.row_sum.n_rows))
        design = self._cell_of_row, self._values.ravel(), self._owners, positions
        _add_covariances(*design, np.append(covariance, 0.0), count, by_row.ravel())
        by_row = by_row + by_row.transpose(1, 0, 2)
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
            total += extended.third_product(theta, first, second)
        return np.delete(total, (added[:, None] + np.arange(1 + count)).ravel())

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
                            yield owner, own, column


def _cells(columns: list[Any], n_rows: int) -> tuple[Indices, Indices]:
    """Return the cell of each row, and each cell's latents. A column may be one number for all."""
    import pandas as pd

    keys, count = np.zeros(n_rows, np.intp), min(n_rows, 1)
    for numbers in filter(np.ndim, columns):
        keys, distinct = pd.factorize(keys * (int(numbers.max()) + 2) + numbers + 1)
        count = len(distinct)
    examples = np.empty(count, np.intp)
    examples[keys] = np.arange(n_rows)
    return keys, np.column_stack([np.broadcast_to(each, n_rows)[examples] for each in columns])


@compiled
def _add_rows(
    cell_of_row: Indices,
    values: Array,
    owners: Indices,
    positions: Indices,
    cells: Indices,
    second_lines: Indices,
    lines: Array,
    gradient: Array,
    half: Array,
) -> None:
    """Apply the chain rule from each row's derivatives in its inputs. -1 is the spare entry."""
    n, width, pair = len(cell_of_row), len(owners), 0
    for a in range(width):
        first = (1 + owners[a]) * n
        for row in range(n):
            gradient[cells[cell_of_row[row] * width + a]] += (
                values[row * width + a] * lines[first + row]
            )
        for b in range(a + 1):
            second, share = second_lines[pair] * n, 0.5 if a == b else 1.0
            for row in range(n):
                product = values[row * width + a] * values[row * width + b] * lines[second + row]
                half[positions[cell_of_row[row] * len(second_lines) + pair]] += share * product
            pair += 1


@compiled
def _add_covariances(
    cell_of_row: Indices,
    values: Array,
    owners: Indices,
    positions: Indices,
    covariance: Array,
    count: int,
    found: Array,
) -> None:
    """Add for each row a matrix that gives its inputs' covariance when the transpose is added."""
    n, width, pair = len(cell_of_row), len(owners), 0
    for a in range(width):
        for b in range(a + 1):
            first, share = (owners[a] * count + owners[b]) * n, 0.5 if a == b else 1.0
            for row in range(n):
                at = positions[cell_of_row[row] * (width * (width + 1) // 2) + pair]
                product = values[row * width + a] * values[row * width + b] * covariance[at]
                found[first + row] += share * product
            pair += 1
