"""Starting values of a regression's coefficients, from those of a model without covariates."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from probad._typing import Array
from probad.backends.arguments import Predictor
from probad.backends.design_matrix import linear_values, sparse_matrix
from probad.data.dataset import Data

_MOST_ROWS = 8000
_ROWS_PER_COEFFICIENT = 3  # with fewer, least squares leaves residuals that are far too small
_ITERATIONS = 50


@dataclass(frozen=True, eq=False)
class SampledPredictor:
    """A predictor in a sample of the rows, all of positive weight."""

    predictor: Predictor
    rows: Any
    weights: Array

    @classmethod
    def of(cls, predictor: Predictor, data: Data) -> Self:
        count = len(data.rows.columns[0])
        weights = np.broadcast_to(1.0, count) if data.weights is None else np.asarray(data.weights)
        rows = np.arange(count) if data.weights is None else np.flatnonzero(weights)
        if len(rows) > _MOST_ROWS:  # its fixed seed keeps the fit repeatable
            rows = np.sort(np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False))
        return cls(predictor.mapped(lambda each: np.asarray(each)[rows]), rows, weights[rows])

    def at(self, coefficients: Array) -> Array:
        return linear_values(self.predictor, coefficients, len(self.rows))

    def centre(self, coefficients: Array, is_log: bool = False) -> float:
        """Return the predictor's mean, or with `is_log` the log of its exponential's mean."""
        values = self.at(coefficients)
        if not is_log:
            return float(np.average(values, weights=self.weights))
        highest = values.max()
        return float(highest + np.log(np.average(np.exp(values - highest), weights=self.weights)))

    def fit(self, target: Any, is_median: bool = False) -> Array:
        """Return coefficients that minimise the squared or absolute distances from a target."""
        from scipy.sparse.linalg import lsqr

        factors = (self.weights / self.weights.max()) ** (1.0 if is_median else 0.5)
        matrix = (sparse_matrix(self.predictor, len(factors)) * factors[:, None]).tocsr()
        scales = abs(matrix).max(axis=0).toarray().ravel()
        scales[scales == 0] = 1.0
        residuals = factors * (target - self.at(np.zeros(self.predictor.size)))
        unit = np.abs(residuals).max() or 1.0
        matrix, residuals = matrix * (1 / scales), residuals / unit
        if is_median:  # Newton's method cannot follow the kinks, but the dual is a linear program
            from scipy.optimize import linprog

            equal = {"A_eq": matrix.T, "b_eq": np.zeros(len(scales))}
            dual = linprog(-residuals, **equal, bounds=(-1, 1), method="highs-ipm")
            if dual.success:
                return -dual.eqlin.marginals * unit / scales
        found = lsqr(matrix, residuals, atol=1e-12, btol=1e-12, conlim=1e12, iter_lim=_ITERATIONS)
        return found[0] * unit / scales

    def explain(self, response: Array, is_median: bool) -> tuple[Array, Array, Array] | None:
        """Fit a location as a mean or a median, in the rows where the response is finite.

        Returns the coefficients, then the response as it would be at the mean predictor, and its
        weights. Returns None if there are too few such rows.
        """
        is_finite = np.isfinite(response)
        if not 0 < _ROWS_PER_COEFFICIENT * self.predictor.size <= is_finite.sum():
            return None
        used = replace(self, weights=np.where(is_finite, self.weights, 0.0))
        coefficients = used.fit(np.where(is_finite, response, 0.0), is_median)
        adjusted = response - (self.at(coefficients) - self.centre(coefficients))
        return coefficients, adjusted[is_finite], self.weights[is_finite]


def centred(
    predictor: Predictor, data: Data, span: range, given: Array, target: float, is_log: bool
) -> Array:
    """Move coefficients so that the predictor's centre is a target. `span` adds a constant."""
    if not given.size:
        return given
    if span and predictor.offset is None and not given.any():
        shift = target
    else:
        sample = SampledPredictor.of(predictor, data)
        shift = target - sample.centre(given, is_log)
        if not span:
            return sample.fit(sample.at(given) + shift)
    moved = given.copy()
    moved[span.start : span.stop] += shift
    return moved
