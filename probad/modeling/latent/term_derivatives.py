"""The interface to one term's second and third derivatives in the latent variables."""

import abc
import contextlib
from collections.abc import Iterator
from typing import Any, Self, cast

from probad._typing import Array, Indices
from probad.backends.cpu.rows import CpuRowSum
from probad.errors import CompileError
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

        Returns the `evidence` that the methods below take for the same point.
        """

    @abc.abstractmethod
    def trace_gradient(
        self, positions: Indices, point: Array, covariance: Array, evidence: Any
    ) -> Array:
        """Return the gradient of tr(covariance · Hessian) / 2 in all of its entries."""

    def second_product(
        self, point: Array, direction: Array, evidence: Any, with_gradient: bool
    ) -> Array:
        """Return its Hessian times a direction in all its entries, plus its gradient if asked."""
        gradient, product = self.row_sum.second_product(point[self.term.entries], direction)
        return gradient + product if with_gradient else product

    def widened(self, point: Array, evidence: Any) -> Self:
        """Return itself, or a copy with more `pairs` if its Hessian at a point has missed some."""
        return self


@contextlib.contextmanager
def taking_third_derivatives(term: Term) -> Iterator[None]:
    """Say why they are needed, if they cannot be compiled."""
    try:
        yield
    except CompileError as error:
        raise CompileError(
            f"{error}\nTo integrate out latent variables, Laplace's method takes three derivatives "
            f"of {term.label}. probad.sample takes only one."
        ) from None
