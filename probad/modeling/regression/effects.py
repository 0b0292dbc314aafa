"""The parameters that a formula's random effects add to a regression, and where they start."""

import math

import numpy as np

from probad._typing import Array
from probad.backends.arguments import Predictor
from probad.backends.design import IndexedBlock
from probad.data.dataset import Data
from probad.data.design.effects import EffectDesign
from probad.data.labels import AxisLabels
from probad.modeling.latent.declaration import Latent, NormalForm
from probad.modeling.links import Link
from probad.modeling.parameters import Parameter
from probad.modeling.regression.specification import EffectNames
from probad.modeling.regression.starts import SampledPredictor
from probad.modeling.transforms.constraints import Correlation

TYPICAL_SD = 0.7  # of effects on the scale of a log or a logit
_COLLINEAR = (1e-12, 0.1)  # the least eigenvalue of terms that are nearly, but not exactly so
_LARGEST_LOG = 10.0  # a predictor beyond this is taken to have units of its own


def declare_effects(names: EffectNames, design: EffectDesign) -> dict[str, Parameter]:
    """Declare a group's effects, their deviations, and the correlations of several terms."""
    levels = design.level_labels()
    terms = AxisLabels(tuple(design.term_labels()), f"{names.effects}_term")
    count, corr = len(terms.values), Correlation(design.sizes)
    normal = NormalForm(np.array(0.0), names.sd, names.corr if corr.free_size(count) else None)
    shape = len(levels.values), count
    found = {
        names.effects: Parameter(shape=shape, labels=(levels, terms), latent=Latent(normal)),
        names.sd: Parameter(0.0, shape=(count,), labels=(terms,)),
    }
    if count > 1:
        found[names.corr] = Parameter(
            corr.lower, corr.upper, (count, count), constraint=corr, labels=(terms, terms)
        )
    return found


def typical_sd(link: Link, value: float, lower: float, upper: float) -> float:
    """Return a plausible deviation of effects on a parameter that has some value and range."""
    if link.name != "identity":
        return TYPICAL_SD
    if 0 < (room := min(value - lower, upper - value)) < math.inf:
        return room / 4  # so that they seldom leave the range
    return TYPICAL_SD * max(1.0, abs(value) / _LARGEST_LOG)


def covariate_sizes(block: IndexedBlock, data: Data) -> Array:
    """Return the root mean square of each term's nonzero values, or 1 if it has none."""
    if block.values is None:
        return np.ones(1)
    values = block.values[SampledPredictor.of(Predictor(), data).rows]
    terms = np.abs(values.reshape(len(values), -1).T, order="C")
    peaks, counts = terms.max(axis=1), np.count_nonzero(terms, axis=1)
    scaled = terms / np.where(counts, peaks, 1.0)[:, None]  # their squares could overflow
    return np.where(counts, peaks * np.sqrt((scaled**2).sum(axis=1) / counts.clip(1)), 1.0)


def decorrelating(block: IndexedBlock, data: Data, sizes: tuple[int, ...]) -> tuple[Array, Array]:
    """Return factors for the deviations, and the correlations, of a start that ignores the origin.

    Nearly collinear terms, such as an intercept and a year, get the inverse of their Gram matrix.
    """
    assert block.values is not None
    terms = block.values[SampledPredictor.of(Predictor(), data).rows] / covariate_sizes(block, data)
    covariance, gram = np.eye(sum(sizes)), terms.T @ terms / len(terms)
    for stop, size in zip(np.cumsum(sizes), sizes, strict=True):
        own = (slice(stop - size, stop),) * 2
        if (lengths := np.sqrt(gram[own].diagonal())).all():
            scaled = gram[own] / np.outer(lengths, lengths)
            if _COLLINEAR[0] < np.linalg.eigvalsh(scaled)[0] < _COLLINEAR[1]:
                covariance[own] = np.linalg.inv(scaled)
    factors = np.sqrt(covariance.diagonal())
    matrix = 0.5 * (covariance + covariance.T) / np.outer(factors, factors)
    np.fill_diagonal(matrix, 1.0)
    return factors, matrix
