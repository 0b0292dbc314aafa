"""Whether chains have mixed, and how much their draws are worth.

The formulas are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Draws have the
axes (chain, draw, ...), and a result has the trailing ones. It is NaN for an entry that is constant
or not finite, and for all if a chain has fewer than 4 draws.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]

FEWEST_DRAWS = 4
_BLOCK_NUMBERS = 1 << 20  # keeps the working arrays small, however many entries there are
_TAILS = (0.05, 0.95)


def _for_each_entry(statistic: Callable[[Array], Array]) -> Callable[[ArrayLike], Array]:
    """`statistic` is given usable entries only, with the axes (entry, chain, draw)."""

    @functools.wraps(statistic)
    def applied(draws: ArrayLike) -> Array:
        values = np.asarray(draws, dtype=np.float64)
        if values.ndim < 2:
            raise ValueError(f"Draws need the axes (chain, draw, ...), not shape {values.shape}.")
        chains, length, *shape = values.shape
        results = np.full(math.prod(shape), math.nan)
        if chains and length >= FEWEST_DRAWS:
            entries = np.moveaxis(values.reshape(chains, length, results.size), -1, 0)
            step = max(1, _BLOCK_NUMBERS // (chains * length))
            for first in range(0, results.size, step):
                block = entries[first : first + step]
                with np.errstate(all="ignore"):
                    width = np.ptp(block, axis=(1, 2))
                    if (usable := (width > 0) & np.isfinite(width)).any():
                        results[first : first + step][usable] = statistic(block[usable])
        return results.reshape(shape)[()]

    return applied


@_for_each_entry
def r_hat(draws: Array) -> Array:
    """The rank-normalised split R-hat: the worse of that of the draws and of their spread."""
    halves = _split(draws)
    folded = np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True))
    return np.fmax(*(_scale_reduction(_normal_scores(each)) for each in (halves, folded)))


@_for_each_entry
def ess_bulk(draws: Array) -> Array:
    """The effective sample size of the rank-normalised draws."""
    return _effective_size(_normal_scores(_split(draws)))


@_for_each_entry
def ess_tail(draws: Array) -> Array:
    """The smaller of the effective sample sizes of the 5% and 95% quantiles."""
    quantiles = np.quantile(draws, _TAILS, axis=(1, 2), keepdims=True)
    return np.fmin(*(_effective_size(_split(1.0 * (draws <= each))) for each in quantiles))


@_for_each_entry
def mcse_mean(draws: Array) -> Array:
    """The Monte Carlo standard error of the mean."""
    width = np.ptp(draws, axis=(1, 2), keepdims=True)  # so that no square overflows
    scaled = (draws - draws[:, :1, :1]) / width
    variance = scaled.var(axis=(1, 2), ddof=1) / _effective_size(_split(scaled))
    return width.ravel() * np.sqrt(variance)


def mixing(draws: ArrayLike) -> tuple[Array, Array, Array]:
    return r_hat(draws), ess_bulk(draws), ess_tail(draws)


def bfmi(energy: ArrayLike) -> Array:
    """For each chain of (chain, draw), how well fresh momenta explore the energy (E-BFMI)."""
    values = np.asarray(energy, dtype=np.float64)
    if values.shape[-1] < 2:
        return np.full(values.shape[:-1], math.nan)
    with np.errstate(all="ignore"):
        return np.square(np.diff(values)).mean(axis=-1) / values.var(axis=-1, ddof=1)


def _split(draws: Array) -> Array:
    """Each half of a chain becomes a chain, so that a drift shows as a disagreement."""
    half = draws.shape[-1] // 2
    return np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)


def _normal_scores(draws: Array) -> Array:
    from scipy import special, stats

    ranks = stats.rankdata(draws.reshape(len(draws), -1), axis=1)
    return special.ndtri((ranks - 3 / 8) / (ranks.shape[1] + 1 / 4)).reshape(draws.shape)


def _variances(draws: Array) -> tuple[Array, Array]:
    """The mean variance within a chain, and the estimate that adds the spread between them."""
    length, within = draws.shape[-1], draws.var(axis=-1, ddof=1).mean(axis=-1)
    return within, within * (length - 1) / length + draws.mean(axis=-1).var(axis=-1, ddof=1)


def _scale_reduction(draws: Array) -> Array:
    within, pooled = _variances(draws)
    return np.sqrt(pooled / within)


def _effective_size(draws: Array) -> Array:
    """Geyer's initial monotone sequence, on the autocorrelation of all the chains together."""
    _, chains, length = draws.shape
    within, pooled = _variances(draws)
    correlation = 1 - (within[:, None] - _autocovariance(draws)) / pooled[:, None]
    correlation[:, 0] = 1.0
    count = max((length - 1) // 2, 1)
    even = correlation[:, : 2 * count : 2]
    pairs = even + correlation[:, 1 : 2 * count : 2]
    is_kept = np.logical_and.accumulate(pairs > 0, axis=1)
    is_kept[:, -1] = False
    total = np.where(is_kept, np.minimum.accumulate(pairs, axis=1), 0.0).sum(axis=1)
    # The first even lag that was cut off steadies the estimate for antithetic chains.
    following = even[np.arange(len(even)), is_kept.sum(axis=1)].clip(min=0)
    size = chains * length
    time = np.maximum(2 * total - 1 + following, 1 / math.log10(size))
    return np.where(pooled > 0, size / time, math.nan)


def _autocovariance(draws: Array) -> Array:
    """At every lag, averaged over the chains."""
    from scipy import fft

    length = draws.shape[-1]
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(draws - draws.mean(axis=-1, keepdims=True), padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    return fft.irfft(power, padded)[:, :length] / length
