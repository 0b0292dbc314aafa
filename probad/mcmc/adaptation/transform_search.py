"""Choose the maps of the transform, one coordinate at a time."""

from typing import Any

import numpy as np

from probad._typing import Array
from probad.mcmc.adaptation.mass_matrix import MIN_GAIN, centred
from probad.mcmc.kernels.system import IDENTITY
from probad.mcmc.kernels.transform import from_target, new_maps, unskew, unstretch

_MIN_DRAWS = 60
_SKEWS = np.array([0.0, -0.4, 0.4, -0.6, 0.6, -0.8, 0.8])  # the candidates
_SKEW_SCALE = 1.5  # in standard deviations
_MIN_RELATIVE_GAIN = 0.3  # the fraction of a coordinate's Fisher divergence that a skew must remove

# Stretches are tried only if some coordinate has this kurtosis, and this divergence under any skew.
_HIGH_KURTOSIS, _HIGH_DIVERGENCE = 3.5, 0.6
_NORMAL_KURTOSIS = 3.0
# The candidate rates, per interquartile range. A Cauchy's best is near 3. The two sides differ at
# most twofold, because a side that looks light may have a tail that the draws have not reached.
_RATES = 0.7, 1.4, 2.8, 5.6
_PAIRS = [(0.0, 0.0), *((a, b) for a in _RATES for b in _RATES if max(a / b, b / a) <= 2)]
_LOWER: Array = np.array(_PAIRS)[:, 0]
_UPPER: Array = np.array(_PAIRS)[:, 1]
_MAX_REMAINDER = 0.5  # of the divergence under the best skew, which a stretch may leave
_MIN_LOG_LIKELIHOOD_GAIN = 0.04  # per draw
_FEW_DIM = 8  # beyond which that rises, since some coordinate is then likely to gain by chance

_DRAWS_PER_SHEAR = 6  # in the regression that gives the slopes
_MIN_SIGNIFICANCE = 4.0  # of a slope, in standard errors
_MAX_UNEXPLAINED = 0.3  # of a ridge's width, by the gradients. It is 0 for a Gaussian cross-section


@np.errstate(all="ignore")
def find_skews(positions: Array, gradients: Array) -> tuple[Any, Array]:
    """Return the skews that clearly help, and each coordinate's divergence under its best one."""
    divergences = _marginal_divergences(positions, gradients)
    (columns,) = (divergences > MIN_GAIN).nonzero()
    if len(positions) < _MIN_DRAWS or not columns.size:
        return IDENTITY, divergences
    x, g = positions[:, columns], gradients[:, columns]
    centres = x.sum(axis=0) / len(x)
    x -= centres
    scales = _SKEW_SCALE * np.sqrt(np.vecdot(x.T, x.T) / len(x))
    losses = _marginal_divergences(*unskew(x / scales, g * scales, _SKEWS[:, None, None]))
    divergences[columns] = least = losses.min(axis=0)
    table = new_maps(columns, centre=centres, scale=scales, skew=_SKEWS[losses.argmin(axis=0)])
    is_kept = losses[0] - least > np.maximum(MIN_GAIN, _MIN_RELATIVE_GAIN * losses[0])
    return table[is_kept], divergences


@np.errstate(all="ignore")
def find_stretches(
    positions: Array, gradients: Array, divergences: Array, is_far_from_normal: bool = False
) -> Any:
    """Return stretches and their shears for the heavy tails. `divergences` is from `find_skews`.

    Draws that are mostly from one excursion into a tail have a low kurtosis. So if they are far
    from normal under the metric, the worst coordinate is tried whatever its kurtosis.
    """
    if len(positions) < _MIN_DRAWS or not divergences.max() > _HIGH_DIVERGENCE:
        return IDENTITY
    kurtoses, table = _kurtoses(positions), IDENTITY
    is_suspect = (divergences > _HIGH_DIVERGENCE) & (kurtoses > _HIGH_KURTOSIS)
    is_candidate = (divergences > MIN_GAIN) & (kurtoses > _NORMAL_KURTOSIS) & is_suspect.any()
    is_candidate[divergences.argmax()] |= is_far_from_normal
    (columns,) = is_candidate.nonzero()
    # The heaviest is first, since its shears may take away the tails of the others.
    for i in columns[np.argsort(-kurtoses[columns])]:
        if i in table["index"] and not _kurtoses(positions[:, i]) > _NORMAL_KURTOSIS:
            continue
        maps = _stretch(positions, gradients, i, divergences[i], is_suspect[i])
        if maps.size:
            positions, gradients = from_target(maps, positions, gradients)
            table = np.concatenate([maps, table])
    return table


def _stretch(positions: Array, gradients: Array, i: int, skewed: float, is_suspect: bool) -> Any:
    """Return the best stretch of coordinate i and then its shears, or no maps if it gains little.

    `skewed` is the coordinate's divergence under its best skew. Where the other coordinates put
    steep walls in the tail, as in a wedge, their gradients swamp the divergence. So a suspect
    coordinate is then judged by its draws alone: by their likelihood under a stretched normal.
    """
    shears = _shears(positions, gradients, i)
    low, centre, high = np.percentile(positions[:, i], [25, 50, 75])
    x = (positions[:, i, None] - centre) / (high - low)
    g = (gradients[:, i] + gradients[:, shears["index"]] @ shears["slope"])[:, None] * (high - low)
    rates = np.where(x < 0, _LOWER, _UPPER)
    w, g = unstretch(x, g, rates)
    losses = _marginal_divergences(w, g)
    if not losses.min() < min(losses[0] - MIN_GAIN, _MAX_REMAINDER * min(losses[0], skewed)):
        losses = np.log(w.std(axis=0)) + 0.5 * np.log1p(np.square(rates * x)).mean(axis=0)
        least_gain = _MIN_LOG_LIKELIHOOD_GAIN * max(positions.shape[1] / _FEW_DIM, 1)
        if not (is_suspect and losses.min() < losses[0] - least_gain):
            return IDENTITY
    best = losses.argmin()
    own = new_maps([i], centre=centre, scale=high - low, lower=_LOWER[best], upper=_UPPER[best])
    return np.concatenate([own, shears])


def _shears(positions: Array, gradients: Array, i: int) -> Any:
    """Return a shear for each coordinate that follows coordinate i along a straight ridge.

    A stretch magnifies any error in a slope. So the regression has the other coordinates' gradients
    as control variates, which makes it exact if they are Gaussian given coordinate i. One that is
    far from that, as in a wedge, gets no shear: its mean may have a slope that its bulk has not.
    """
    x, count = centred(positions), len(positions)
    order = np.argsort(-np.abs(x[:, i] @ x) / np.linalg.norm(x, axis=0))
    others = order[order != i][: count // _DRAWS_PER_SHEAR]
    basis, factor = np.linalg.qr(np.column_stack([centred(gradients[:, others]), x[:, i]]))
    projections = basis.T @ x[:, others]
    slopes = projections[-1] / factor[-1, -1]
    widths = np.linalg.norm(x[:, others] - x[:, i, None] * slopes, axis=0)
    unexplained = np.linalg.norm(x[:, others] - basis @ projections, axis=0)
    errors = np.maximum(unexplained, 1e-6 * widths) / np.sqrt(count)  # never those of rounding
    is_clear = np.abs(projections[-1]) > _MIN_SIGNIFICANCE * errors
    return new_maps(others, slope=slopes)[is_clear & (unexplained < _MAX_UNEXPLAINED * widths)]


def _kurtoses(positions: Array) -> Array:
    squares = np.square(centred(positions))
    shares = squares / squares.sum(axis=0)  # first, so that extreme units do not overflow
    return len(shares) * np.vecdot(shares.T, shares.T)


def _marginal_divergences(x: Array, g: Array) -> Array:
    """Return the variance of x + g in each column, at the scale that minimises it."""
    count = x.shape[-2]
    x, g = (each.mT - (np.ones(count) @ each)[..., None] / count for each in (x, g))
    return 2 / count * (np.sqrt(np.vecdot(x, x) * np.vecdot(g, g)) + np.vecdot(x, g))
