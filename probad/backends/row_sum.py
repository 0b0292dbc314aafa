"""The interface of a sum over rows, which every back end implements."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array, Mask
from probad.backends.arguments import Arguments
from probad.backends.native_sum import NativeSum

T = TypeVar("T")

_MAX_SCORE_ENTRIES = 1 << 21  # held at once


class RowSum(Protocol):
    """The weighted sum of a function over rows, as a function of its own part of theta.

    Rows of weight 0 are skipped. Where `rows` is a range of row numbers, None means all.
    """

    n_rows: int
    dim: int  # the length of theta
    name_row: Callable[[int], str] = "row {}".format  # describes a row in an error message

    @abstractmethod
    def value(self, theta: Array) -> float: ...

    @abstractmethod
    def gradient(self, theta: Array) -> tuple[float, Array]:
        """Return the value and the gradient."""

    @abstractmethod
    def hessian(self, theta: Array) -> tuple[float, Array, Array]:
        """Return the value, the gradient and the Hessian."""

    @abstractmethod
    def hvp(self, theta: Array, direction: Array) -> tuple[float, Array, Array]:
        """Return the value, the gradient and the product of the Hessian with a direction."""

    def evaluate_batch(
        self, points: Iterable[Array], find_nonfinite: bool = False
    ) -> Iterator[float]:
        """Return an iterator over the values at several points.

        Data in memory is evaluated lazily. Partitioned data takes one pass for all the points,
        and caches the results for `value`, and with `find_nonfinite` for `nonfinite_rows` too.
        """
        return map(self.value, points)

    @abstractmethod
    def row_values(self, theta: Array, rows: range | None = None) -> Array:
        """Return the unweighted value of each row."""

    @abstractmethod
    def row_gradients(self, theta: Array, rows: range | None = None) -> Array:
        """Return the weighted gradient of each row, as a (rows, dim) matrix."""

    def sparse_score_blocks(self, theta: Array) -> Iterator[tuple[slice, Any]] | None:
        """Return consecutive blocks of rows, each with `row_gradients` as a sparse array.

        None unless so few entries are nonzero that this saves much time.
        """
        return None

    def score_products(
        self, theta: Array, basis: Array | None = None, *, square_weights: bool = False
    ) -> Array:
        """Return the sum of the outer products of the scores, which are the rows' gradients.

        Each product is multiplied by its row's weight, or by the square of that. With a `basis`,
        scores are first projected on its columns, which keeps the digits that nearly collinear
        scores would lose in the sum.
        """
        basis = np.eye(self.dim) if basis is None else basis
        return self.row_score_products(theta, basis, square_weights)

    @abstractmethod
    def row_score_products(self, theta: Array, basis: Array, square_weights: bool) -> Array:
        """Return `score_products`, which a back end computes where the rows are."""

    @abstractmethod
    def nonfinite_rows(self, theta: Array) -> tuple[int, int]:
        """Return the first row whose value is not finite (or -1), and the number of such rows."""

    def map_reduce(
        self, job: Callable[["RowSum", Any], T], combine: Callable[[T, T], T], rows: Any
    ) -> T:
        """Run `job(sum, block)` on each block of rows in memory, and combine the results in order.

        Data in memory is one block, the checked `rows`. A partition is one too, and `job` then
        runs on a worker with the sum over that partition alone.
        """
        return job(self, rows)

    def subsample(self, count: int) -> "RowSum | None":
        """Return the sum over at most `count` evenly spread rows, or None if it saves no time."""
        return None

    def native(self, threads: int) -> NativeSum | None:
        """Return `gradient` in a form that compiled code can call, or None if there is none."""
        return None

    @abstractmethod
    def self_check(self, theta: Array, held: Mask | None = None) -> None:
        """Raise `WrongDerivativeError` if finite differences contradict the derivatives in use.

        The `held` entries are not moved. The methods above do not check themselves, since a search
        has only to be right where it ends.
        """

    def check_new_path(self, theta: Array, method: str) -> bool:
        """Check a method as `self_check` does, if the rows take a path that it was not checked on.

        Returns whether a later call could find a new path.
        """
        return False


class Backend(Protocol):
    """Anything that makes a `RowSum`: a device, or checked data that knows where it is stored."""

    def row_sum(self, function: Any, arguments: Arguments, weights: Array | None) -> RowSum: ...


def score_blocks(total: RowSum, theta: Array, basis: Array) -> Iterator[tuple[slice, Array]]:
    """Yield consecutive blocks of rows, each with its weighted scores projected on `basis`."""
    used = np.flatnonzero(basis.any(axis=1))  # the other entries of a gradient may be NaN
    step = max(1, _MAX_SCORE_ENTRIES // (1 + total.dim))
    for start in range(0, total.n_rows if used.size else 0, step):
        rows = slice(start, start + step)
        yield rows, total.row_gradients(theta, range(total.n_rows)[rows])[:, used] @ basis[used]


def group_scores(
    total: RowSum, theta: Array, basis: Array, groups: NDArray[np.intp], count: int
) -> Array:
    """Return the sums of the weighted scores, projected on `basis`, for groups numbered from 0."""
    if (blocks := total.sparse_score_blocks(theta)) is None:
        sums = np.zeros((count, basis.shape[1]))
        for rows, scores in score_blocks(total, theta, basis):
            np.add.at(sums, groups[rows], scores)
        return sums
    from scipy import sparse

    used, by_group = np.flatnonzero(basis.any(axis=1)), sparse.csr_array((count, total.dim))
    for rows, scores in blocks:
        n = scores.shape[0]
        by_group += (
            sparse.csr_array((np.ones(n), (groups[rows], np.arange(n))), (count, n)) @ scores
        )
    return by_group[:, used] @ basis[used]
