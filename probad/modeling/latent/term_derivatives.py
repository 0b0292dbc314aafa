"""The interface to one term's second and third derivatives in the latent variables."""

import abc
from typing import Any, Self, cast

from probad._typing import Array, Indices
from probad.backends.cpu.rows import CpuRowSum
from probad.modeling.terms import Term
from probad.sparse.pattern import Pattern


class LatentTerm(abc.ABC):
    """A term that depends on latents. `point` is all of the joint density's theta.

    Latents are numbered from 0 across all their arrays. Vectors and matrices that are added to
    have a spare entry at the end, which takes whatever belongs nowhere.

    Attributes:
        numbers: The number of each of the term's entries, or -1 if it is not a latent.
    """

    def __init__(self, term: Term, numbers: Indices) -> None:
        self.term, self.numbers = term, numbers[term.entries]
        self.row_sum = cast(CpuRowSum, term.row_sum)

    @abc.abstractmethod
    def pairs(self) -> tuple[Indices, Indices]:
        """Return the rows and columns of its Hessian's entries, of which some may repeat."""

    @abc.abstractmethod
    def positions_in(self, pattern: Pattern) -> Indices:
        """Return where its entries are in a pattern that has them all."""

    def latent_of_rows(self) -> Indices | None:
        """Return for each row one of its latents or -1, if `pairs` are known to link them all."""
        return None

    def prepare(self, point: Array) -> Any:
        """Do the work that depends only on the other parameters, for `add_second_order`."""
        return None

    @abc.abstractmethod
    def add_second_order(
        self, prepared: Any, positions: Indices, point: Array, gradient: Array, half: Array
    ) -> Any:
        """Add its gradient, and a matrix that gives its Hessian when the transpose is added.

        Returns what `widened` needs to check that Hessian.
        """

    @abc.abstractmethod
    def trace_gradient(self, positions: Indices, point: Array, covariance: Array) -> Array:
        """Return the gradient of tr(covariance · Hessian) / 2 in all of its entries."""

    def widened(self, point: Array, evidence: Any) -> Self:
        """Return itself, or a copy with more `pairs` if its Hessian at a point has missed some."""
        return self
