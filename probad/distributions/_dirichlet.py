"""The Dirichlet family: gamma(Σ αᵢ) Π xᵢ^(αᵢ − 1)/gamma(αᵢ), a density of all but the last xᵢ."""

import math
from typing import Any

import numpy as np

from probad.distributions._core import Floats, GUFunc, Shape, VectorFamily, open_uniform
from probad.distributions._shared.gamma_density import log_gamma_density
from probad.distributions._shared.simplex import excess_over_one, is_on_simplex
from probad.special._core import jitable, stop_gradient


def _log_density(x: Floats, alpha: Floats) -> float:
    """Compute it as independent gamma variates given their sum, so that nothing large cancels."""
    if len(x) != len(alpha):
        raise ValueError("dirichlet: x and alpha must have the same length")
    total = 0.0
    for i in range(len(alpha)):
        if not 0.0 < alpha[i] < math.inf or x[i] != x[i]:
            return math.nan
        total += alpha[i]
    if not is_on_simplex(x):
        return -math.inf
    scale = 1.0 / stop_gradient(total)
    value = excess_over_one(x) * stop_gradient(total) - log_gamma_density(1.0, total, scale)
    for i in range(len(x)):
        term = log_gamma_density(x[i], alpha[i], scale)
        if term == -math.inf:  # even if another zero contributes +inf
            return term
        value += term
    return value


_rows = GUFunc("dirichlet", _log_density, x=1, alpha=1)


@jitable
def logpdf(x: Any, alpha: Any) -> Any:
    return _rows(x, alpha)


@jitable
def pdf(x: Any, alpha: Any) -> Any:
    return np.exp(_rows(x, alpha))


def draw(rng: np.random.Generator, shape: Shape, alpha: Floats) -> Floats:
    """Normalise gamma variates on the log scale, since for small shapes they would underflow."""
    shape = (*shape, alpha.shape[-1])
    logs = np.log(rng.gamma(alpha + 1, size=shape)) + np.log(open_uniform(rng, shape)) / alpha
    variates = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return variates / variates.sum(axis=-1, keepdims=True)


dirichlet = VectorFamily(
    "dirichlet",
    {"logpdf": logpdf, "pdf": pdf},
    _rows,
    draw=draw,
    likelihood="""
    @pb.likelihood(alpha=pb.positive(shape="x.1"))
    def row(x, alpha):
        return d.dirichlet.logpdf(x, alpha)""",
)
