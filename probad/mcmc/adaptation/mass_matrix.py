"""Learn a metric from draws and the gradients at them.

In whitened coordinates a standard normal has gradient −x. The metric is the one that leaves the
least variance in x + gradient, which is the Fisher divergence (Seyboldt, Carlson and Carpenter).
For a Gaussian that is exact from any draws that span the space, however badly they have mixed.
"""

import math

import numpy as np

from probad._typing import Array
from probad.mcmc.kernels.metric import Metric

KINDS = ("auto", "diag", "dense", "low_rank")

_RIDGE = 1e-10  # added to standardised variances
_LOW_RANK_CUTOFF = math.log(2.0)
_MOST_LOW_RANK = 100
_TRUSTED_CUTOFF = 0.1
_FEWEST_FOR_DIRECTIONS = 9  # draws
# What a direction must take off the divergence to be kept. A variance ratio of 1.5 gives 0.17.
_LEAST_GAIN = 0.15
# It must gain 1 more for each so many numbers in the directions before it, since steps slow down.
_NUMBERS_PER_GAIN = 20_000


@np.errstate(all="ignore")
def estimate(
    kind: str,
    positions: Array,
    gradients: Array,
    old: Metric,
    most_rank: int,
    is_trusted: bool = False,
) -> Metric:
    """`most_rank` limits the directions that "auto" looks among. If trusted, they need no proof."""
    x, g = _centred(positions), _centred(gradients)
    scale = _scale(x, g, old.scale)
    if kind == "diag" or len(x) < _FEWEST_FOR_DIRECTIONS or (kind == "auto" and not most_rank):
        return Metric.diagonal(scale)
    x, g = x / scale, g * scale
    if not math.isfinite(np.vdot(x, x) + np.vdot(g, g)):
        return Metric.diagonal(scale)
    if kind == "auto" and not is_trusted:
        directions, log_ratios = _validated_directions(x, g, most_rank)
    elif kind == "dense":
        directions, log_ratios = _directions(x, g, scale.size)
    else:
        directions, log_ratios = _directions(x, g, _MOST_LOW_RANK)
        is_kept = np.abs(log_ratios) > (_LOW_RANK_CUTOFF if kind == "low_rank" else _TRUSTED_CUTOFF)
        directions, log_ratios = directions[is_kept], log_ratios[is_kept]
    return Metric(scale, np.ascontiguousarray(directions), np.expm1(0.5 * log_ratios))


def _scale(x: Array, g: Array, old: Array) -> Array:
    spread, steepness = (np.sqrt(np.vecdot(each.T, each.T) / len(x)) for each in (x, g))
    # Where the density is flat or straight, the gradient says nothing of its width. The more
    # draws there are, the less that width can exceed what they have covered.
    scale = np.minimum(np.sqrt(spread / steepness), spread * (2 + 300 / len(x)))
    return np.where((scale > 1e-150) & (scale < 1e150), scale, old)


def _validated_directions(x: Array, g: Array, most_rank: int) -> tuple[Array, Array]:
    """As many as help on later draws, when they are learnt from earlier ones."""
    split, dim = 2 * len(x) // 3, x.shape[1]
    directions, log_ratios = _directions(_centred(x[:split]), _centred(g[:split]), most_rank)
    wide, steep = ((each[split:] @ directions.T).var(axis=0) for each in (x, g))
    gains = -wide * np.expm1(-log_ratios) - steep * np.expm1(log_ratios)
    costs = _LEAST_GAIN + np.arange(len(gains)) * dim / _NUMBERS_PER_GAIN
    totals = np.cumsum(gains - costs)
    rank = int(totals.argmax()) + 1
    if not totals[rank - 1] > 0:
        return directions[:0], log_ratios[:0]
    weakest = abs(log_ratios[rank - 1])
    directions, log_ratios = _directions(x, g, most_rank)
    rank = max(rank, int((np.abs(log_ratios) >= weakest).sum()))
    return directions[:rank], log_ratios[:rank]


def _directions(x: Array, g: Array, most_rank: int) -> tuple[Array, Array]:
    """Orthonormal rows, and the log of the metric's variance along each, the strongest first."""
    rank = min(most_rank, 3 * (len(x) - 1) // 4)
    basis = _principal_axes(x + g, rank) if rank < x.shape[1] else None
    if basis is not None:
        x, g = x @ basis, g @ basis
    # Solve Σ·cov(g)·Σ = cov(x) in square roots, since the condition number may be huge.
    count, size = x.shape
    padded = np.empty((2, count + size, size))
    padded[0, :count], padded[1, :count] = x, g
    padded[:, count:] = math.sqrt(_RIDGE * count) * np.eye(size)
    root_x, root_g = np.linalg.qr(padded, mode="r")
    left, values, _ = np.linalg.svd(root_x @ root_g.T)
    axes, widths, _ = np.linalg.svd(root_x.T @ (left / np.sqrt(values.clip(min=_RIDGE))))
    log_ratios = 2 * np.log(widths.clip(min=_RIDGE))
    order = np.argsort(-np.abs(log_ratios))
    return (axes if basis is None else basis @ axes).T[order], log_ratios[order]


def _principal_axes(rows: Array, count: int) -> Array:
    """As columns. Those of x + g are the directions in which the metric is furthest off."""
    if len(rows) >= rows.shape[1]:
        return np.linalg.eigh(rows.T @ rows)[1][:, -count:]
    return np.linalg.qr(rows.T @ np.linalg.eigh(rows @ rows.T)[1][:, : -count - 1 : -1])[0]


def _centred(rows: Array) -> Array:
    return rows - rows.sum(axis=0) / len(rows)
