"""Estimate the mass matrix from draws and the gradients at them.

In whitened coordinates a standard normal has gradient −x. The estimate minimises the variance of
x + gradient, which is the Fisher divergence (Seyboldt, Carlson and Carpenter).
For a Gaussian that is exact from any draws that span the space, however badly they have mixed.
"""

import math

import numpy as np

from probad._typing import Array
from probad.mcmc.kernels.metric import Metric

METRICS = ("auto", "diag", "dense", "low_rank")

_RIDGE = 1e-10  # added to standardised variances
# Without validation, eigenvectors are kept if they change the log of a variance by more than this.
_CUTOFFS = {"low_rank": math.log(2.0), "auto": 0.1}
_STRONG_CUTOFF = 5.0
_MAX_RANK, _MIN_DRAWS_FOR_LOW_RANK = 100, 9
# The smallest useful fall in the Fisher divergence. A variance ratio of 1.5 gives 0.17.
MIN_GAIN = 0.15
# Each eigenvector slows the leapfrog, so the next must gain 1 more per this many stored elements.
_ELEMENTS_PER_GAIN = 20_000


@np.errstate(all="ignore")
def estimate(
    kind: str,
    positions: Array,
    gradients: Array,
    old: Metric,
    max_rank: int,
    skip_validation: bool = False,
) -> Metric:
    """Estimate a metric of one of the `METRICS`. `max_rank` and `skip_validation` affect "auto"."""
    x, g = centred(positions), centred(gradients)
    scale = _diagonal_scale(x, g, old.scale)
    if kind == "diag" or len(x) < _MIN_DRAWS_FOR_LOW_RANK or (kind == "auto" and not max_rank):
        return Metric.diagonal(scale)
    x, g = x / scale, g * scale
    if not math.isfinite(np.vdot(x, x) + np.vdot(g, g)):
        return Metric.diagonal(scale)
    if kind == "auto" and not skip_validation:
        vectors, log_ratios = _validated_eigenpairs(x, g, max_rank)
    elif kind == "dense":
        vectors, log_ratios = _eigenpairs(x, g, scale.size)
    else:
        vectors, log_ratios = _eigenpairs(x, g, _MAX_RANK)
        is_kept = np.abs(log_ratios) > _CUTOFFS[kind]
        vectors, log_ratios = vectors[is_kept], log_ratios[is_kept]
    return Metric(scale, np.ascontiguousarray(vectors), np.expm1(0.5 * log_ratios))


def strongest_part(metric: Metric) -> Metric:
    """Keep only the eigenvectors without which the trajectories would be many times as long."""
    is_kept = np.abs(2 * np.log1p(metric.eigenvalues)) > _STRONG_CUTOFF
    return Metric(metric.scale, metric.eigenvectors[is_kept], metric.eigenvalues[is_kept])


def _diagonal_scale(x: Array, g: Array, old: Array) -> Array:
    sd_x, sd_g = (np.sqrt(np.vecdot(each.T, each.T) / len(x)) for each in (x, g))
    # Where the log-density is linear, the gradient is constant and gives no scale. So the scale is
    # capped at a multiple of the draws' own, which shrinks as they grow in number.
    scale = np.minimum(np.sqrt(sd_x / sd_g), sd_x * (2 + 300 / len(x)))
    return np.where((scale > 1e-150) & (scale < 1e150), scale, old)


def _validated_eigenpairs(x: Array, g: Array, max_rank: int) -> tuple[Array, Array]:
    """Choose the rank by fitting on the first two thirds of the draws and testing on the rest."""
    split, dim = 2 * len(x) // 3, x.shape[1]
    vectors, log_ratios = _eigenpairs(centred(x[:split]), centred(g[:split]), max_rank)
    var_x, var_g = ((each[split:] @ vectors.T).var(axis=0) for each in (x, g))
    gains = -var_x * np.expm1(-log_ratios) - var_g * np.expm1(log_ratios)
    costs = MIN_GAIN + np.arange(len(gains)) * dim / _ELEMENTS_PER_GAIN
    totals = np.cumsum(gains - costs)
    rank = int(totals.argmax()) + 1
    if not totals[rank - 1] > 0:
        return vectors[:0], log_ratios[:0]
    weakest = abs(log_ratios[rank - 1])
    vectors, log_ratios = _eigenpairs(x, g, max_rank)
    rank = max(rank, int((np.abs(log_ratios) >= weakest).sum()))
    return vectors[:rank], log_ratios[:rank]


def _eigenpairs(x: Array, g: Array, max_rank: int) -> tuple[Array, Array]:
    """Return eigenvectors as rows, and the log variance along each, the largest in size first."""
    rank = min(max_rank, 3 * (len(x) - 1) // 4)
    basis = _principal_axes(x + g, rank) if rank < x.shape[1] else None
    if basis is not None:
        x, g = x @ basis, g @ basis
    # Solve Σ·cov(g)·Σ = cov(x) with triangular factors, since the condition number may be huge.
    count, size = x.shape
    padded = np.empty((2, count + size, size))
    padded[0, :count], padded[1, :count] = x, g
    padded[:, count:] = math.sqrt(_RIDGE * count) * np.eye(size)
    factor_x, factor_g = np.linalg.qr(padded, mode="r")
    left, values, _ = np.linalg.svd(factor_x @ factor_g.T)
    axes, sds, _ = np.linalg.svd(factor_x.T @ (left / np.sqrt(values.clip(min=_RIDGE))))
    log_ratios = 2 * np.log(sds.clip(min=_RIDGE))
    order = np.argsort(-np.abs(log_ratios))
    return (axes if basis is None else basis @ axes).T[order], log_ratios[order]


def _principal_axes(rows: Array, count: int) -> Array:
    """Return the leading principal axes as columns. For x + g, the metric is worst along them."""
    if len(rows) >= rows.shape[1]:
        return np.linalg.eigh(rows.T @ rows)[1][:, -count:]
    return np.linalg.qr(rows.T @ np.linalg.eigh(rows @ rows.T)[1][:, : -count - 1 : -1])[0]


def centred(rows: Array) -> Array:
    return rows - rows.sum(axis=0) / len(rows)
