"""Convergence diagnostics: R-hat, effective sample sizes, Monte Carlo errors and E-BFMI.

The formulas are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Draws have the
axes (chain, draw, ...), and a result has the trailing ones. It is NaN for an entry that is constant
or not finite, and for all if a chain has fewer than 4 draws.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from probad._typing import Array, Mask

MIN_DRAWS = 4
_BLOCK_SIZE = 1 << 15  # keeps the working arrays in the cache, however many entries there are
_TAILS = (0.05, 0.95)
_DIRECT_LAGS = 16  # enough for chains that mix well, and quicker than a Fourier transform


class Mixing(NamedTuple):
    ess_bulk: Array  # the effective sample size of the rank-normalised draws
    ess_tail: Array  # the smaller of those of the 5% and 95% quantiles
    r_hat: Array  # rank-normalised and split: the larger of the bulk and folded versions


def mixing(draws: ArrayLike) -> Mixing:
    return Mixing(*_for_each_entry(_mixing, draws, len(Mixing._fields)))


def mcse_mean(draws: ArrayLike) -> Array:
    """Return the Monte Carlo standard error of the mean."""
    return _for_each_entry(_mcse_mean, draws, 1)[0]


def bfmi(energy: ArrayLike) -> Array:
    """Return each chain's energy Bayesian fraction of missing information (E-BFMI)."""
    values = np.asarray(energy, dtype=np.float64)
    if values.shape[-1] < 2:
        return np.full(values.shape[:-1], math.nan)
    with np.errstate(all="ignore"):
        return np.square(np.diff(values)).mean(axis=-1) / values.var(axis=-1, ddof=1)


def _for_each_entry(
    statistics: Callable[[Array], ArrayLike], draws: ArrayLike, count: int
) -> Array:
    """Apply `statistics` to blocks of finite, varying entries with axes (entry, chain, draw)."""
    values = np.asarray(draws, dtype=np.float64)
    if values.ndim < 2:
        raise ValueError(f"Draws need the axes (chain, draw, ...), not shape {values.shape}.")
    chains, length, *shape = values.shape
    size = math.prod(shape)
    results = np.full((count, size), math.nan)
    if chains and length >= MIN_DRAWS:
        entries = np.moveaxis(values.reshape(chains, length, size), -1, 0)
        step = max(1, _BLOCK_SIZE // (chains * length))
        for first in range(0, size, step):
            block = np.ascontiguousarray(entries[first : first + step])
            with np.errstate(all="ignore"):
                width = np.ptp(block, axis=(1, 2))
                if (usable := (width > 0) & np.isfinite(width)).any():
                    block = block if usable.all() else block[usable]
                    results[:, first : first + step][:, usable] = statistics(block)
    return results.reshape(count, *shape)


def _mixing(draws: Array) -> Mixing:
    halves = _split(draws)
    series = np.empty((2 + len(_TAILS), *halves.shape))
    series[1], ordered = _normal_scores(halves)
    middle = ordered.shape[1] // 2
    median = (ordered[:, middle - 1] + ordered[:, middle]) / 2
    series[0], _ = _normal_scores(np.abs(halves - median[:, None, None]))
    if halves.size < draws.size:  # the middle draw counts towards the quantiles
        ordered = np.sort(draws.reshape(len(draws), -1))
    for below, level in zip(series[2:], _TAILS, strict=True):
        below[:] = halves <= _quantile(ordered, level)
    centred, within, pooled = _variances(series.reshape(-1, *halves.shape[1:]))
    count = len(draws)
    r_hats = np.sqrt(pooled / within).reshape(4, count)[:2]
    bulk, *tails = _effective_size(centred[count:], within[count:], pooled[count:]).reshape(3, -1)
    return Mixing(bulk, np.fmin(*tails), np.fmax(*r_hats))


def _mcse_mean(draws: Array) -> Array:
    width = np.ptp(draws, axis=(1, 2), keepdims=True)  # so that no square overflows
    scaled = (draws - draws[:, :1, :1]) / width
    variance = scaled.var(axis=(1, 2), ddof=1) / _effective_size(*_variances(_split(scaled)))
    return width.ravel() * np.sqrt(variance)


def _split(draws: Array) -> Array:
    """Make each half of a chain a chain, so that a trend shows as variance between chains."""
    half = draws.shape[-1] // 2
    if 2 * half == draws.shape[-1]:
        return draws.reshape(len(draws), -1, half)
    return np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)


def _quantile(ordered: Array, level: float) -> Array:
    index, fraction = divmod(level * (ordered.shape[1] - 1), 1)
    lower, upper = ordered[:, int(index)], ordered[:, int(index) + 1]
    return (lower + fraction * (upper - lower))[:, None, None]


def _normal_scores(draws: Array) -> tuple[Array, Array]:
    """Rank-normalise the draws, with mean ranks for ties. Also returns them sorted."""
    count, size = len(draws), draws[0].size
    by_half_rank, order = _half_rank_scores(size), draws.reshape(count, size).argsort()
    order += np.arange(0, draws.size, size)[:, None]  # as indices into all the entries' draws
    order = order.ravel()
    ordered, scores = draws.take(order), np.empty(draws.shape)
    ranked = np.empty((count, size))
    ranked[:] = by_half_rank[::2]
    is_repeat = np.zeros(count * size + 1, bool)
    np.equal(ordered[1:], ordered[:-1], out=is_repeat[1:-1])
    is_repeat[::size] = False
    (edges,) = (is_repeat[1:] != is_repeat[:-1]).nonzero()
    firsts, lasts = edges[::2], edges[1::2]
    shared = by_half_rank[(firsts + lasts) % (2 * size)]
    ranked.ravel()[firsts] = shared
    ranked.ravel()[is_repeat.nonzero()[0]] = shared.repeat(lasts - firsts)
    scores.ravel()[order] = ranked.ravel()
    return scores, ordered.reshape(count, size)


@functools.lru_cache(maxsize=1)
def _half_rank_scores(size: int) -> Array:
    """Return the normal scores of the ranks 1, 1½, 2 and so on."""
    from scipy import special

    return special.ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))


def _variances(draws: Array) -> tuple[Array, Array, Array]:
    """Centre each chain in place. Returns the draws, the within-chain and the pooled variance."""
    _, chains, length = draws.shape
    means = np.vecdot(draws, np.ones(length)) / length
    centred = np.subtract(draws, means[..., None], out=draws)
    within = np.vecdot(centred, centred).sum(axis=-1) / (chains * (length - 1))
    return centred, within, within * (length - 1) / length + means.var(axis=-1, ddof=1)


def _effective_size(centred: Array, within: Array, pooled: Array) -> Array:
    _, chains, length = centred.shape
    lags = 2 * max((length - 1) // 2, 1)
    few = range(min(lags, _DIRECT_LAGS))
    sums = np.stack([np.vecdot(centred[..., k:], centred[..., : length - k]) for k in few], -1)
    time, needs_more = _autocorrelation_time(sums.mean(axis=1) / length, within, pooled)
    if lags > _DIRECT_LAGS and needs_more.any():
        covariance = _autocovariance(centred[needs_more])[:, :lags]
        time[needs_more], _ = _autocorrelation_time(
            covariance, within[needs_more], pooled[needs_more]
        )
    size = chains * length
    return np.where(pooled > 0, size / np.maximum(time, 1 / math.log10(size)), math.nan)


def _autocorrelation_time(covariance: Array, within: Array, pooled: Array) -> tuple[Array, Mask]:
    """Sum Geyer's initial monotone sequence, and flag the entries that need more lags."""
    correlation = 1 - (within[:, None] - covariance) / pooled[:, None]
    correlation[:, 0] = 1.0
    even = correlation[:, ::2]
    pairs = even + correlation[:, 1::2]
    is_kept = np.logical_and.accumulate(pairs > 0, axis=1)
    is_truncated, is_kept[:, -1] = is_kept[:, -1].copy(), False
    total = np.where(is_kept, np.minimum.accumulate(pairs, axis=1), 0.0).sum(axis=1)
    # The first even lag that was cut off stabilises the estimate for antithetic chains.
    following = even[np.arange(len(even)), is_kept.sum(axis=1)].clip(min=0)
    return 2 * total - 1 + following, is_truncated


def _autocovariance(centred: Array) -> Array:
    """Compute the autocovariance at every lag by FFT, averaged over the chains."""
    length = centred.shape[-1]
    padded = 1 << (2 * length - 1).bit_length()
    spectrum = np.fft.rfft(centred, padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    return np.fft.irfft(power, padded)[:, :length] / length
