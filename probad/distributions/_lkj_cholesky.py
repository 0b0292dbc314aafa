"""The LKJ family: the Cholesky factor x of a K × K correlation matrix with density ∝ det^(η − 1).

It is a density of the entries below the diagonal. The rows are independent: the i entries of row i
lie in the unit ball, with the density xᵢᵢ^(2β − 2) gamma(β + i/2)/(π^(i/2) gamma(β)), where
β = η + (K − 1 − i)/2.
"""

import math
from typing import Any

import numpy as np

from probad.distributions._core import Floats, GUFunc, Shape, VectorFamily
from probad.distributions._shared.simplex import SUM_TOLERANCE
from probad.special._core import jitable
from probad.special._elementary import LOG_PI, xlogy
from probad.special._gamma_differences import log_poch

_ANY_SIZE = 0.0


def _log_density(x: Floats, eta: float, dim: float) -> float:
    size = len(x)
    if x.shape[1] != size:
        raise ValueError("lkj_cholesky: x must be a square matrix")
    if not (0.0 < eta < math.inf and dim >= 0 and np.floor(dim) == dim):
        return math.nan
    if dim != _ANY_SIZE and dim != size:
        raise ValueError("lkj_cholesky: x must have dim rows")
    value, is_factor = 0.0, True
    for i in range(size):
        squares = 0.0
        for j in range(size):
            squares += x[i, j] * x[i, j]
            is_factor &= (j <= i) | (x[i, j] == 0.0)
        if squares != squares:
            return math.nan
        is_factor &= (x[i, i] >= 0.0) & (abs(squares - 1.0) <= 2.0 * SUM_TOLERANCE)
        if i > 0:
            shape = eta + 0.5 * (size - 1 - i)
            value += xlogy(2.0 * shape - 2.0, x[i, i])
            value += log_poch(shape, 0.5 * i) - 0.5 * i * LOG_PI
    return value if is_factor else -math.inf


_rows = GUFunc("lkj_cholesky", _log_density, x=2, eta=0, dim=0)


@jitable
def logpdf(x: Any, eta: Any, dim: Any = None) -> Any:
    if dim is None:
        return _rows(x, eta, _ANY_SIZE)
    return _rows(x, eta, dim)


@jitable
def pdf(x: Any, eta: Any, dim: Any = None) -> Any:
    return np.exp(logpdf(x, eta, dim))


def prepare(eta: Any, dim: Any) -> tuple[Any, float]:
    if np.ndim(dim):
        raise ValueError(f"lkj_cholesky: dim must be one number, not {dim}.")
    return eta, _ANY_SIZE if dim is None else dim


def draw(rng: np.random.Generator, shape: Shape, eta: Floats, dim: Floats) -> Floats:
    """Draw the Bartlett factor of a Wishart matrix, and scale its rows to length 1."""
    if dim == _ANY_SIZE:
        raise ValueError("lkj_cholesky needs dim, the number of rows, to draw a matrix.")
    size = int(dim)
    rows = np.arange(size)
    factor = np.tril(rng.standard_normal((*shape, size, size)), -1)
    squares = rng.chisquare(2 * eta[..., None] + (size - 1 - rows), (*shape, size))
    factor[..., rows, rows] = np.sqrt(squares)
    factor[..., 0, 0] = 1.0
    return factor / np.linalg.norm(factor, axis=-1, keepdims=True)


lkj_cholesky = VectorFamily(
    "lkj_cholesky",
    {"logpdf": logpdf, "pdf": pdf},
    _rows,
    draw=draw,
    prepare=prepare,
    likelihood="""
    @pb.likelihood(eta=pb.positive())
    def row(x, eta):
        return d.lkj_cholesky.logpdf(x, eta)""",
)
