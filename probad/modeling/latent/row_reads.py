"""Which independent block of latents each row of a term reads, found by moving blocks."""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from probad._caching import cached_property
from probad._typing import Array, Indices, Mask
from probad.backends.cpu.rows import CpuRowSum
from probad.engine.runtime.exceptions import is_from_compiled_code
from probad.modeling.latent.probed_term import random_points
from probad.modeling.layout import Layout
from probad.modeling.terms import Term
from probad.sparse.detection import detect_pattern
from probad.sparse.pattern import TooDenseError

_NONE, _SEVERAL = -1, -2  # in place of the block that a row reads
_FEW_BLOCKS = 100


class Probe(NamedTuple):
    """A point of the joint density, and other values for all the latents."""

    point: Array
    moved: Array


class TermOfLatents:
    """A term as a function of the vector of all latents, u.

    Attributes:
        own, latents: The positions of its latents among its entries, and their numbers.
    """

    def __init__(self, term: Term, numbers: Indices) -> None:
        self.term, self.row_sum = term, cast(CpuRowSum, term.row_sum)
        self.own = np.flatnonzero(numbers[term.entries] >= 0)
        self.latents = numbers[term.entries][self.own]

    def entries(self, point: Array, u: Array) -> Array:
        """Return its entries of a point with other latents, for one u or for each of several."""
        found = np.empty((*u.shape[:-1], self.term.entries.size))
        found[...] = point[self.term.entries]
        found[..., self.own] = u[..., self.latents]
        return found

    def row_values(self, entries: Array) -> Array:
        """Return the value of each row times its weight."""
        values, weights = self.row_sum.row_values(entries), self.term.weights
        return values if weights is None else weights * np.where(weights > 0, values, 0.0)

    def weighted_gradient(self, entries: Array, factors: Array) -> Array:
        """Return the gradient with a further factor for each row. One of 0 skips its row."""
        total, weights = self._reweighted
        np.multiply(factors, 1.0 if self.term.weights is None else self.term.weights, out=weights)
        return gradient_alone(total, entries)

    @cached_property
    def _reweighted(self) -> tuple[CpuRowSum, Array]:
        weights = np.ones(self.row_sum.n_rows)
        return self.row_sum.with_weights(weights), weights


def gradient_alone(row_sum: CpuRowSum, entries: Array) -> Array:
    """Return a gradient by the loop that spares the value, which the inner search compiles."""
    return row_sum.second_product(entries, np.zeros(entries.size))[0]


def generic_probes(term: TermOfLatents, layout: Layout, latent_entries: Indices) -> list[Probe]:
    """Return a probe at a random point if any is possible, since a scale of 0 would hide reads."""
    for point in random_points(layout, np.random.default_rng(0)):
        moved = (2 * point - layout.start)[latent_entries]
        try:
            both = term.entries(point, np.stack([point[latent_entries], moved]))
            if all(math.isfinite(term.row_sum.value(each)) for each in both):
                return [Probe(point, moved)]
        except Exception as error:  # the function may refuse a point that no search would visit
            if not is_from_compiled_code(error):
                raise
    return []


def find_reads(
    term: TermOfLatents, blocks: Indices, probes: Sequence[Probe]
) -> tuple[Indices, Indices]:
    """Return for each row a latent of the block that it reads or -1, and each latent's block.

    Those are the given `blocks`, after any that meet in a row have been joined.
    """
    readers = [_Reader(term, probe) for probe in probes]
    for may_search in (True, False):
        found, links = np.full(term.row_sum.n_rows, _NONE), [np.zeros((2, 0), np.intp)]
        is_split = True
        for reader in readers:
            own = reader.block_of_rows(blocks)
            if (own == _SEVERAL).any():
                is_split = False
                links += [reader.links(blocks, own == _SEVERAL)] if may_search else []
            if (has_changed := (found >= 0) & (own >= 0) & (found != own)).any():
                is_split = False
                links.append(np.stack([found[has_changed], own[has_changed]]))
            found = np.maximum(found, own)
        if is_split:
            examples = np.full(blocks.max() + 2, -1)
            examples[blocks] = np.arange(blocks.size)
            return examples[found], blocks
        blocks = _joined(blocks, np.hstack(links))
    # A read that has no derivative, as in a comparison, could be of any of the term's latents.
    return np.full(found.size, term.latents[0]), _joined(blocks, _all_linked(term, blocks))


class _Reader:
    """A term's rows at one probe. A row's value depends only on its own reads, to the last bit."""

    def __init__(self, term: TermOfLatents, probe: Probe) -> None:
        self._term, self._point = term, probe.point[term.term.entries]
        self._moved = term.entries(*probe)
        self._before, self._after = term.row_values(self._point), term.row_values(self._moved)

    def block_of_rows(self, blocks: Indices) -> Indices:
        """Find each bit of a row's block by moving the blocks that have it, and then the others.

        A row that reads one block has its value from before the move of all blocks in one of those
        passes, and that from after it in the other. Two blocks differ in some bit, so a row that
        reads both fails there, even if it reads one only once the other has moved.
        """
        count, reads = int(blocks.max()) + 1, ~_is_same(self._before, self._after)
        found, is_single = np.zeros(reads.size, np.intp), np.ones(reads.size, bool)

        def agrees(is_moved: Mask, rows: Mask) -> Mask:
            return _is_same(self._values(is_moved), np.where(rows, self._after, self._before))

        for bit in range((count - 1).bit_length()):
            has_bit = blocks >> bit & 1 == 1
            values = self._values(has_bit)
            rows = ~_is_same(values, self._before)
            is_single &= (~rows | _is_same(values, self._after)) & agrees(~has_bit, ~rows)
            found += rows * (1 << bit)
        chosen = np.random.default_rng(0).random(count) < 0.5
        is_single &= (found < count) & agrees(chosen[blocks], chosen.take(found, mode="clip"))
        return np.where(is_single, np.where(reads, found, _NONE), _SEVERAL)

    def links(self, blocks: Indices, rows: Mask) -> Indices:
        """Return the pairs of blocks that meet in some rows."""
        term, count, random = self._term, int(blocks.max()) + 1, np.random.default_rng(0)
        factors, own = rows * random.uniform(1.0, 2.0, rows.size), blocks[term.latents]

        def neighbours(vector: Array) -> Array:
            """Mark the blocks that share a row with some, at either end of the move."""
            is_chosen = vector[blocks] != 0
            is_same = _is_same(self._values(is_chosen), self._before)
            is_same &= _is_same(self._values(~is_chosen), self._after)
            ends = (
                term.weighted_gradient(x, factors * ~is_same) for x in (self._point, self._moved)
            )
            is_read = np.any([gradient[term.own] != 0 for gradient in ends], axis=0)
            return np.bincount(own, is_read, count).astype(float)

        if np.count_nonzero(neighbours(np.eye(1, count, own[0])[0])) > max(count / 2, _FEW_BLOCKS):
            return _all_linked(term, blocks)  # the search would take a product for each block
        try:
            pattern = detect_pattern(neighbours, np.array([count]), random)
        except TooDenseError:
            return _all_linked(term, blocks)
        return np.stack([pattern.rows, pattern.columns])

    def _values(self, is_moved: Mask) -> Array:
        term, entries = self._term, self._point.copy()
        chosen = term.own[is_moved[term.latents]]
        entries[chosen] = self._moved[chosen]
        return term.row_values(entries)


def _is_same(first: Array, second: Array) -> Mask:
    return np.equal(first.view(np.int64), second.view(np.int64))  # so that NaN equals itself


def _all_linked(term: TermOfLatents, blocks: Indices) -> Indices:
    own = blocks[term.latents]
    return np.stack([own, np.full(own.size, own[0])])


def _joined(blocks: Indices, links: Indices) -> Indices:
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    shape = (int(blocks.max()) + 1,) * 2
    graph = sparse.coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=shape)
    return connected_components(graph, directed=False)[1].astype(np.intp)[blocks]
