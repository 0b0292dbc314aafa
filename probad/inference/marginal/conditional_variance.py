"""The conditional variances of many sparse linear combinations of the latents."""

from typing import Any

import numpy as np

from probad._typing import Array, Indices, Mask
from probad.inference.marginal.latent_estimate import LatentEstimate
from probad.sparse.pattern import counting_up

_MOST_PAIRS = 1 << 20  # held at once
_PAIR_COST, _SOLVE_COST = 10, 5000  # of a look-up and of a call, in entries that a solve reads


def conditional_variances(latents: LatentEstimate, combinations: Any) -> Array:
    """Return the variance of each row of a CSR array, which has a column for each latent.

    The covariance of two latents comes from the selected inverse if they are in the pattern, and
    is 0 if they are in independent blocks. The rest take a solve for each latent or for each row.
    """
    # The standardised latents are far less correlated, so that their terms do not cancel.
    combinations = combinations @ latents.scaling.matrix()
    counts = np.diff(combinations.indptr).astype(np.intp)
    n_pairs = counts * (counts + 1) // 2
    is_whole = _PAIR_COST * n_pairs > latents.pattern.count + _SOLVE_COST
    variances, (rows, first, second, weights) = _from_pattern(latents, combinations, ~is_whole)
    if rows.size:
        uses = np.bincount(np.append(first, second))
        solved = np.where(uses[first] > uses[second], first, second)
        if np.unique(solved).size < np.unique(rows).size:
            terms = weights * _covariances(latents, solved, first + second - solved)
            variances += np.bincount(rows, terms, counts.size)
        else:
            is_whole[rows] = True
    for row in np.flatnonzero(is_whole):
        own, vector = slice(*combinations.indptr[row : row + 2]), np.zeros(latents.pattern.size)
        vector[combinations.indices[own]] = combinations.data[own]
        variances[row] = np.square(
            latents.factor.inverse_factor_times(vector, transpose=True)
        ).sum()
    return variances.clip(0)


def _from_pattern(latents: LatentEstimate, combinations: Any, rows: Mask) -> tuple[Array, Any]:
    """Sum some rows' terms. Also returns the row, the latents and the weight of each it lacks."""
    pattern, covariance = latents.pattern, latents.factor.selected_inverse
    columns, values = combinations.indices.astype(np.intp), combinations.data
    counts = np.diff(combinations.indptr).astype(np.intp)
    owners = np.repeat(np.arange(rows.size), counts)
    variances = np.zeros(rows.size)
    variances += np.bincount(owners, values**2 * covariance[pattern.diagonal][columns], rows.size)
    n_earlier = counting_up(counts) * rows[owners]
    cuts = np.searchsorted(n_earlier.cumsum(), np.arange(_MOST_PAIRS, n_earlier.sum(), _MOST_PAIRS))
    lacking = []
    for entries in np.split(np.arange(columns.size), cuts):
        later = np.repeat(entries, n_earlier[entries])
        earlier = later - 1 - counting_up(n_earlier[entries])
        first, second = columns[later], columns[earlier]
        found, weights = pattern.find(first, second), 2 * values[later] * values[earlier]
        terms = np.where(found < 0, 0.0, weights * covariance[found])
        variances += np.bincount(owners[later], terms, rows.size)
        own = np.flatnonzero(found < 0)
        if own.size:
            own = own[pattern.components[first[own]] == pattern.components[second[own]]]
        lacking.append((owners[later[own]], first[own], second[own], weights[own]))
    return variances, map(np.concatenate, zip(*lacking, strict=True))


def _covariances(latents: LatentEstimate, solved: Indices, others: Indices) -> Array:
    """Return the covariances of pairs of latents, by a solve for each distinct one of `solved`."""
    order, found = np.argsort(solved), np.empty(solved.size)
    for own in np.split(order, 1 + np.flatnonzero(np.diff(solved[order]))):
        unit = np.eye(1, latents.pattern.size, solved[own[0]])[0]
        found[own] = latents.factor.solve(unit)[others[own]]
    return found
