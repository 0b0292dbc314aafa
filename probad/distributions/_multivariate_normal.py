"""The multivariate normal family, by its covariance or by the lower Cholesky factor of that."""

import math
from typing import Any

import numpy as np
from numba.extending import overload

from probad.distributions._core import Floats, Shape, VectorFamily
from probad.distributions._core.gufunc import Function, GUFunc, NdimDispatcher
from probad.special._core.elementwise import JIT_OPTIONS, Inlined, jitable
from probad.special._elementary import log
from probad.special._gamma import LOG_SQRT_2PI
from probad.special._triangular import solve_triangular

# How far the two copies of a correlation may differ. Values that have been through float32 pass.
_SYMMETRY_TOLERANCE = 1e-6


def _log_density(x: Floats, mean: Floats, cholesky: Floats) -> float:
    size = len(x)
    if len(mean) != size or cholesky.shape != (size, size):
        raise ValueError("multivariate_normal: x, mean and the matrix must have the same size")
    value, is_valid, is_finite = 0.0, True, True
    for i in range(size):
        is_valid &= (cholesky[i, i] != 0.0) & (abs(mean[i]) < math.inf) & (x[i] == x[i])
        is_finite &= abs(x[i]) < math.inf
        for j in range(size):
            is_valid &= abs(cholesky[i, j]) < math.inf if j <= i else cholesky[i, j] == 0.0
    if not (is_valid and is_finite):
        return -math.inf if is_valid else math.nan
    z = solve_triangular(cholesky, x - mean, lower=True)
    for i in range(size):
        value -= 0.5 * z[i] * z[i] + (log(abs(cholesky[i, i])) + LOG_SQRT_2PI)
    return value


_rows = GUFunc("multivariate_normal", _log_density, x=1, mean=1, cholesky=2)


def cholesky_or_nan(matrix: Floats) -> Any:
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return np.full_like(matrix, math.nan)


@overload(cholesky_or_nan, jit_options=JIT_OPTIONS, strict=False)
def _in_compiled_code(matrix: Any) -> Function:
    return lambda matrix: np.linalg.cholesky(matrix)  # the engine's version returns NaN on failure


@jitable
def _factorised(cov: Floats) -> Floats:
    """Return the Cholesky factor of the symmetrised matrix, so that derivatives are symmetric."""
    if cov.shape[0] != cov.shape[1]:
        raise ValueError("multivariate_normal: cov must be a square matrix")
    average = np.empty(cov.shape)
    for i in range(len(cov)):
        for j in range(i + 1):
            unit = math.sqrt(abs(cov[i, i])) * math.sqrt(abs(cov[j, j]))
            if not (unit < math.inf and abs(cov[i, j] - cov[j, i]) <= _SYMMETRY_TOLERANCE * unit):
                return np.full(cov.shape, math.nan)
            average[i, j] = average[j, i] = 0.5 * cov[i, j] + 0.5 * cov[j, i]
    return cholesky_or_nan(average)


# Conversions by the argument's ndim, or None if it is absent. The default size is 1.
_AS_MEAN = {
    None: Inlined(lambda mean, size: np.zeros(size)),
    0: Inlined(lambda mean, size: np.zeros(size) + mean),
}
_AS_MATRIX = {
    None: Inlined(lambda matrix, size: np.eye(size)),
    0: Inlined(lambda matrix, size: np.diag(np.zeros(size) + matrix)),
    1: Inlined(lambda matrix, size: np.diag(matrix + 0.0)),
}
_AS_IS = Inlined(lambda value, size: value)
_LAST_LENGTH = Inlined(lambda value, other: value.shape[-1])
_OTHER_LAST_LENGTH = Inlined(lambda value, other: other.shape[-1])
_ONE = Inlined(lambda value, other: 1)


@NdimDispatcher
def _mean_and_factor(mean: int | None, cov: int | None, cholesky: int | None) -> Function:
    if cov is not None and cholesky is not None:
        raise ValueError("multivariate_normal takes cov or cholesky, not both.")
    ndim = cov if cholesky is None else cholesky
    if ndim and ndim > 2:
        raise ValueError(f"multivariate_normal takes one matrix, not an array with {ndim} axes.")
    size_of = _LAST_LENGTH if mean else _OTHER_LAST_LENGTH if ndim else _ONE
    as_mean, as_matrix = _AS_MEAN.get(mean, _AS_IS), _AS_MATRIX.get(ndim, _AS_IS)

    def by_cov(mean: Any, cov: Any, cholesky: Any) -> tuple[Floats, Floats]:
        size = size_of(mean, cov)
        return as_mean(mean, size), _factorised(as_matrix(cov, size))

    def by_cholesky(mean: Any, cov: Any, cholesky: Any) -> tuple[Floats, Floats]:
        size = size_of(mean, cholesky)
        return as_mean(mean, size), as_matrix(cholesky, size)

    return by_cov if cholesky is None else by_cholesky


@NdimDispatcher
def _points(x: int | None, *params: int | None) -> Function:
    """Shape x as rows. As in SciPy, with no array parameter x holds values of a single variable."""
    if any(params) or x is None or x > 1:
        return lambda x, *params: x
    if x == 0:
        return lambda x, *params: np.zeros(1) + x
    return lambda x, *params: np.expand_dims(x, 1)


@jitable
def logpdf(x: Any, mean: Any = None, cov: Any = None, cholesky: Any = None) -> Any:
    centre, factor = _mean_and_factor(mean, cov, cholesky)
    return _rows(_points(x, mean, cov, cholesky), centre, factor)


@jitable
def pdf(x: Any, mean: Any = None, cov: Any = None, cholesky: Any = None) -> Any:
    return np.exp(logpdf(x, mean, cov, cholesky))


def prepare(mean: Any, cov: Any, cholesky: Any) -> tuple[Floats, None, Floats]:
    centre, factor = _mean_and_factor(mean, cov, cholesky)
    return centre, None, factor


def draw(rng: np.random.Generator, shape: Shape, mean: Floats, cholesky: Floats) -> Floats:
    return mean + rng.standard_normal((*shape, len(cholesky))) @ cholesky.T


multivariate_normal = VectorFamily(
    "multivariate_normal",
    {"logpdf": logpdf, "pdf": pdf},
    _rows,
    draw=draw,
    prepare=prepare,
    likelihood="""
    @pb.likelihood(mu=pb.real(shape="x.1"), sd=pb.positive(shape="x.1"), L=pb.cholesky_corr("x.1"))
    def row(x, mu, sd, L):
        return d.multivariate_normal.logpdf(x, mu, cholesky=sd[:, None] * L)""",
)
