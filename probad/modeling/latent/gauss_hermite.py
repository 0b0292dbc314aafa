"""Adaptive Gauss–Hermite quadrature over independent blocks, with its value's exact gradient."""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from probad._typing import Array
from probad.data.names import listing
from probad.modeling.latent.blocks import BlockError, IndependentBlocks
from probad.modeling.latent.expectation import GradientMeans, expected_gradient
from probad.modeling.latent.inner_search import Mode
from probad.modeling.latent.row_reads import Probe

_CHUNK = 1 << 16  # nodes times entries of theta that are handled at once
_MOST_KEPT = 1 << 22  # nodes times blocks; beyond it, a gradient computes their values again
_NEGLIGIBLE = 1e-30  # a node's share of its block's integral
_MOST_REFINEMENTS = 3
MOST_PASSES = 20_000  # over a term, for one value
_OTHERWISE = "Leave out nodes for Laplace's method, or use probad.sample."


class RuleGradient(NamedTuple):
    """The derivatives of a rule's value.

    Attributes:
        in_mode: The gradient in the mode of the part that depends on C.
        errors: For each block, the size of those in its nodes' centre and spread, in z. An exact
            integral depends on neither, so they measure the rule's error.
    """

    in_theta: Array
    in_mode: Array
    errors: Array


class GaussHermite:
    """The product rule with nodes at v = mode + C·z, where C·Cᵀ is the inverse of the precision.

    One pass over the rows serves one node of every block. A block that is smaller than the largest
    ignores the later coordinates of z. With one node it is Laplace's method.

    Attributes:
        blocks: Those given, or new ones if the nodes showed a read that they had missed.
        impossible: The weight of each block's nodes at which the density is 0 or undefined.
    """

    @np.errstate(all="ignore")
    def __init__(self, blocks: IndependentBlocks, mode: Mode, nodes: int) -> None:
        self._mode, self._integrand = mode, blocks.integrand
        self._centre = mode.at.v + mode.step
        self._point = self._integrand.joint_point(mode.at.setting, self._centre)
        for _ in range(_MOST_REFINEMENTS):
            self.blocks = blocks
            if (probes := self._integrate(nodes)) is None:
                return
            blocks = blocks.with_probes(*probes)
            if blocks.largest > self.blocks.largest:
                require_few_nodes(blocks, nodes)
        raise BlockError(
            "Quadrature needs independent blocks of latents, but a branch in the model links some "
            f"that the Hessian does not. {_OTHERWISE}"
        )

    def block_values(self) -> Array:
        """Return the log of each block's integral."""
        is_standard, pivots = (
            self._integrand.standardization.is_standard,
            self._mode.factor.log_pivots,
        )
        volumes = 0.5 * math.log(math.tau) * (1 - is_standard) - pivots
        return self._log_sums[:-1] + self.blocks.sums(volumes)

    def value(self) -> float:
        """Return the log of the whole integral."""
        rest = self._mode.at.setting.constant + self._log_sums[-1]
        return float(rest + self.block_values().sum())

    @np.errstate(all="ignore")
    def gradient(self) -> RuleGradient:
        """Differentiate `value`."""
        blocks, at, integrand = self.blocks, self._mode.at, self._integrand
        latents, scaling = integrand.latent_entries, at.setting.to_latents.factor
        # The means of gradients, and of their products with each coordinate of z.
        in_entries = np.zeros((len(self._v), at.point.size))
        in_v: Array = np.zeros(self._v.shape)
        for k, chunk in enumerate(self._chunks()):
            basis = self._basis[chunk]
            log_terms = self._kept[k] if self._kept else self._log_terms(chunk)[0]
            shares = np.exp(log_terms - self._log_sums)
            shares[~(shares > _NEGLIGIBLE)] = 0.0
            in_entries += basis.T @ blocks.gradients(self._point, basis @ self._u, shares)
            in_v -= basis.T @ (shares[:, blocks.of_latent] * (basis @ self._v))
        in_u = in_entries[:, latents]
        in_v *= integrand.standardization.is_standard
        in_v += [scaling.times(np.ascontiguousarray(each), transpose=True) for each in in_u]
        in_factor = np.sum(
            [scaling.outer(*pair) for pair in zip(in_u, self._v, strict=True)], axis=0
        )
        whitened = np.array(
            [self._mode.factor.inverse_factor_times(g, transpose=True) for g in in_v]
        )
        # Integration by parts gives the exact means: 0 for Cᵀ·∇F, and -I for its products with z.
        whitened[1:] += blocks.places == np.arange(len(whitened) - 1)[:, None]
        means = GradientMeans(in_entries[0], in_factor, in_v[0], self._covariance(whitened[1:]))
        (at_mode,) = blocks.gradients(
            at.point, at.point[None, latents], np.ones((1, blocks.count + 1))
        )
        errors = np.sqrt(blocks.sums((whitened**2).sum(axis=0)))
        return RuleGradient(*expected_gradient(integrand, self._mode, at_mode, means), errors)

    def _integrate(self, nodes: int) -> list[Probe] | None:
        """Sum over the nodes. If the blocks turn out to be linked, return probes that show how."""
        blocks, mode = self.blocks, self._mode
        width, scaling = blocks.largest * (nodes > 1), mode.at.setting.to_latents.factor
        self._basis, self._log_weights = _grid(nodes, width)
        # v and u are `_basis` times these: the centre, and then each column of every block's C.
        columns = [
            mode.factor.inverse_factor_times(1.0 * (blocks.places == k)) for k in range(width)
        ]
        self._v = np.array([self._centre, *columns])
        self._u = np.array(
            [self._point[self._integrand.latent_entries], *map(scaling.times, columns)]
        )
        self._log_sums, self._kept = np.full(blocks.count + 1, -math.inf), list[Array]()
        self.impossible = np.zeros(blocks.count + 1)
        # To test their independence, each block picks a node of its own, within a few deviations.
        odds = np.exp(self._log_weights / 4).cumsum()
        picks = odds.searchsorted(odds[-1] * np.random.default_rng(0).random(blocks.count + 1))
        expected = np.zeros(blocks.count + 1)
        for chunk in self._chunks():
            log_terms, values = self._log_terms(chunk)
            self._log_sums = np.logaddexp(self._log_sums, _log_total(log_terms))
            self.impossible += np.exp(self._log_weights[chunk]) @ np.isneginf(log_terms)
            if len(self._basis) * blocks.count <= _MOST_KEPT:
                self._kept.append(log_terms)
            own = np.flatnonzero((chunk.start <= picks) & (picks < chunk.stop))
            expected[own] = values[picks[own] - chunk.start, own]
        if blocks.is_certain or not width:
            return None
        mixed = (self._basis[picks[blocks.of_latent]].T * self._u).sum(axis=0)
        if blocks.are_independent(self._point, mixed, expected):
            return None
        corners = self._basis[[0, -1]] @ self._u
        return [Probe(self._point, u) for u in (mixed, 2 * self._u[0] - mixed, *corners)]

    def _chunks(self) -> Iterator[slice]:
        step = max(1, _CHUNK // self._point.size)
        return (slice(start, start + step) for start in range(0, len(self._basis), step))

    def _log_terms(self, chunk: slice) -> tuple[Array, Array]:
        """Return the log of each node's part of each block's sum, and the blocks' `values`."""
        blocks, basis = self.blocks, self._basis[chunk]
        values, v = blocks.values(self._point, basis @ self._u), basis @ self._v
        found = values + self._log_weights[chunk, None]
        # Each block divides by the normal density of its own coordinates of z.
        squares = (basis**2).cumsum(axis=1).take(blocks.sizes, axis=1, mode="clip") - 1
        standard = blocks.sums(self._integrand.standardization.is_standard * v * v)
        found[:, :-1] += 0.5 * (squares - standard)
        found[np.isnan(found)] = -math.inf
        return found, values

    def _covariance(self, columns: Array) -> Array:
        """Return C·Sym(B)·Cᵀ in the pattern, given the columns of B = I + Cᵀ·mean(∇F·zᵀ).

        C is upper triangular in the order of elimination, and so is its change. Only B's upper
        triangle meets that, and Sym copies it to the lower one.
        """
        blocks, factor, width = self.blocks, self._mode.factor, len(columns)
        if not width:
            return factor.selected_inverse
        roots, middle = np.zeros((2, blocks.count, width, width))
        own = blocks.of_latent, blocks.places
        roots[own] = self._v[1:].T
        middle[own] = columns.T
        middle = np.triu(middle) + np.triu(middle, 1).mT
        pattern = self._mode.at.structure.pattern
        rows, places = pattern.rows, blocks.places
        return (roots @ middle @ roots.mT)[own[0][rows], places[rows], places[pattern.columns]]


def count_passes(nodes: int, size: int, each: int = 1) -> float:
    """Return the passes that a value takes, for blocks of some size and so many for each node."""
    return each * nodes**size if size < 64 or nodes == 1 else math.inf


def require_few_nodes(blocks: IndependentBlocks, nodes: int) -> None:
    """Raise `BlockError` if a value would take too many passes."""
    require_small_blocks(blocks.largest, blocks.of_latent.size, nodes)
    if count_passes(nodes, blocks.largest, blocks.passes) > MOST_PASSES:
        labels = listing(term.term.label for term in blocks.whole)
        raise BlockError(
            f"Quadrature has to move one block of latents at a time, since {labels} is not a sum "
            f"over rows. {blocks.passes:,} blocks times {nodes**blocks.largest:,} nodes is over "
            f"the limit of {MOST_PASSES:,}. Write the model as a @likelihood of one row, and give "
            'each latent a frozen distribution such as norm(0, "tau"). Or use fewer nodes.'
        )


def require_small_blocks(size: int, total: int, nodes: int) -> None:
    """Raise `BlockError` if a block of some size, among a total of latents, has too many nodes."""
    if count_passes(nodes, size) <= MOST_PASSES:
        return
    most = int(MOST_PASSES ** (1 / size))
    raise BlockError(
        f"Quadrature needs the latents to fall into small independent blocks, but {size:,} of the "
        f"{total:,} are in one, as they are with crossed effects, many nested ones or a time "
        f"series. nodes^size = {nodes}^{size} is over the limit of {MOST_PASSES:,}. "
        + (f"Use at most nodes={most}." if most > 3 else _OTHERWISE)
    )


@functools.lru_cache(maxsize=16)
def _grid(nodes: int, width: int) -> tuple[Array, Array]:
    """Return a row of 1 and z for each node, and the log of its weight. The weights add to 1."""
    points, weights = np.polynomial.hermite_e.hermegauss(nodes)
    chosen = np.indices((nodes,) * width).reshape(width, nodes**width).T
    log_weights = np.log(weights / weights.sum())[chosen].sum(axis=1)
    return np.column_stack([np.ones(len(chosen)), points[chosen]]), log_weights


def _log_total(log_terms: Array) -> Array:
    peaks = np.nan_to_num(log_terms.max(axis=0), neginf=0.0)
    return peaks + np.log(np.exp(log_terms - peaks).sum(axis=0))
