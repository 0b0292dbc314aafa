"""A sum over rows whose only variable is one linear predictor, as in a Poisson or logistic model.

Three derivatives of each row then take one pass, and all else is products with the design.
"""

import numpy as np

from probad._typing import Array, Indices
from probad.backends.design_matrix import block_product, block_transposed_product
from probad.modeling.latent.predictor_term import PredictorTerm, variable_spans
from probad.modeling.latent.term_derivatives import taking_third_derivatives
from probad.modeling.terms import Term


class LonePredictorTerm(PredictorTerm):
    """A `PredictorTerm` that keeps each row's derivatives as the `evidence` of an expansion."""

    @staticmethod
    def suits(term: Term, numbers: Indices) -> bool:
        return len(variable_spans(term)) == 1 and PredictorTerm.suits(term, numbers)

    def __init__(self, term: Term, numbers: Indices) -> None:
        super().__init__(term, numbers)
        ((predictor, _),) = self._inputs.values()
        stops = np.cumsum([block.size for block in predictor.blocks])
        spans = (
            (b, slice(stop - b.size, stop)) for b, stop in zip(predictor.blocks, stops, strict=True)
        )
        is_latent = self.numbers >= 0
        # The blocks that have other entries, whose latents they then take care of too.
        self._blocks = [(block, span) for block, span in spans if not is_latent[span].all()]
        self._own = np.ones(self.numbers.size, bool)
        for _, span in self._blocks:
            self._own[span] = False
        self._latents, self._count = self.numbers[self._own], int(numbers.max()) + 1

    def trace_gradient(
        self, positions: Indices, point: Array, covariance: Array, evidence: Array
    ) -> Array:
        (variances,) = self._row_covariances(positions, covariance)[0]
        variances *= evidence[2]
        return 0.5 * self._transposed_product(variances)

    def second_product(
        self, point: Array, direction: Array, evidence: Array, with_gradient: bool
    ) -> Array:
        in_latents, line = np.zeros(self._count + 1), np.zeros(self.row_sum.n_rows)
        in_latents[self._latents] = direction[self._own]
        self._add_latents_to_rows(in_latents, line)
        for block, span in self._blocks:
            if direction[span].any():
                line += block_product(block, direction[span])
        line *= evidence[1]
        if with_gradient:
            line += evidence[0]
        return self._transposed_product(line)

    def _row_derivatives(self, prepared: object, point: Array) -> Array:
        with taking_third_derivatives(self.term):
            return self.row_sum.input_derivatives(point[self.term.entries], order=3)

    def _transposed_product(self, line: Array) -> Array:
        in_latents, found = np.zeros(self._count + 1), np.empty(self.numbers.size)
        self._add_rows_to_latents([line], in_latents)
        found[self._own] = in_latents[self._latents]
        for block, span in self._blocks:
            found[span] = block_transposed_product(block, line)
        return found
