"""The pattern of a symmetric matrix that is known only by its products with vectors.

It is refined from that of a few large blocks, each of which is split in turn. Blocks of one colour
are probed together, so a band takes a number of products that grows with the log of its size.
Only exact zeros count, and random weights keep entries from cancelling.
"""

from collections.abc import Callable

import numpy as np

from probad._typing import Array, Indices
from probad.sparse.colouring import Colouring
from probad.sparse.pattern import Pattern, counting_up, require_room

_PARTS = 3  # into which a block is split, which takes the fewest products
_SAMPLED_COLUMNS = 7
_FEWEST_TO_SAMPLE = 2000  # rows


def detect_pattern(
    product: Callable[[Array], Array], lengths: Indices, random: np.random.Generator
) -> Pattern:
    """Find the nonzero entries. `lengths` are those of the runs of rows that are alike."""
    size, count = int(lengths.sum()), lengths.size
    if size >= _FEWEST_TO_SAMPLE:  # a full matrix is refused before its blocks are refined
        chosen = random.integers(size, size=_SAMPLED_COLUMNS)
        degrees = [np.count_nonzero(product(np.eye(1, size, k)[0])) for k in chosen]
        require_room(size * float(np.median(degrees)))
    weights = random.uniform(1.0, 2.0, size) * random.choice([-1.0, 1.0], size)
    pattern = Pattern(count, *np.tril_indices(count))
    while True:
        parts = np.minimum(lengths, _PARTS)
        owner, number = np.repeat(np.arange(lengths.size), parts), counting_up(parts)
        lengths = (lengths[owner] + number) // parts[owner]
        pattern = _refined(pattern, product, weights, owner, lengths)
        if lengths.size == size:
            return pattern


def _refined(
    coarse: Pattern,
    product: Callable[[Array], Array],
    weights: Array,
    owner: Indices,
    lengths: Indices,
) -> Pattern:
    """Return the pattern of smaller blocks with some lengths, each within its `owner`."""
    colouring, first_part = Colouring(coarse), np.searchsorted(owner, np.arange(coarse.size))
    number, starts = np.arange(owner.size) - first_part[owner], lengths.cumsum() - lengths
    probes = np.repeat(colouring.colours[owner] * _PARTS + number, lengths)
    rows, columns, total = [], [], 0
    for probe in np.unique(probes).tolist():
        colour, part = divmod(probe, _PARTS)
        partner, given = np.full(coarse.size, -1), colouring.entries[colour]
        partner[coarse.rows[given]] = coarse.columns[given]
        is_hit = np.logical_or.reduceat(product(weights * (probes == probe)) != 0, starts)
        hit = np.flatnonzero(is_hit & (partner[owner] >= 0))
        column = first_part[partner[owner[hit]]] + part
        # Rounding, or a NaN, can reach a row from a block that has no such part.
        exists = owner[column.clip(max=owner.size - 1)] == partner[owner[hit]]
        exists &= column < owner.size
        rows.append(hit[exists])
        columns.append(column[exists])
        require_room(total := total + 2 * hit.size)
    return Pattern(owner.size, np.concatenate(rows), np.concatenate(columns))
