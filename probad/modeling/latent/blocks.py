"""The joint log-density as a sum over independent blocks of latents."""

from collections.abc import Iterator, Sequence

import numpy as np

from probad._caching import cached_property
from probad._typing import Array, Indices
from probad.errors import ProbadError
from probad.modeling.latent.declaration import with_row_for_each_item
from probad.modeling.latent.integrand import Integrand, Structure
from probad.modeling.latent.row_reads import (
    Probe,
    TermOfLatents,
    find_reads,
    generic_probes,
    gradient_alone,
)
from probad.sparse.pattern import counting_up

_ROUNDING = 1e-9


class BlockError(ProbadError):
    """The latents do not fall into blocks that suit a purpose."""


class IndependentBlocks:
    """Blocks of latents that neither the Hessian nor a row links, and their parts of the terms.

    The methods take the latents u at several nodes, as the rows of a matrix. Their results have a
    last column for a spare block, which takes whatever belongs to no other.

    Attributes:
        of_latent, sizes: The block of each latent, and the number of latents in each block.
        split: The terms that have rows, each with the block of each row.
        whole: The terms that have no rows. They are evaluated with one block moved at a time.
        is_certain: Whether the designs give the blocks. Otherwise a branch may hide a link.
    """

    def __init__(
        self, integrand: Integrand, structure: Structure, probes: Sequence[Probe] = ()
    ) -> None:
        self.integrand, self.structure, self._probes = integrand, structure, probes
        blocks, found = structure.pattern.components, []
        self.whole, self.is_certain = list[TermOfLatents](), True
        for each in structure.terms:
            term = TermOfLatents(with_row_for_each_item(each.term), integrand.numbers)
            latents = each.latent_of_rows()
            self.is_certain &= latents is not None
            if term.row_sum.n_rows == 1 and term.term.nobs is None:
                self.whole.append(term)
                continue
            if latents is None:
                generic = generic_probes(term, integrand.density.layout, integrand.latent_entries)
                latents, blocks = find_reads(term, blocks, [*generic, *probes])
            found.append((term, latents))
        self.of_latent, self.sizes = blocks, np.bincount(blocks)
        self.count, self.largest = self.sizes.size, int(self.sizes.max())
        self.split = [(term, np.append(blocks, self.count)[latents]) for term, latents in found]
        self._order = np.lexsort((structure.analysis.ranks, blocks))
        self._starts = self.sizes.cumsum() - self.sizes

    def with_probes(self, *probes: Probe) -> "IndependentBlocks":
        """Find the blocks again, with the reads that more points show."""
        return IndependentBlocks(self.integrand, self.structure, [*self._probes, *probes])

    @cached_property
    def places(self) -> Indices:
        """The place of each latent within its block, in the order of elimination."""
        found = np.empty_like(self._order)
        found[self._order] = counting_up(self.sizes)
        return found

    @cached_property
    def passes(self) -> int:
        """The most passes over one term that a node takes."""
        return max([1, *(np.unique(self.of_latent[term.latents]).size for term in self.whole)])

    def sums(self, by_latent: Array) -> Array:
        """Add up each block's entries along the last axis. There is no spare block."""
        return np.add.reduceat(by_latent[..., self._order], self._starts, axis=-1)

    def values(self, point: Array, u: Array) -> Array:
        """Return each block's part of the terms at each node, with the other entries of a point.

        Of a whole term, a block has the change from the point's latents, and the spare block has
        the value there.
        """
        found = np.zeros((len(u), self.count + 1))
        for term, of_row in self.split:
            for own, entries in zip(found, term.entries(point, u), strict=True):
                own += np.bincount(of_row, term.row_values(entries), self.count + 1)
            found[:, -1] += term.term.constant
        for term in self.whole:
            base = term.row_sum.value(point[term.term.entries])
            found[:, -1] += base + term.term.constant
            for node, block, entries in self._single_moves(term, point, u):
                found[node, block] += term.row_sum.value(entries) - base
        return found

    def gradients(self, point: Array, u: Array, weights: Array) -> Array:
        """Return each node's gradient in all entries, of the sum of `values` times `weights`."""
        found = np.zeros((len(u), point.size))
        for term, of_row in self.split:
            parts = zip(term.entries(point, u), weights, strict=True)
            own = [term.weighted_gradient(entries, each.take(of_row)) for entries, each in parts]
            found[:, term.term.entries] += own
        for term in self.whole:
            base = gradient_alone(term.row_sum, point[term.term.entries])
            owners = np.full(base.size, self.count)
            owners[term.own] = self.of_latent[term.latents]
            total = base * weights[:, owners]
            for node, block, entries in self._single_moves(term, point, u):
                if weight := weights[node, block]:
                    total[node] += weight * (gradient_alone(term.row_sum, entries) - base)
            found[:, term.term.entries] += total
        return found

    def are_independent(self, point: Array, u: Array, expected: Array) -> bool:
        """Tell whether the blocks keep the `values` that they had beside other blocks' latents."""
        (found,) = self.values(point, u[None])
        is_possible = np.isfinite(found)
        if (is_possible != np.isfinite(expected)).any() or not np.allclose(
            found[is_possible], expected[is_possible], _ROUNDING, _ROUNDING * (1 + abs(found[-1]))
        ):
            return False
        u = np.where(is_possible[self.of_latent], u, point[self.integrand.latent_entries])
        for term in self.whole:
            base, moves = term.term.value(point), self._single_moves(term, point, u[None])
            changes = np.array([term.row_sum.value(entries) for _, _, entries in moves])
            changes += term.term.constant - base
            together = term.row_sum.value(term.entries(point, u)) + term.term.constant - base
            size = 1 + abs(base) + np.abs(changes).sum()
            if not abs(together - changes.sum()) <= _ROUNDING * size:
                return False
        return True

    def _single_moves(
        self, term: TermOfLatents, point: Array, u: Array
    ) -> Iterator[tuple[int, int, Array]]:
        """Yield each node and block that moves a term's latents, and its entries after that."""
        base, moved = point[term.term.entries], term.entries(point, u)
        blocks = self.of_latent[term.latents]
        order = np.argsort(blocks, kind="stable")
        distinct, starts = np.unique(blocks[order], return_index=True)
        for block, own in zip(
            distinct.tolist(), np.split(term.own[order], starts[1:]), strict=True
        ):
            entries = base.copy()
            for node in np.flatnonzero((moved[:, own] != base[own]).any(axis=1)).tolist():
                entries[own] = moved[node, own]
                yield node, block, entries
