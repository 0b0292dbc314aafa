"""A model bound to its data and prior: its log-density as a function of the flat vector theta."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from probad._typing import Array
from probad.data.dataset import Data
from probad.data.names import listing
from probad.distributions._core.family import Family
from probad.distributions._core.vector_family import VectorFamily
from probad.modeling.layout import Layout
from probad.modeling.priors import Prior
from probad.modeling.terms import Term

_THINNING = 10
_FEWEST_THINNED_ROWS = 5000
# From the maximum for so many, three passes over all the rows are enough, however many they are.
_AMPLE_ROWS = 100_000
_ROWS_PER_ENTRY = 100


class Density:
    """The sum over the rows, the `once` term and the prior, with theta on the declared scale."""

    def __init__(
        self,
        name: str,
        likelihood: list[Term],
        data: Data,
        layout: Layout,
        prior: Prior,
        has_given_start: bool,
        family: Family | VectorFamily | None = None,
        other_starts: Sequence[Array] = (),
    ) -> None:
        """The first term of `likelihood` is the sum over the rows."""
        self.name = name
        self.family = family
        self.family_parameters = family._definition.parameters if isinstance(family, Family) else ()
        self.layout, self.has_given_start, self.other_starts = layout, has_given_start, other_starts
        self.nobs, self.n_omitted = data.nobs, data.n_omitted
        self.weight_kind = "frequency"
        self.sampled_fraction = 1.0  # of the density that this is a thinned copy of
        self.data, self._prior = data, prior
        self._rows, self._likelihood = likelihood[0], likelihood
        self._rows.row_sum.name_row = data.rows.name
        self._terms = self._likelihood + prior.terms(layout)
        self.has_prior = len(self._terms) > len(self._likelihood)
        # The rows take their parameters in theta's order, so alone they need no gathering.
        self._is_rows_alone = len(self._terms) == 1 and self._rows.entries.size == layout.start.size

    def __reduce__(self) -> tuple[Any, ...]:
        """Compiled code cannot be pickled, so the terms are made again."""
        recipes = [term.remake for term in self._likelihood]
        parts = self.data, self.layout, self._prior, self.has_given_start
        return _rebuilt, (
            self.weight_kind,
            self.name,
            recipes,
            *parts,
            self.family,
            self.other_starts,
        )

    def weighted_as(self, weight_kind: str) -> "Density":
        """Sampling weights scale the likelihood, `once` too, so that their mean becomes 1."""
        if weight_kind not in ("frequency", "sampling"):
            raise ValueError(f"weight_kind must be 'frequency' or 'sampling', not {weight_kind!r}.")
        if weight_kind == "sampling" and self.nobs is None:
            raise ValueError(f"{self.name} has no rows, so it takes no sampling weights.")
        self.weight_kind, total = weight_kind, self.data.nobs
        if weight_kind == "sampling" and total and (count := self.data.weighty_rows()):
            self.nobs, factor = count, count / total
            scaled = [replace(term, factor=factor) for term in self._likelihood]
            self._terms[: len(scaled)] = scaled
            self._is_rows_alone = False
        return self

    @property
    def parts(self) -> tuple[Term, list[Term], list[Term]]:
        """The terms of the rows, of `once` and of the prior."""
        count = len(self._likelihood)
        return self._terms[0], self._terms[1:count], self._terms[count:]

    @property
    def is_small(self) -> bool:
        """Whether a few wasted passes over the rows would go unnoticed."""
        return self._rows.row_sum.n_rows < _THINNING * _FEWEST_THINNED_ROWS

    def subsample(self) -> "Density | None":
        """Much the same, from a part of the rows. None if that would not save a CPU time."""
        rows, total = self._terms[0], self._rows.row_sum
        count = min(total.n_rows // _THINNING, _AMPLE_ROWS)
        is_large = count >= max(_FEWEST_THINNED_ROWS, _ROWS_PER_ENTRY * total.dim)
        if not is_large or (part := total.subsample(count)) is None:
            return None
        thin = replace(rows, row_sum=part, factor=rows.factor * total.n_rows / part.n_rows)
        other = copy.copy(self)
        other.sampled_fraction = part.n_rows / total.n_rows
        other._rows, other._terms, other._is_rows_alone = thin, [thin, *self._terms[1:]], False
        return other

    def has_flat_prior(self) -> bool:
        """Whether some entry is known to have none. `once` or a `@model` may hold a prior."""
        lacks_prior = self.layout.varying()
        for term in self._terms if self.nobs is None else self._terms[1:]:
            lacks_prior[term.entries] = False
        return bool(lacks_prior.any())

    def loglik(self, theta: Array) -> float:
        """The value without the prior, and with the weights as they were given."""
        return sum(term.value(theta) for term in self._likelihood)

    def logp(self, theta: Array) -> float:
        """`loglik` plus the log prior."""
        return self.loglik(theta) + sum(term.value(theta) for term in self.parts[2])

    def value(self, theta: Array) -> float:
        return sum(term.value(theta) for term in self._terms)

    def evaluate_batch(self, points: Iterable[Array], find_impossible: bool = False) -> None:
        """A hint that the values at these points are next, so that Dask data takes one pass."""
        own = (theta[self._rows.entries] for theta in points)
        self._rows.row_sum.evaluate_batch(own, find_impossible)

    def gradient(self, theta: Array) -> tuple[float, Array]:
        if self._is_rows_alone:
            return self._rows.row_sum.gradient(theta)
        value, gradient = 0.0, np.zeros(theta.size)
        for term in self._terms:
            part, slopes = term.row_sum.gradient(theta[term.entries])
            value += term.factor * part + term.constant
            gradient[term.entries] += term.factor * slopes
        return value, gradient

    def hessian(self, theta: Array) -> tuple[float, Array, Array]:
        """The value, the gradient and the Hessian, from one pass over the rows."""
        if self._is_rows_alone:
            return self._rows.row_sum.hessian(theta)
        value, gradient, hessian = 0.0, np.zeros(theta.size), np.zeros((theta.size, theta.size))
        for term in self._terms:
            part, slopes, curvatures = term.row_sum.hessian(theta[term.entries])
            value += term.factor * part + term.constant
            gradient[term.entries] += term.factor * slopes
            hessian[term.entries[:, None], term.entries] += term.factor * curvatures
        return value, gradient, hessian

    def hvp(self, theta: Array, direction: Array) -> tuple[Array, Array]:
        """The gradient, and the Hessian's product with a direction."""
        gradient, product = np.zeros(theta.size), np.zeros(theta.size)
        for term in self._terms:
            if term.entries.size:
                _, slopes, changes = term.row_sum.hvp(theta[term.entries], direction[term.entries])
                gradient[term.entries] += term.factor * slopes
                product[term.entries] += term.factor * changes
        return gradient, product

    def self_check(self, theta: Array) -> None:
        """Raise `CompileError` if the compiled derivatives are wrong at theta."""
        for term in self._terms:
            if term.entries.size:
                term.row_sum.self_check(theta[term.entries])

    def score_products(self, theta: Array) -> Array:
        """The weighted sum over the rows of each one's gradient times its own transpose."""
        products, entries = np.zeros((theta.size, theta.size)), self._rows.entries
        products[np.ix_(entries, entries)] = self._rows.row_sum.score_products(theta[entries])
        return self._terms[0].factor * products

    def row_values(self, theta: Array) -> Array:
        """Each row's part of the log-likelihood, times its weight."""
        values, weights = (
            self._rows.row_sum.row_values(theta[self._rows.entries]),
            self.data.weights,
        )
        return values if weights is None else weights * np.where(weights > 0, values, 0.0)

    def nonfinite_rows(self, theta: Array) -> tuple[int, int]:
        """The first row that counts and is not finite at theta, and the number of such rows."""
        return self._rows.row_sum.nonfinite_rows(theta[self._rows.entries])

    def why_not_finite(self, theta: Array) -> str:
        """A clause that says which rows, term or derivatives are not finite at theta."""
        rows, own = self._rows.row_sum, theta[self._rows.entries]
        first, count = self.nonfinite_rows(theta)
        if count:
            in_rows = f" {self.data.rows.in_rows(first, count)}"
            where = self.data.not_finite() if self.nobs is None else in_rows
            return f"the log-density is {rows.row_values(own, range(first, first + 1))[0]}{where}"
        for term in self._terms[1:]:
            if not math.isfinite(value := term.value(theta)):
                return f"{term.label} is {value}"
        if not math.isfinite(self.value(theta)):
            return "the sum over the rows overflows"
        _, gradient, hessian = self.hessian(theta)
        bad = ~np.isfinite(gradient)
        if not bad.any():
            bad[:] = ~np.isfinite(hessian).all(axis=0)
        names = np.array(self.layout.entry_names())[bad if bad.any() else slice(None)]
        return f"the derivatives in {listing(names)} are not finite"


def _rebuilt(weight_kind: str, name: str, recipes: list[Callable[[], Term]], *rest: Any) -> Density:
    return Density(name, [make() for make in recipes], *rest).weighted_as(weight_kind)
