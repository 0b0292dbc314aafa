"""The joint log-density F(θ, v) as a function of the standardised latents, and its derivatives."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from probad._caching import cached_property
from probad._typing import Array, Indices
from probad.modeling.density import Density
from probad.modeling.latent.coefficient_basis import orthogonalized
from probad.modeling.latent.lone_predictor_term import LonePredictorTerm
from probad.modeling.latent.predictor_term import PredictorTerm
from probad.modeling.latent.probed_term import ProbedTerm
from probad.modeling.latent.standardization import AffineMap, Standardization
from probad.modeling.latent.term_derivatives import LatentTerm
from probad.modeling.layout import Layout
from probad.modeling.terms import Term
from probad.sparse.cholesky import Analysis, Cholesky
from probad.sparse.pattern import Pattern


class Structure:
    """The terms that have latents, with the pattern of their Hessian and its analysis."""

    def __init__(self, terms: Sequence[LatentTerm], first: Indices) -> None:
        pairs = np.hstack([np.zeros((2, 0), np.intp), *(term.pairs() for term in terms)])
        self.terms, self.pattern = terms, Pattern(first.size, *pairs).with_whole_blocks(first)
        self.analysis = Analysis(self.pattern)
        self.positions = [term.positions_in(self.pattern) for term in terms]


class Setting(NamedTuple):
    """All that depends only on theta, the parameters that are not integrated out."""

    theta: Array
    point: Array  # of the joint density, with the latents at their start
    to_latents: AffineMap
    prepared: list[Any]  # by each term that has latents
    constant: float  # the sum of the other terms


@dataclass(frozen=True, eq=False)
class Expansion:
    """F to second order in v, at one point.

    Attributes:
        point: That of the joint density, with the latents u as declared.
        terms_gradient, terms_hessian: Those of the terms in u, without the standard normal density.
        precision: Minus the Hessian in v.
    """

    setting: Setting
    structure: Structure
    v: Array
    point: Array
    gradient: Array
    precision: Array
    terms_gradient: Array
    terms_hessian: Array
    standard: Array  # v, with 0 for the latents that are not standard normal
    evidence: list[Any]

    @cached_property
    def value(self) -> float:
        """F, which takes a pass of its own. The standard normal density lacks its constant."""
        terms = sum(each.term.value(self.point) for each in self.structure.terms)
        return self.setting.constant + terms - 0.5 * float(self.standard @ self.standard)

    def second_product(self, direction: Array, *, with_gradient: bool = False) -> Array:
        """Multiply the terms' Hessian in all of the joint density's entries by a direction."""
        total = np.zeros(direction.size)
        for term, evidence in zip(self.structure.terms, self.evidence, strict=True):
            own = term.term.entries
            total[own] += term.second_product(self.point, direction[own], evidence, with_gradient)
        return total


class Integrand:
    """A density, of which the varying entries of some arrays are to be integrated out.

    Attributes:
        density: The joint density, less the terms that `standardization` replaces.
        bases: Those in which that density has any ill-conditioned coefficients of REML.
        layout: That of the other parameters.
        latent_entries, outer_entries: Where the latents and those are in the joint density's theta.
    """

    def __init__(self, density: Density, names: Collection[str]) -> None:
        density, self.bases = orthogonalized(density, names)
        joint = density.layout
        self.layout = Layout([p for name, p in joint.parameters.items() if name not in names])
        is_named = np.zeros(joint.start.size, bool)
        for span in (joint.positions[name] for name in names):
            is_named[span.start : span.stop] = True
        self.outer_entries = np.flatnonzero(~is_named)
        self.latent_entries = np.flatnonzero(is_named & joint.varying())
        self.numbers = numbers = np.full(is_named.size, -1)
        numbers[self.latent_entries] = np.arange(self.latent_entries.size)
        self.standardization = Standardization(density, numbers)
        kept = [term for term in density.terms if term not in self.standardization.replaced]
        self.density = replace(density, given_terms=kept)
        self.plain_terms = [term for term in kept if numbers[term.entries].max(initial=-1) < 0]
        terms = [
            _latent_term(each, numbers, joint) for each in kept if each not in self.plain_terms
        ]
        self.structure = Structure(terms, self.standardization.first)

    def setting(self, theta: Array) -> Setting | None:
        """Prepare for some values of the other parameters. None if a distribution is invalid."""
        point = self.density.layout.start.copy()
        point[self.outer_entries] = theta
        if (to_latents := self.standardization.at(point)) is None:
            return None
        prepared = [term.prepare(point) for term in self.structure.terms]
        constant = sum(term.value(point) for term in self.plain_terms)
        return Setting(theta.copy(), point, to_latents, prepared, constant)

    def start(self, setting: Setting) -> Array:
        """Return the v of the declared start."""
        return self.standardization.standardized(setting.point, setting.point[self.latent_entries])

    def joint_point(self, setting: Setting, v: Array) -> Array:
        point = setting.point.copy()
        point[self.latent_entries] = setting.to_latents(v)
        return point

    def declared_point(self, setting: Setting, v: Array) -> Array:
        """Return `joint_point` with the coefficients as they were declared."""
        point = self.joint_point(setting, v)
        point[self.latent_entries] = self.as_declared(point[self.latent_entries])
        return point

    def as_declared(self, latents: Array) -> Array:
        """Take the coefficients among a vector of latents out of their `bases`."""
        latents = latents.copy()
        for entries, matrix in self.bases:
            latents[self.numbers[entries]] = matrix @ latents[self.numbers[entries]]
        return latents

    def expand(self, setting: Setting, v: Array) -> Expansion:
        """Evaluate two derivatives of F, which mean nothing unless its value is finite."""
        structure, point = self.structure, self.joint_point(setting, v)
        first, half = np.zeros(v.size + 1), np.zeros(structure.pattern.count + 1)
        standard = self.standardization.is_standard * v
        parts = zip(structure.terms, setting.prepared, structure.positions, strict=True)
        evidence = [term.add_second_order(own, at, point, first, half) for term, own, at in parts]
        first, second = first[:-1], half[:-1] + half.take(structure.pattern.transposed)
        gradient = setting.to_latents.factor.times(first, transpose=True) - standard
        precision = self.precision(structure, setting, second)
        return Expansion(
            setting, structure, v, point, gradient, precision, first, second, standard, evidence
        )

    def precision(self, structure: Structure, setting: Setting, terms_hessian: Array) -> Array:
        """Return minus the Hessian in v, given that of the terms in u."""
        pattern = structure.pattern
        found = -setting.to_latents.factor.congruence(pattern, terms_hessian, transpose=True)
        found[pattern.diagonal] += self.standardization.is_standard
        return found

    def widen(self, at: Expansion) -> bool:
        """Check an expansion's Hessian. If entries were missed, add them and return True."""
        old = at.structure.terms
        terms = [term.widened(at.point, own) for term, own in zip(old, at.evidence, strict=True)]
        if terms != old:
            self.structure = Structure(terms, self.standardization.first)
        return terms != old

    def outer_gradient(
        self, at: Expansion, factor: Cholesky, covariance: Array, linear: Array
    ) -> tuple[Array, Array]:
        """Return the gradient in theta of F + tr(covariance · F_vv) / 2 + linear · v, at the mode.

        The mode moves with theta, and `factor` is that of the precision. Also returns the trace's
        gradient in v.
        """
        structure, scaling = at.structure, at.setting.to_latents.factor
        total, latents = np.zeros(at.point.size), self.latent_entries
        in_u = scaling.congruence(structure.pattern, covariance)
        for term, *known in zip(structure.terms, structure.positions, at.evidence, strict=True):
            total[term.term.entries] += term.trace_gradient(known[0], at.point, in_u, known[1])
        of_trace = scaling.times(total[latents], transpose=True)
        # By the implicit function theorem, the mode's move takes one more product.
        adjoint, direction = factor.solve(of_trace + linear), np.zeros(at.point.size)
        direction[latents] = scaling.times(adjoint)
        total += at.second_product(direction, with_gradient=True)
        for plain in self.plain_terms:
            total[plain.entries] += plain.row_sum.gradient(at.point[plain.entries])[1]
        if self.standardization.arrays:
            in_mean = total[latents]
            in_factor = scaling.outer(in_mean, at.v) + scaling.outer(at.terms_gradient, adjoint)
            in_factor += scaling.blocks_between(structure.pattern, at.terms_hessian, covariance)
            self.standardization.pull_back(at.point, in_mean, in_factor, total)
        return total[self.outer_entries], of_trace


def _latent_term(term: Term, numbers: Indices, layout: Layout) -> LatentTerm:
    for kind in (LonePredictorTerm, PredictorTerm):
        if kind.suits(term, numbers):
            return kind(term, numbers)
    return ProbedTerm(term, numbers, layout)
