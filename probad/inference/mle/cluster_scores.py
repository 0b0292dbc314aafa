"""The scores of clusters of rows, and the test of whether there are enough of them."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array, Indices
from probad.backends.row_sum import RowSum, group_scores
from probad.data.checked_rows import RowBlock
from probad.errors import DataError
from probad.inference.problems import Problem
from probad.modeling.layout import Layout
from probad.modeling.terms import Term

_SINGULAR = 1e-9  # the ratio of two variances, from which the smaller is only rounding
_MIN_SHARE = 1e-6  # of an entry's variance, along the directions in which no cluster varies


class _ClusterSums(NamedTuple):
    """A row of sums for each cluster: of the scores, and in the last column of the weights."""

    clusters: NDArray[np.int64]
    sums: Array


def cluster_scores(rows: Term, theta: Array, basis: Array) -> Array:
    """Return the sum of the weighted scores along `basis`, for each cluster that has weight."""
    job = functools.partial(_block_sums, theta[rows.entries], rows.factor * basis[rows.entries])
    sums = rows.map_reduce(job, _merged).sums
    require_several(len(scores := sums[sums[:, -1] > 0, :-1]))
    return scores


def require_several(count: int) -> None:
    if count < 2:
        raise DataError(
            "cluster puts all the rows in one cluster. Cluster-robust errors come from the "
            "variation between clusters, so they need many."
        )


def too_few_clusters(
    count: int, used: Indices, layout: Layout, basis: Array, spectrum: tuple[Array, Array]
) -> tuple[Problem, ...]:
    """Return a problem if the clusters' scores do not vary along every direction.

    `spectrum` has the eigenvalues and eigenvectors of the gradient's variance along `basis`.
    `used` are the entries that the clusters depend on.
    """
    variances, axes = spectrum
    unseen = axes[:, variances < _SINGULAR * max(variances.max(), 1e-3)]
    entries = ((basis @ unseen) ** 2).sum(axis=1) > _MIN_SHARE * (basis**2).sum(axis=1)
    if not entries.any():  # a prior can hide it
        entries[used] = basis[used].any(axis=1)
        if count > min(entries.sum(), basis.shape[1]):
            return ()
    message = (
        f"The {count} clusters are too few for the cluster-robust errors of "
        f"{layout.listed(entries)}, which are unreliable and may be far too small. That happens if "
        "there are no more clusters than parameters, or if a parameter depends on one cluster "
        "alone. Use more clusters or fewer parameters."
    )
    return (Problem("poor_approximation", layout.names_of(entries), message),)


def _block_sums(theta: Array, basis: Array, total: RowSum, rows: RowBlock) -> _ClusterSums:
    assert rows.clusters is not None
    clusters, codes = np.unique(rows.clusters, return_inverse=True)
    sums = np.zeros((len(clusters), basis.shape[1] + 1))
    sums[:, :-1] = group_scores(total, theta, basis, codes, len(clusters))
    sums[:, -1] = np.bincount(codes, None if rows.weights is None else np.asarray(rows.weights))
    return _ClusterSums(clusters, sums)


def _merged(first: _ClusterSums, second: _ClusterSums) -> _ClusterSums:
    clusters = np.union1d(first.clusters, second.clusters)
    sums = np.zeros((len(clusters), first.sums.shape[1]))
    for part in (first, second):
        sums[np.searchsorted(clusters, part.clusters)] += part.sums
    return _ClusterSums(clusters, sums)
