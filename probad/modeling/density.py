"""The log-density of a bound model, as a sum of terms."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from probad._typing import Array, Mask
from probad.data.dataset import Data
from probad.distributions._core.family import Family
from probad.distributions._core.vector_family import VectorFamily
from probad.engine.selfcheck import WrongDerivativeError
from probad.errors import ProbadError
from probad.modeling.latent.declaration import BoundLatent
from probad.modeling.layout import Layout
from probad.modeling.objective import Objective
from probad.modeling.regression.fitted import FittedRegression
from probad.modeling.terms import Term, TermRole

_SUBSAMPLING = 10  # a subsample has one row in so many
_MIN_SUBSAMPLE = 5000
# From the maximum for so many rows, three passes over all the rows suffice, however many they are.
_MAX_SUBSAMPLE = 100_000
_MIN_ROWS_PER_ENTRY = 100
_COMPARED_ROWS = 100_000


@dataclass(eq=False)
class Density(Objective):
    """A sum of terms, as a function of theta, the vector of free parameters as declared.

    `terms` are the `given_terms`, rescaled for sampling weights or for a subsample. Rows are
    numbered through the row terms in order.
    """

    name: str
    given_terms: Sequence[Term]
    layout: Layout
    weight_kind: str = "frequency"
    family: Family | VectorFamily | None = None
    other_starts: Sequence[Array] = ()
    has_given_start: bool = False
    has_many_peaks: bool | None = None
    responses: Collection[str] = ()  # as `ModelDescription.responses` gives them
    regression: FittedRegression | None = None  # its family is not `family`, having no one member
    latents: Mapping[str, BoundLatent] = field(default_factory=dict)  # those that are not fixed

    def __post_init__(self) -> None:
        super().__init__(self.name, self.layout)
        terms, family = self.given_terms, self.regression.family if self.regression else self.family
        data = [term.data for term in terms if term.data and term.nobs]
        self.nobs = sum([each.nobs or 0 for each in data]) or None
        self.n_omitted = sum([each.n_omitted for each in data])
        self.has_prior = TermRole.PRIOR in [term.role for term in terms]
        self.family_parameters = family._definition.parameters if isinstance(family, Family) else ()
        if self.weight_kind == "sampling":  # scale the likelihood so that the mean weight is 1
            if (total := self.nobs) is None:
                raise ValueError(f"{self.name} has no rows, so it takes no sampling weights.")
            count = sum(each.rows.n_nonzero_weights() or each.nobs or 0 for each in data)
            self.nobs = count
            terms = [t if t.role is TermRole.PRIOR else t.scaled(count / total) for t in terms]
        self._set_terms(terms)

    def _set_terms(self, terms: Sequence[Term]) -> None:
        self.terms, self._only_sum = terms, None
        self._rows = self.terms_with(TermRole.ROWS)
        self.n_rows = sum([term.row_sum.n_rows for term in self._rows])
        self.is_small = self.n_rows < _SUBSAMPLING * _MIN_SUBSAMPLE
        # A single unscaled term of all of theta needs no indexing, which matters in a small fit.
        match terms:
            case [Term(factor=1, constant=0) as only]:
                is_whole = only.entries.tolist() == list(range(self.layout.start.size))
                self._only_sum = only.row_sum if is_whole else None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the fields alone, since the rest holds compiled code."""
        return Density, tuple(getattr(self, each.name) for each in fields(self))

    def terms_with(self, *roles: TermRole) -> list[Term]:
        """Return the terms that have one of the roles."""
        return [term for term in self.terms if term.role in roles]

    @property
    def data(self) -> Data:
        """The data of the only row term, for plots and exports that need a single table."""
        match self._rows:
            case [Term(data=Data() as data)]:
                return data
        raise ProbadError(f"{self.name} is not bound to a single table of data.")

    def subsample(self) -> Self | None:
        if self.is_small or (terms := list(map(_subsample, self.terms))) == list(self.terms):
            return None
        other = replace(self)
        other._set_terms(terms)
        other.sampled_fraction = other.n_rows / self.n_rows
        return other

    def grouping_columns(self) -> tuple[str, ...]:
        """Return the columns whose levels some latent has."""
        axes = (own for name in self.latents for own in self.layout.parameters[name].labels)
        return tuple(
            dict.fromkeys(own.name for own in axes if own and own.name in self.data.levels)
        )

    def has_flat_prior(self) -> bool:
        """Whether some entry is known to have no prior. Any term without rows may contain one."""
        lacks_prior = self.layout.varying()
        for term in self.terms:
            if term.nobs is None and term.role is not TermRole.LATENT:
                lacks_prior[term.entries] = False
        for name in self.latents:
            lacks_prior[self.layout.positions[name]] = False
        return bool(lacks_prior.any())

    def loglik(self, theta: Array) -> float:
        """Return the value without the prior, and with the weights as they were given."""
        return sum(t.value(theta) for t in self.given_terms if t.role is not TermRole.PRIOR)

    def logp(self, theta: Array) -> float:
        """Return `loglik` plus the log prior."""
        return self.loglik(theta) + sum(t.value(theta) for t in self.terms_with(TermRole.PRIOR))

    def value(self, theta: Array) -> float:
        return sum(term.value(theta) for term in self.terms)

    def evaluate_batch(
        self, points: Iterable[Array], find_nonfinite: bool = False
    ) -> Iterator[float]:
        points, *copies = itertools.tee(points, 1 + len(self._rows))
        for term, own in zip(self._rows, copies, strict=True):
            term.row_sum.evaluate_batch((theta[term.entries] for theta in own), find_nonfinite)
        return map(self.value, points)

    def gradient(self, theta: Array) -> tuple[float, Array]:
        if self._only_sum:
            return self._only_sum.gradient(theta)
        value, gradient = 0.0, np.zeros(theta.size)
        for term in self.terms:
            term_value, term_gradient = term.row_sum.gradient(theta[term.entries])
            value += term.factor * term_value + term.constant
            gradient[term.entries] += term.factor * term_gradient
        return value, gradient

    def hessian(self, theta: Array) -> tuple[float, Array, Array]:
        if self._only_sum:
            return self._only_sum.hessian(theta)
        value, gradient, hessian = 0.0, np.zeros(theta.size), np.zeros((theta.size, theta.size))
        for term in self.terms:
            term_value, term_gradient, term_hessian = term.row_sum.hessian(theta[term.entries])
            value += term.factor * term_value + term.constant
            gradient[term.entries] += term.factor * term_gradient
            hessian[term.entries[:, None], term.entries] += term.factor * term_hessian
        return value, gradient, hessian

    def hvp(self, theta: Array, direction: Array) -> tuple[Array, Array]:
        gradient, product = np.zeros(theta.size), np.zeros(theta.size)
        for term in self.terms:
            if (own := term.entries).size:
                _, term_gradient, term_product = term.row_sum.hvp(theta[own], direction[own])
                gradient[own] += term.factor * term_gradient
                product[own] += term.factor * term_product
        return gradient, product

    def require_unchanged(self) -> None:
        for term in self.terms:
            if term.data:
                term.data.snapshots.require_unchanged()

    def self_check(self, theta: Array, held: Mask | None = None) -> WrongDerivativeError | None:
        if fixed := self.layout.fixed_entries:
            is_fixed = np.isin(np.arange(theta.size), fixed)
            held = is_fixed if held is None else held | is_fixed
        for term in self.terms:
            own = term.entries
            try:
                term.row_sum.self_check(theta[own], None if held is None else held[own])
            except WrongDerivativeError as error:
                error.entries = np.isin(np.arange(theta.size), own[error.entries])
                return error
        return None

    def check_new_path(self, theta: Array, method: str) -> bool:
        """Call `RowSum.check_new_path` on each term, and return whether any may take another."""
        answers = [t.row_sum.check_new_path(theta[t.entries], method) for t in self.terms]
        return any(answers)

    def score_products(self, theta: Array) -> Array:
        """Return the weighted sum of the outer products of the rows' gradients."""
        products = np.zeros((theta.size, theta.size))
        for term in self._rows:
            own = term.entries
            products[own[:, None], own] += term.factor * term.row_sum.score_products(theta[own])
        return products

    def expected_information(self, theta: Array) -> Array | None:
        return None if self.has_prior else self.score_products(theta)

    def row_values(self, theta: Array) -> Array:
        """Return each row's log-likelihood times its weight."""
        parts = [(t.row_sum.row_values(theta[t.entries]), t.weights) for t in self._rows]
        return np.concatenate([v if w is None else w * np.where(w > 0, v, 0.0) for v, w in parts])

    def distance_by_rows(self, first: Array, second: Array) -> float | None:
        if self.nobs is None:
            return None
        squares = []
        for term in self._rows:
            rows = range(min(term.row_sum.n_rows, _COMPARED_ROWS))
            one, other = (term.row_sum.row_values(t[term.entries], rows) for t in (first, second))
            squares.append(np.nan_to_num(one - other) ** 2)  # a row of weight 0 may be NaN
        return math.sqrt(self.nobs * np.concatenate(squares).mean())

    def nonfinite_rows(self, theta: Array) -> tuple[int, int]:
        """Return the first row of positive weight that is not finite (or -1), and their number."""
        first, count, offset = -1, 0, 0
        for term in self._rows:
            row, found = term.row_sum.nonfinite_rows(theta[term.entries])
            first = offset + row if found and not count else first
            count, offset = count + found, offset + term.row_sum.n_rows
        return first, count

    def why_not_finite(self, theta: Array) -> str:
        """Return a clause that says which rows, term or derivatives are not finite at theta."""
        for term in self.terms:
            own, data = theta[term.entries], term.data
            if data is None:
                if not math.isfinite(value := term.value(theta)):
                    return f"{term.label} is {value}"
                continue
            first, count = term.row_sum.nonfinite_rows(own)
            if count:
                (value,) = term.row_sum.row_values(own, range(first, first + 1))
                where = f" {data.rows.in_rows(first, count)}" if term.nobs else data.not_finite()
                return f"{term.label} is {value}{where}"
        if not math.isfinite(self.value(theta)):
            return "the sum over the rows overflows"
        _, gradient, hessian = self.hessian(theta)
        bad = ~np.isfinite(gradient)
        if not bad.any():
            bad[:] = ~np.isfinite(hessian).all(axis=0)
        names = self.layout.listed(bad if bad.any() else slice(None))
        return f"the derivatives in {names} are not finite"


def _subsample(term: Term) -> Term:
    """Return a subsample of a row term that is large enough for one, and any other term as is."""
    count = min(term.row_sum.n_rows // _SUBSAMPLING, _MAX_SUBSAMPLE)
    is_large = count >= max(_MIN_SUBSAMPLE, _MIN_ROWS_PER_ENTRY * term.entries.size)
    return term.subsample(count) if is_large and term.role is TermRole.ROWS else term
